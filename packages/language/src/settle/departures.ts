// What a candidate takes away from a host, as far as its catalogs tell.
import type { Resource } from '@trueup/shared/protocol/catalog';
import { keyInPolicy } from '@trueup/shared/protocol/keys';
import type { ResourceRef } from '@trueup/shared/protocol/report';
import type { PolicyIndex } from './policy-index.ts';
import { chosen, type Slot } from './slots.ts';

export interface Departures {
  /** They leave, and the site asks to undo them. */
  reverted: ResourceRef[];
  /** They leave or lose `enforce`, and stay on the machine. */
  unmanaged: ResourceRef[];
}

/** The resources that the host enforces, and would no longer. `manifest` is the candidate's. */
export function departuresOf(slots: Slot[], manifest: PolicyIndex | undefined): Departures {
  const departures: Departures = { reverted: [], unmanaged: [] };
  const enforced = slots.flatMap((slot) => chosen(slot)?.index ?? []).filter(({ policy }) => policy.enforce);
  const reverts = new Set(manifest?.policy.manifest?.reverts);
  for (const slot of slots) {
    const { namespace, policy, current } = slot;
    if (!current?.index.policy.enforce || current.index.digest === chosen(slot)?.index.digest) continue;
    const isPaused = chosen(slot)?.index.policy.enforce === false;
    for (const [key, { id }] of current.index.declarations) {
      const isListed = reverts.has(key) || reverts.has(keyInPolicy(key, policy));
      if (!isListed && enforced.some(({ declarations }) => declarations.has(key))) continue;
      departures[isListed && !isPaused ? 'reverted' : 'unmanaged'].push({ namespace, policy, resource: id });
    }
  }
  return departures;
}

/** What has left the site, and goes from the host once its blocked policy can. */
export function droppedBy(slot: Slot, manifest: PolicyIndex | undefined): Departures {
  const departures: Departures = { reverted: [], unmanaged: [] };
  const { namespace, policy } = slot;
  const now = chosen(slot)?.index;
  const reverts = new Set(manifest?.policy.manifest?.reverts);
  for (const key of manifest?.policy.manifest?.dropped ?? []) {
    const id = now?.policy.enforce ? now.declarations.get(key)?.id : undefined;
    if (id) departures[reverts.has(key) ? 'reverted' : 'unmanaged'].push({ namespace, policy, resource: id });
  }
  return departures;
}

export const isLeaving = (slot: Slot): boolean => slot.current !== undefined && chosen(slot) === undefined;

/** The ids of the resources that a blocked policy would add, alter or drop once it can go. */
export function blockedResources(slot: Slot): string[] {
  const [now, wanted] = [chosen(slot)?.index, slot.wanted?.index];
  const idsOf = (resources: Resource[] = []): string[] => resources.map(({ id }) => id);
  if (!now || !wanted || now.policy.enforce !== wanted.policy.enforce || now.policy.level !== wanted.policy.level) {
    return [...new Set([...idsOf(wanted?.policy.resources ?? slot.written), ...idsOf(now?.policy.resources)])];
  }
  const { ids, changed } = wanted.changesSince(now);
  const staying = new Set(ids);
  const dropped = now.policy.resources.filter(({ id }) => !staying.has(id));
  const notified = new Set(
    [...wanted.policy.resources.filter(({ id }) => changed.has(id)), ...dropped].flatMap(({ notify = [] }) => notify),
  );
  const isNotified = ({ id, tags = [] }: Resource): boolean => [id, ...tags].some((name) => notified.has(name));
  return [...new Set([...changed, ...idsOf(dropped), ...idsOf(wanted.policy.resources.filter(isNotified))])];
}

// The part of a manifest that lists what a host has to undo. An entry stays until the host has caught up, or until the
// site declares the resource again.
import { isDeepStrictEqual } from 'node:util';
import { limits } from '@trueup/shared/limits';
import type { Manifest, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey, isEditKey, keyInPolicy, withoutPolicy } from '@trueup/shared/protocol/keys';
import { type Declarations, declarationsIn } from './policy-index.ts';
import type { Rendering, Slot } from './slots.ts';

type Reverts = Pick<Manifest, 'reverts' | 'abandoned'>;

/** How one decision changes what is wished for a host. */
export interface WishChange {
  slots: Slot[];
  before: Declarations;
  wish: Declarations;
  unrendered: Resource[];
  rollsBackTo?: number;
  undo?: string[];
  renamed?: true;
}

const declares = (rendering: Rendering | undefined, key: string): boolean =>
  rendering?.index.declarations.has(key) === true;

const specIn = (rendering: Rendering | undefined, key: string): Resource['spec'] | undefined =>
  rendering?.index.policy.resources.find((resource) => declarationKey(resource) === key)?.spec;

/** Whether some policy declares the key that didn't before, or may do so once it compiles. */
function arrives(slots: Slot[], key: string): boolean {
  return slots.some(
    ({ current, wanted, written }) =>
      !declares(current, key) && (declares(wanted, key) || written?.some((each) => declarationKey(each) === key)),
  );
}

/** The keys of a policy's edits that leave for good, and don't go on in another policy. */
function editsLeaving({ current, wanted, written }: Slot, slots: Slot[]): string[] {
  if (!current || written || current.index.digest === wanted?.index.digest) return [];
  const hasTwin = (key: string): boolean =>
    slots.some(
      (other) => declares(other.wanted, key) && isDeepStrictEqual(specIn(other.wanted, key), specIn(current, key)),
    );
  return [...current.index.declarations.keys()].filter(
    (key) => isEditKey(key) && !declares(wanted, key) && !arrives(slots, key) && !hasTwin(key),
  );
}

/** What has `on_remove: revert`, and so is to be undone unless it stays. A policy that stops enforcing undoes nothing. */
function revertingKeys({ slots, before }: WishChange): string[] {
  const stops = ({ wanted }: Slot): boolean => wanted?.index.policy.enforce === false;
  const unenforced = declarationsIn(slots.filter(stops).map(({ current }) => current));
  const reverts = (key: string): boolean => before.get(key)?.revert === true && !unenforced.has(key);
  const edits = slots.flatMap((slot) =>
    editsLeaving(slot, slots)
      .filter((key) => reverts(key) && slot.current?.index.declarations.get(key)?.revert)
      .map((key) => keyInPolicy(key, slot.policy)),
  );
  return [...[...before.keys()].filter(reverts), ...edits];
}

/**
 * What a rollback undoes, if the revision that it returns to lacks it. That leaves out what the host has from before
 * the abandoned revisions, and what a policy has that doesn't compile, since that one may still want it.
 */
function abandonedKeys({ slots, before }: WishChange, target: number): string[] {
  const isSpared = ({ current, written }: Slot): boolean => written !== undefined || (current?.revision ?? 0) <= target;
  const spared = declarationsIn(slots.filter(isSpared).map(({ current }) => current));
  const keys = [...before.keys(), ...declarationsIn(slots.map(({ current }) => current)).keys()];
  const edits = slots.flatMap((slot) =>
    isSpared(slot) ? [] : editsLeaving(slot, slots).map((key) => keyInPolicy(key, slot.policy)),
  );
  return [...keys.filter((key) => !spared.has(key)), ...edits];
}

export function revertsAfter(earlier: Reverts, change: WishChange): Reverts {
  const { slots, wish, unrendered, rollsBackTo, undo = [] } = change;
  const reverts = new Set([...earlier.reverts, ...(change.renamed ? [] : revertingKeys(change)), ...undo]);
  const abandoned = new Map(earlier.abandoned?.map(({ key, revision }) => [key, revision]));
  if (rollsBackTo !== undefined) for (const key of abandonedKeys(change, rollsBackTo)) abandoned.set(key, rollsBackTo);

  const mayStay = new Set(unrendered.flatMap((resource) => (resource.revert ? [] : declarationKey(resource))));
  const isOwed = (listed: string): boolean => {
    const key = withoutPolicy(listed);
    if (key === listed) return !wish.has(key) && !mayStay.has(key);
    const isBack = slots.some(({ policy, wanted }) => declares(wanted, key) && keyInPolicy(key, policy) === listed);
    return !isBack && !mayStay.has(key) && !(wish.has(key) && arrives(slots, key));
  };
  const stillAbandoned = [...abandoned].flatMap(([key, revision]) => (isOwed(key) ? { key, revision } : []));
  return {
    reverts: [...reverts].filter(isOwed).slice(-limits.manifestReverts),
    abandoned: stillAbandoned.length > 0 ? stillAbandoned.slice(-limits.manifestReverts) : undefined,
  };
}

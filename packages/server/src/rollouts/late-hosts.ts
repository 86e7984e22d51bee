// A rollout starts with the hosts that the apply found affected. The reconciler knows of the rest: it defers each change
// that a host comes to in another way (reconcile/deferrals.ts). Between steps, the rollout takes those in.

import type { Blocked } from '@trueup/shared/api/activity';
import { groupBy } from '@trueup/shared/group-by';
import {
  isPending,
  lastProven,
  newParticipant,
  type Participant,
  type PolicyChange,
  type RolloutRecord,
  type Unproven,
} from '../model/rollout.ts';
import type { Deferred } from '../store/hosts/blocked.ts';
import type { Reads } from '../store/store.ts';
import type { OpenRecord } from './course.ts';
import { Proofs } from './steps/proof.ts';

export type LateStore = Reads<'hosts' | 'blocked' | 'namespaces'>;

/** A catch-up has put up with this host's failure. What it failed on proves nothing, whatever its next step shows. */
function afterFailure(participant: Participant): Participant {
  return { ...participant, status: 'waiting', changes: participant.changes.filter(isPending), failedEarlier: true };
}

function withDeferred(
  stored: Participant,
  deferred: Deferred[],
  { revision }: RolloutRecord,
  unproven: Unproven | undefined,
): Participant {
  if (deferred.length === 0 || (stored.status === 'failed' && !stored.done)) return stored;
  const participant = stored.status === 'failed' ? afterFailure(stored) : stored;
  const others = participant.changes.filter(({ policy }) => !deferred.some((each) => each.policy === policy));
  const waiting = deferred.map(({ policy, leaves }): PolicyChange => {
    const kind = leaves ? 'removal' : 'update';
    const known = participant.changes.find((each) => each.policy === policy && each.kind === kind);
    if (known?.state === 'waiting') return known;
    const proven = known?.proven ?? (lastProven(unproven, policy, revision) === undefined || undefined);
    return { policy, kind, state: 'waiting', idle: known?.idle, proven };
  });
  const isNews = waiting.some((change) => !participant.changes.includes(change));
  return isNews
    ? { ...participant, changes: [...others, ...waiting], status: 'waiting', message: undefined }
    : participant;
}

/** The entries of blocked work for the policies that have yet to be proven, or whose canaries await a promotion. */
async function blockedUnproven(store: LateStore, rollout: OpenRecord, participants: Participant[]): Promise<Blocked[]> {
  const unproven = new Proofs(participants, rollout.settings, rollout.proven).unproven();
  const tried = rollout.needsPromotion
    ? participants.flatMap(({ changes }) => changes.filter(({ canary }) => canary))
    : [];
  const start = { namespace: '', policy: '', host: '' };
  const lists: Blocked[][] = [];
  for (const policy of new Set([...unproven, ...tried].map((change) => change.policy)))
    lists.push(
      await store.blocked.list({ namespace: rollout.namespace, policy }, undefined, start, Number.MAX_SAFE_INTEGER),
    );
  return lists.flat();
}

/** Hosts on which an unproven policy is blocked are listed too, since the number and choice of its canaries depend on them. */
function withBlocked(participants: Participant[], entries: Blocked[]): Participant[] {
  const byName = new Map(participants.map((each) => [each.name, each]));
  let rank = participants.at(-1)?.rank ?? -1;
  for (const { host, policy } of entries) {
    const participant = byName.get(host) ?? newParticipant(host, ++rank, []);
    if (participant.status === 'failed' || participant.changes.some((each) => each.policy === policy)) continue;
    byName.set(host, {
      ...participant,
      changes: [...participant.changes, { policy, kind: 'update', state: 'blocked' }],
    });
  }
  return [...byName.values()];
}

/** In a catch-up every host has the revision as its target, so the store tells all that is still to go. */
function withoutOutdated(
  participants: Participant[],
  entries: Blocked[],
  isCurrent: (host: string, policy: string) => boolean,
): Participant[] {
  const blocked = new Map(
    entries.map(({ host, policy, reason }) => [`${host} ${policy}`, `${policy} is blocked. ${reason}`]),
  );
  return participants.flatMap((participant) => {
    const { name, step, status } = participant;
    const isOutdated = (change: PolicyChange): boolean => isPending(change) && !isCurrent(name, change.policy);
    if (status === 'failed' || !participant.changes.some(isOutdated)) return participant;
    let message: string | undefined;
    const changes = participant.changes.flatMap((change): PolicyChange | [] => {
      if (!isOutdated(change)) return change;
      const reason = blocked.get(`${name} ${change.policy}`);
      message ??= reason;
      return reason === undefined ? [] : { ...change, state: 'blocked' };
    });
    if (step === 0 && changes.length === 0) return [];
    return { ...participant, changes, message, status: changes.some(isPending) ? status : 'healthy' };
  });
}

/** The participants, with the changes that the reconciler has deferred for this rollout's revision. */
export async function withLateHosts(
  store: LateStore,
  rollout: OpenRecord,
  stored: Participant[],
): Promise<Participant[]> {
  // What the store lists for a dirty host is from before its step, or before its target moved. So this is read first.
  const dirty = new Set(await store.hosts.names({ dirty: true }));
  const rows = await store.blocked.deferred(rollout.namespace, rollout.revision);
  const deferred = groupBy(
    rows.filter(({ host }) => !dirty.has(host)),
    ({ host }) => host,
  );
  const { unproven } = await store.namespaces.get(rollout.namespace);
  const known = new Set(stored.map(({ name }) => name));
  const firstRank = (stored.at(-1)?.rank ?? -1) + 1;
  const joining = [...deferred.keys()]
    .filter((name) => !known.has(name))
    .map((name, index) => newParticipant(name, firstRank + index, []));
  const participants = [...stored, ...joining].map((each) =>
    withDeferred(each, deferred.get(each.name) ?? [], rollout, unproven),
  );
  if (rollout.beside?.kind !== 'catch-up') return participants;
  const isCurrent = (host: string, policy: string): boolean =>
    dirty.has(host) || (deferred.get(host)?.some((each) => each.policy === policy) ?? false);
  const blocked = await blockedUnproven(store, rollout, participants);
  return withoutOutdated(withBlocked(participants, blocked), blocked, isCurrent);
}

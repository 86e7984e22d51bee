// How far the fleet has got with an apply or a rollback. That is read from the hosts for as long as the change is the
// latest. Then it is recorded with the change, since the hosts go on to tell of later ones.

import type { Progress } from '@trueup/shared/api/changes';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { limits } from '@trueup/shared/limits';
import { limitedTo } from '../hosts/shared-host.ts';
import { statusOf } from '../model/host-view.ts';
import type { RolloutRecord } from '../model/rollout.ts';
import { type HostQuery, statesBut } from '../store/hosts/hosts.ts';
import type { Reads, Tx } from '../store/store.ts';

/** A change that others follow before it has settled is read from the hosts too, but only this far back. */
const liveEntries = 4;

/** Whether the hosts still tell of this change. `later` are the entries that follow it in the history, oldest first. */
export function isLive({ outcome, recordsOutcome, kind }: RolloutRecord, later: RolloutRecord[]): boolean {
  const [next, ...others] = later;
  const isLatest = !next || (others.length === 0 && kind === 'apply' && next.kind === 'rollback');
  return !outcome && (recordsOutcome === true || isLatest);
}

/** Without an id, all hosts of the namespace. */
export const affectedBy = (namespace: string, id?: number): HostQuery => ({
  namespaces: [namespace],
  changedSince: id,
});

export const sumOf = (counts: Record<string, number>): number =>
  Object.values(counts).reduce((sum, each) => sum + each, 0);

export async function readUnconverged(store: Reads<'hosts'>, namespace: string, id?: number): Promise<HostStatus[]> {
  const hosts = await store.hosts.list({ ...affectedBy(namespace, id), states: statesBut('converged') });
  return hosts.map((host) => statusOf(limitedTo(host, [namespace]))).filter(({ state }) => state !== 'converged');
}

/** What a rollback could not undo. */
export async function readKept(
  store: Reads<'operations'>,
  { namespace, kind, state, startedAt }: RolloutRecord,
  later: RolloutRecord[],
): Promise<Progress['kept']> {
  if (kind !== 'rollback' && state !== 'rolled-back') return [];
  // An apply that was rolled back goes on until the end of that rollback, which is the next entry.
  const until = later[kind === 'apply' ? 1 : 0]?.startedAt;
  const kept = await store.operations.keptBetween(namespace, startedAt, until);
  return kept.map(({ host, resource, message = '' }) => ({ host, resource, message }));
}

/** Records the outcomes of the latest changes, before one of this kind begins. */
export async function recordOutcomes(
  tx: Tx<'rollouts' | 'hosts' | 'operations'>,
  namespace: string,
  beginning: RolloutRecord['kind'],
): Promise<void> {
  const history = await tx.rollouts.list(namespace, liveEntries);
  const catchUp = await tx.rollouts.beside(namespace, 'catch-up');
  for (const [index, entry] of history.entries()) {
    const later = history.slice(0, index).reverse();
    // Whoever waits for an apply that is being rolled back waits for the rollback too.
    if (!isLive(entry, later) || (index === 0 && beginning === 'rollback' && entry.kind === 'apply')) continue;
    const states = await tx.hosts.countByState(affectedBy(namespace, entry.id));
    // Someone may still be waiting for hosts that are at work.
    if (states.converging && index < liveEntries - 1) continue;
    const unconverged = await readUnconverged(tx, namespace, entry.id);
    const hasFailed = unconverged.some(({ state }) => state === 'failed') || (index === 0 && catchUp?.hasFailed);
    const failedFirst = unconverged.toSorted((a, b) => Number(b.state === 'failed') - Number(a.state === 'failed'));
    const shown = new Set(failedFirst.slice(0, limits.recordedHosts));
    const kept = await readKept(tx, entry, later);
    const outcome = {
      succeeded: entry.state === 'completed' && !hasFailed,
      hosts: sumOf(states),
      states,
      // In a record, a running command would seem to run for ever.
      unconverged: unconverged.filter((each) => shown.has(each)).map(({ running: _running, ...status }) => status),
      kept: kept.slice(0, limits.recordedHosts),
    };
    await tx.rollouts.save({ ...entry, outcome });
  }
}

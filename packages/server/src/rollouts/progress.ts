import type { Progress } from '@trueup/shared/api/changes';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { type Clock, sleep } from '@trueup/shared/clock';
import { limitedTo } from '../hosts/shared-host.ts';
import { statusOf } from '../model/host-view.ts';
import { historyEntryOf, type RolloutRecord } from '../model/rollout.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { Reads } from '../store/store.ts';
import { reconnectGraceMs } from './advance.ts';

export interface ProgressDeps {
  store: Reads<'namespaces' | 'rollouts' | 'hosts' | 'dirty' | 'operations'>;
  clock: Clock;
  lease: { watchingSince(): Promise<number> };
}

async function keptSince(
  store: Reads<'operations'>,
  { namespace, kind, state, startedAt }: RolloutRecord,
): Promise<Progress['kept']> {
  if (kind !== 'rollback' && state !== 'rolled-back') return [];
  const kept = await store.operations.keptSince(namespace, startedAt);
  return kept.map(({ host, resource, message = '' }) => ({ host, resource, message }));
}

/** A host that a server's end cut off in the middle of a change isn't offline yet: it needs time to return. */
function isOnItsWayBack(host: HostStatus, rollout: RolloutRecord, watchingSince: number, now: number): boolean {
  const { connected, state, since } = host;
  const leftAt = Date.parse(since ?? '');
  const wasCutOff = !connected && state === 'pending' && leftAt >= rollout.startedAt && leftAt <= watchingSince;
  return wasCutOff && now - watchingSince < reconnectGraceMs;
}

/** How far the hosts that change `id` affected have got. Without an id, all hosts of the namespace count. */
export async function progressOf(
  { store, clock, lease }: ProgressDeps,
  namespace: string,
  id?: number,
  { listEarly = false } = {},
): Promise<Progress> {
  const { hosts, dirty } = store;
  await store.namespaces.get(namespace);
  const ticket = await dirty.lastTicket();
  const rollout = id === undefined ? undefined : await store.rollouts.get(namespace, id);
  const queued = await dirty.hasWork();
  const concerned = { namespaces: [namespace], changedSince: id };
  const states = await hosts.countByState(concerned);
  // One change can cause the next, so an unchanged ticket shows that none slipped between the queries above.
  const quiet = !queued && rollout?.state !== 'running' && !states.converging && (await dirty.lastTicket()) === ticket;

  const listed = quiet || listEarly ? await hosts.list({ ...concerned, states: statesBut('converged') }) : [];
  const unconverged = listed
    .map((host) => statusOf(limitedTo(host, [namespace])))
    .filter(({ state }) => state !== 'converged');
  const watchingSince = await lease.watchingSince();
  const settled =
    quiet && !unconverged.some((host) => rollout && isOnItsWayBack(host, rollout, watchingSince, clock.now()));
  const participants = rollout ? await store.rollouts.countByStatus(rollout.id) : {};
  const isSoundlyPaused = rollout?.state === 'paused' && !rollout.hasFailed && !participants.failed;
  const ended = !rollout || rollout.state === 'completed' || isSoundlyPaused;
  return {
    settled,
    succeeded: settled && ended && unconverged.every(({ state }) => state !== 'failed'),
    hosts: Object.values(states).reduce((sum, count) => sum + count, 0),
    states,
    unconverged: settled || listEarly ? unconverged : [],
    kept: settled && rollout ? await keptSince(store, rollout) : [],
    rollout: rollout && { ...historyEntryOf(rollout), step: rollout.step, hosts: participants },
  };
}

export async function waitUntilSettled(
  deps: ProgressDeps,
  namespace: string,
  id: number | undefined,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Progress> {
  const { store, clock } = deps;
  const deadline = clock.elapsed() + timeoutMs;
  const isOver = (): boolean => signal.aborted || clock.elapsed() >= deadline;
  for (;;) {
    // Counting reads every host, and nothing has settled while work is queued.
    while (!isOver() && (await store.dirty.hasWork())) await sleep(clock, 25, signal);
    const isLast = isOver();
    const progress = await progressOf(deps, namespace, id, { listEarly: isLast });
    if (progress.settled || isLast) return progress;
    await sleep(clock, 50 + progress.hosts / 50, signal);
  }
}

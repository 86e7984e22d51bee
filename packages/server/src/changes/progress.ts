import type { Progress } from '@trueup/shared/api/changes';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { type Clock, sleep } from '@trueup/shared/clock';
import { historyEntryOf, type RolloutRecord } from '../model/rollout.ts';
import { areInputsMoving } from '../rollouts/beside-inputs.ts';
import { lacksCatchUp } from '../rollouts/catch-up.ts';
import { countHosts, listOpenRollouts, waitOf } from '../rollouts/describe.ts';
import { affectedBy, isLive, readKept, readUnconverged, sumOf } from '../rollouts/outcome.ts';
import { reconnectGraceMs } from '../rollouts/steps/advance.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { Reads } from '../store/store.ts';
import { commandsInProgress } from './commands-in-progress.ts';

export interface ProgressDeps {
  store: Reads<'namespaces' | 'rollouts' | 'hosts' | 'dirty' | 'operations' | 'blocked' | 'settings' | 'reboots'>;
  clock: Clock;
  lease: { watchingSince(): Promise<number> };
}

/** Whether late hosts are taking steps, or are about to. Nobody waits for a window or an operator on their behalf. */
async function isCatchingUp(
  store: ProgressDeps['store'],
  namespace: string,
  catchUp?: RolloutRecord,
): Promise<boolean> {
  if (catchUp?.state !== 'running') return (await lacksCatchUp(store, namespace)) !== undefined;
  if (catchUp.waits?.for !== 'hosts') return catchUp.waits === undefined || catchUp.waits.for === 'step';
  const available = new Set(
    await store.hosts.names({ connected: true, states: statesBut('paused', 'ahead', 'failed') }),
  );
  const deferred = await store.blocked.deferred(namespace, catchUp.revision);
  const returned = deferred.flatMap(({ host }) => (available.has(host) ? host : []));
  const failed = (await store.rollouts.participantsAmong(catchUp.id, returned)).filter(
    ({ status }) => status === 'failed',
  );
  return new Set(returned).size > failed.length;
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
  const { hosts, dirty, rollouts } = store;
  await store.namespaces.get(namespace);
  const ticket = await dirty.lastTicket();
  const rollout = id === undefined ? undefined : await rollouts.get(namespace, id);
  const participants = rollout ? await countHosts(store, rollout) : {};
  const entry = rollout && {
    ...historyEntryOf(rollout),
    step: rollout.step,
    hosts: participants,
    waits: await waitOf(store, rollout),
  };
  if (rollout?.outcome) return { settled: true, recorded: true, ...rollout.outcome, rollout: entry };
  const later = rollout ? await rollouts.after(rollout, 2) : [];
  if (rollout && !isLive(rollout, later)) {
    // Release 0.1.0 recorded no outcomes, so only the steps tell what happened.
    const kept = await readKept(store, rollout, later);
    const succeeded = rollout.state === 'completed' && !participants.failed;
    return {
      settled: true,
      unrecorded: true,
      succeeded,
      hosts: sumOf(participants),
      states: {},
      unconverged: [],
      kept,
      rollout: entry,
    };
  }

  const queued = await dirty.hasWork();
  const catchUp = later.length === 0 ? await rollouts.beside(namespace, 'catch-up') : undefined;
  const awaitsPromotion = rollout?.state === 'running' && rollout.waits?.for === 'promotion';
  const isStepping =
    (rollout?.state === 'running' && !awaitsPromotion) ||
    (later.length === 0 &&
      ((await isCatchingUp(store, namespace, catchUp)) || (await areInputsMoving(store, namespace))));
  const isRebooting = await store.reboots.isMoving(namespace);
  const states = await hosts.countByState(affectedBy(namespace, id));
  // One change can cause the next, so an unchanged ticket shows that none slipped between the queries above.
  const quiet = !queued && !isStepping && !isRebooting && !states.converging && (await dirty.lastTicket()) === ticket;

  const unconverged = quiet || listEarly ? await readUnconverged(store, namespace, id) : [];
  const watchingSince = await lease.watchingSince();
  const settled =
    quiet && !unconverged.some((host) => rollout && isOnItsWayBack(host, rollout, watchingSince, clock.now()));
  const isSoundlyPaused = rollout?.state === 'paused' && !rollout.hasFailed && !participants.failed;
  const { staging } = await store.namespaces.get(namespace);
  const brokeInputs = id !== undefined && staging?.failures.some(({ after }) => after === id);
  const isSound =
    (!rollout || rollout.state === 'completed' || isSoundlyPaused || awaitsPromotion) && !catchUp?.hasFailed;
  return {
    settled,
    succeeded: settled && isSound && !brokeInputs && unconverged.every(({ state }) => state !== 'failed'),
    hosts: sumOf(states),
    states,
    unconverged: settled || listEarly ? unconverged : [],
    running: await commandsInProgress(store, affectedBy(namespace, id), namespace),
    kept: settled && rollout ? await readKept(store, rollout, later) : [],
    rollout: entry,
    open: later.length === 0 ? await listOpenRollouts(store, [namespace]) : undefined,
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

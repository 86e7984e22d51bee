import { type Clock, sleep } from '@trueup/shared/clock';
import pLimit from 'p-limit';
import { type AdoptDeps, adoptReleasedRollouts } from './changes/adopt-released.ts';
import { type DrainJudgeDeps, drainJudge } from './drains/judge-drains.ts';
import { type EphemeralDeps, removeExpiredHosts } from './hosts/ephemeral.ts';
import { inputsCourse } from './inputs/inputs-course.ts';
import { inputStager } from './inputs/stage-inputs.ts';
import { passTurns, type TurnDeps } from './reboots/turns.ts';
import { FleetDebounce } from './reconcile/debounce.ts';
import { type ReconcileDeps, reconcileBatch } from './reconcile/reconcile.ts';
import { wakeExpiredHolds, wakeWaiting } from './reconcile/wake.ts';
import { pruneNowAndThen, type RetentionDeps } from './retention/prune.ts';
import { catchUpCourse, startCatchUps } from './rollouts/catch-up.ts';
import { type RolloutDeps, rolloutDriver } from './rollouts/drive-rollouts.ts';
import type { ChangeRepositories } from './rollouts/record-change.ts';
import { revisionCourse } from './rollouts/revision-course.ts';
import { type DriveDeps, driveRuns } from './runs/drive.ts';
import { type PrepareDeps, prepareOrders } from './runs/orders.ts';
import { keepRunning } from './store/keep-running.ts';
import type { Hints, StoreOf } from './store/store.ts';
import { fireSchedules, type ScheduleDeps } from './tasks/schedules.ts';

type BackgroundDeps = ReconcileDeps &
  RolloutDeps &
  AdoptDeps &
  TurnDeps &
  EphemeralDeps &
  DrainJudgeDeps &
  DriveDeps &
  PrepareDeps &
  ScheduleDeps &
  RetentionDeps & {
    store: StoreOf<ChangeRepositories | 'blocked' | 'settings' | 'drains'> & Hints & { leads(): boolean };
  };

/** Hints can be lost, so every task also looks at the store this often. */
const pollMs = 1000;

/** Does a piece of work, and says how soon it wants to run again without a hint. */
type Task = () => Promise<number | undefined>;

function debouncedFleetReaders(store: StoreOf<'dirty'>, clock: Clock): Task {
  const debounce = new FleetDebounce();
  return async () => {
    const ticket = await store.dirty.unreadFleetChange();
    const wait = debounce.waitFor(ticket, clock.elapsed());
    if (ticket === undefined || wait !== 0) return wait;
    await store.write((tx) => tx.dirty.markFleetReaders(ticket));
    return undefined;
  };
}

/** Only a migration leaves rollouts of a release in the store, so they are looked for once. */
function afterAdopting(deps: AdoptDeps, task: Task): Task {
  let hasAdopted = false;
  return async () => {
    if (!hasAdopted) await adoptReleasedRollouts(deps);
    hasAdopted = true;
    return task();
  };
}

/** Starts the work that no request asks for, which only the leading server does. The returned function stops it. */
export function startBackground(deps: BackgroundDeps): () => Promise<void> {
  const { store, clock, log, signal } = deps;
  const courses = { revision: revisionCourse(deps), 'catch-up': catchUpCourse(deps), inputs: inputsCourse(deps) };
  const stageInputs = inputStager(deps);
  // A change to the views of the fleet would drop the decisions that the reconciler is making.
  const inTurn = pLimit(1);
  // The rest after each run keeps a stream of hints from making a task run back to back.
  const tasks: [name: string, restMs: number, task: Task][] = [
    ['reconcile', 0, async () => ((await inTurn(reconcileBatch, deps)) ? 0 : undefined)],
    ['inputs', 50, () => inTurn(stageInputs)],
    ['fleet-readers', 25, debouncedFleetReaders(store, clock)],
    ['drains', 25, drainJudge(deps)],
    ['conditions', 50, () => wakeWaiting(deps).then(() => undefined)],
    ['holds', 250, () => wakeExpiredHolds(deps).then(() => undefined)],
    [
      'rollouts',
      50,
      afterAdopting(
        deps,
        rolloutDriver(deps, ({ beside }) => courses[beside?.kind ?? 'revision']),
      ),
    ],
    ['catch-ups', 250, () => startCatchUps(store).then(() => undefined)],
    ['ephemeral-hosts', 500, () => removeExpiredHosts(deps)],
    ['runs', 50, () => driveRuns(deps)],
    ['orders', 25, () => prepareOrders(deps)],
    ['reboots', 100, () => passTurns(deps).then(() => undefined)],
    ['schedules', 500, () => fireSchedules(deps)],
    ['retention', 1000, pruneNowAndThen(deps)],
  ];
  const stops = tasks.map(([name, restMs, task]) =>
    keepRunning(store, clock, {
      firstInMs: 0,
      wakesOn: ({ type }) => type === 'work',
      async run() {
        const again = store.leads() ? await task() : undefined;
        if (restMs > 0) await sleep(clock, restMs, signal);
        return Math.max(0, (again ?? pollMs) - restMs);
      },
      onError: (err) => log.error({ err, task: name }, 'Background work failed, and will be tried again.'),
    }),
  );
  return async () => void (await Promise.all(stops.map((stop) => stop())));
}

import { sleep } from '@trueup/shared/clock';
import { WorkQueue } from '@trueup/shared/work-queue';
import type { Core } from './core.ts';
import { reconcileBatch } from './reconcile/reconcile.ts';
import { wakeExpiredHolds, wakeWaiting } from './reconcile/wake.ts';
import { pruneNowAndThen } from './retention/prune.ts';
import { driveRollouts } from './rollouts/drive-rollouts.ts';

/** Hints can be lost, so every task also looks at the store this often. */
const pollMs = 1000;
/** Readers of `fleet()` are recompiled once it has been quiet this long, or has kept changing for the longer time. */
const fleetQuietMs = 250;
const fleetLongestWaitMs = 5000;

/** Does a piece of work, and says how soon it wants to run again without a hint. */
type Task = () => Promise<number | undefined>;

function debouncedFleetReaders(core: Core): Task {
  let pending: { ticket: number; first: number; last: number } | undefined;
  return async () => {
    const ticket = await core.store.dirty.unreadFleetChange();
    const now = core.clock.elapsed();
    if (ticket === undefined) {
      pending = undefined;
      return undefined;
    }
    if (ticket !== pending?.ticket) pending = { ticket, first: pending?.first ?? now, last: now };
    const wait = Math.min(pending.last + fleetQuietMs, pending.first + fleetLongestWaitMs) - now;
    if (wait > 0) return wait;
    pending = undefined;
    await core.store.write((tx) => tx.dirty.markFleetReaders(ticket));
    return undefined;
  };
}

/** `restMs` after each run keeps a stream of hints from making it run back to back. */
function keepRunning(core: Core, name: string, restMs: number, task: Task): WorkQueue<string> {
  const queue = new WorkQueue<string>({
    clock: core.clock,
    async work() {
      const again = core.store.leads() ? await task() : undefined;
      queue.addAfter(name, again ?? pollMs);
      if (restMs > 0) await sleep(core.clock, restMs, core.signal);
    },
    onError: (err) => core.log.error({ err, task: name }, 'Background work failed, and will be tried again.'),
  });
  queue.add(name);
  return queue;
}

/** Starts the work that no request asks for. The returned function stops it. */
export function startBackground(core: Core): () => Promise<void> {
  const tasks: [name: string, restMs: number, task: Task][] = [
    ['reconcile', 0, async () => ((await reconcileBatch(core)) ? 0 : undefined)],
    ['fleet-readers', 25, debouncedFleetReaders(core)],
    ['conditions', 50, () => wakeWaiting(core).then(() => undefined)],
    ['holds', 250, () => wakeExpiredHolds(core).then(() => undefined)],
    ['rollouts', 50, async () => ((await driveRollouts(core)) ? 100 : undefined)],
    ['retention', 1000, pruneNowAndThen(core)],
  ];
  const queues = tasks.map(([name, restMs, task]) => ({ name, queue: keepRunning(core, name, restMs, task) }));
  const unsubscribe = core.store.onHint(({ type }) => {
    if (type === 'work') for (const { name, queue } of queues) queue.add(name);
  });
  return async () => {
    unsubscribe();
    await Promise.all(queues.map(({ queue }) => queue.stop()));
  };
}

import type { Clock } from '@trueup/shared/clock';
import { WorkQueue } from '@trueup/shared/work-queue';
import type { Hint } from './hints.ts';
import type { Hints } from './store.ts';

interface RecurringWork {
  firstInMs: number;
  wakesOn(hint: Hint): boolean;
  /** Says how soon it is to run again if no hint comes, since a hint can be lost. */
  run(): Promise<number>;
  /** It is then tried again, with backoff. */
  onError(error: unknown): void;
}

/** Runs the work again and again, and never twice at once. The returned function stops it. */
export function keepRunning(store: Hints, clock: Clock, work: RecurringWork): () => Promise<void> {
  const queue: WorkQueue<'run'> = new WorkQueue({
    clock,
    work: async () => queue.addAfter('run', await work.run()),
    onError: work.onError,
  });
  queue.addAfter('run', work.firstInMs);
  const unsubscribe = store.onHint((hint) => work.wakesOn(hint) && queue.add('run'));
  return () => {
    unsubscribe();
    return queue.stop();
  };
}

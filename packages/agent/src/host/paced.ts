import { setImmediate } from 'node:timers/promises';

const turnMs = 10;

/**
 * Maps in order, and lets the event loop run now and then. File work is synchronous, which is several times faster
 * than a promise per call, but must not starve heartbeats. An item that throws gets the result of `recover`.
 */
export async function mapPaced<Item, Result, Recovered>(
  items: readonly Item[],
  step: (item: Item) => Result | Promise<Result>,
  recover: (error: unknown, item: Item) => Recovered,
): Promise<(Result | Recovered)[]> {
  const results: (Result | Recovered)[] = [];
  let turnEnds = performance.now() + turnMs;
  for (const item of items) {
    try {
      const result = step(item);
      results.push(result instanceof Promise ? await result : result);
    } catch (error) {
      results.push(recover(error, item));
    }
    if (performance.now() > turnEnds) {
      await setImmediate();
      turnEnds = performance.now() + turnMs;
    }
  }
  return results;
}

/** Runs a long synchronous job that yields wherever it may pause. */
export async function runPaced(steps: Iterable<void>): Promise<void> {
  let turnEnds = performance.now() + turnMs;
  for (const _ of steps) {
    if (performance.now() <= turnEnds) continue;
    await setImmediate();
    turnEnds = performance.now() + turnMs;
  }
}

export function inChunks<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

// Hosts are compiled in batches, and the server holds all that a batch renders to. Its size is known only once it is
// rendered. So whatever finds a batch too large throws, and `fittingBatches` tries again with half as many hosts.
import { getHeapStatistics } from 'node:v8';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';

/** Bytes of rendered policies, once they are parsed. A body that hosts share counts once. */
export interface Room {
  host: number;
  /** For several hosts together. It is at most `host`. */
  batch: number;
}

const forHost = Math.max(getHeapStatistics().heap_size_limit / limits.compileResultShare, limits.renderedPolicyBytes);

/** The server holds each body as text and parsed, and may have several batches at a time. */
export const room: Room = { host: forHost, batch: Math.min(forHost, limits.renderedBatchBytes) };

/** Never for a single host. */
export const batchTooLarge = (): TrueupError =>
  new TrueupError('batch-too-large', 'These hosts render to too much to be compiled together.');

/** Runs `work` on a batch of the items at a time, and yields its results. It may be run on an item more than once. */
export async function* fittingBatches<Item, Result>(
  items: readonly Item[],
  work: (some: Item[]) => Promise<Result>,
): AsyncGenerator<[some: Item[], result: Result]> {
  let size: number = limits.hostsPerBatch;
  for (let start = 0; start < items.length; ) {
    const some = items.slice(start, start + size);
    try {
      yield [some, await work(some)];
      start += some.length;
    } catch (error) {
      if (codeOf(error) !== 'batch-too-large' || some.length === 1) throw error;
      size = Math.ceil(some.length / 2);
    }
  }
}

/** The same, for work that leaves its results elsewhere. */
export async function eachFittingBatch<Item>(
  items: readonly Item[],
  work: (some: Item[]) => Promise<void>,
): Promise<void> {
  for await (const _ of fittingBatches(items, work));
}

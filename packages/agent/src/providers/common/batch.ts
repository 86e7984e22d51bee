// One bad resource must not fail the rest of its batch. These turn errors into a result for each resource.
import { messageOf } from '@trueup/shared/errors';
import { showNames } from '../../host/files/file-names.ts';
import { flush } from '../../host/files/flush.ts';
import type { ManagedPaths } from '../../host/files/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { cannot } from '../../host/system-error.ts';
import { type Applied, Failure } from '../provider.ts';

export const asFailure = (error: unknown): Failure => new Failure(messageOf(error));

export function failureTo(action: string, error: unknown): Failure {
  return new Failure(showNames(cannot(action, error).message));
}

/** Flushes what a batch changed. If that fails, none of it can be called done. */
export async function flushed(paths: ManagedPaths, results: (Applied | Failure)[]): Promise<(Applied | Failure)[]> {
  try {
    await flush(paths);
    return results;
  } catch (error) {
    return results.map((result) => (result instanceof Failure ? result : failureTo('flush it to disk', error)));
  }
}

/** For a tool that takes many things and gives up at the first bad one: a failed batch is tried in halves. */
export async function inHalves<Item>(
  items: Item[],
  step: (items: Item[]) => Promise<unknown>,
): Promise<Map<Item, Failure>> {
  try {
    if (items.length > 0) await step(items);
    return new Map();
  } catch (error) {
    if (items.length === 1) return new Map(items.map((item) => [item, asFailure(error)]));
    const middle = items.length >> 1;
    return new Map([...(await inHalves(items.slice(0, middle), step)), ...(await inHalves(items.slice(middle), step))]);
  }
}

/** Takes a batch through several steps. An item that has failed sits out the later ones. */
export class BatchSteps<Item> {
  readonly #failures = new Map<Item, Failure>();

  constructor(readonly items: Item[]) {}

  remaining(wanted: (item: Item) => unknown = () => true): Item[] {
    return this.items.filter((item) => !this.#failures.has(item) && wanted(item));
  }

  fail(failures: Iterable<readonly [Item, Failure]>): void {
    for (const [item, failure] of failures) if (!this.#failures.has(item)) this.#failures.set(item, failure);
  }

  async together(wanted: (item: Item) => unknown, step: (items: Item[]) => Promise<unknown>): Promise<void> {
    this.fail(await inHalves(this.remaining(wanted), step));
  }

  async each(wanted: (item: Item) => unknown, step: (item: Item) => Promise<unknown>): Promise<void> {
    await this.#oneByOne(this.remaining(wanted), step);
  }

  /** Takes all that remain, the lowest rank first. */
  async inOrder(rank: (item: Item) => number, step: (item: Item) => Promise<unknown>): Promise<void> {
    await this.#oneByOne(
      this.remaining().sort((a, b) => rank(a) - rank(b)),
      step,
    );
  }

  results(): (Applied | Failure)[] {
    return this.items.map((item) => this.#failures.get(item) ?? {});
  }

  async #oneByOne(items: Item[], step: (item: Item) => Promise<unknown>): Promise<void> {
    await mapPaced(items, step, (error, item) => this.fail([[item, asFailure(error)]]));
  }
}

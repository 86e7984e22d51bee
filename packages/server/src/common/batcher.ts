import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';

interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** A batch with fewer items is mostly fixed cost. A trickle of those must not take up the whole event loop. */
const smallBatch = 32;
const restsPerRun = 4;
const longestRestMs = 25;

/** Lets many callers share one query or one commit. What arrives while a batch runs forms the next, in order. */
export class Batcher<Item, Result> {
  readonly #waiting: Waiting<Item, Result>[] = [];
  #draining: Promise<void> | undefined;
  #restsUntil = 0;

  constructor(
    private readonly clock: Clock,
    private readonly run: (items: Item[]) => Promise<Result[]>,
    /** How much of a batch an item takes up, where that isn't 1. */
    private readonly weigh: (item: Item) => number = () => 1,
  ) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, resolve, reject });
      this.#draining ??= this.#drain();
    });
  }

  async drained(): Promise<void> {
    await this.#draining;
  }

  #take(): Waiting<Item, Result>[] {
    let weight = 0;
    const full = this.#waiting.findIndex(({ item }) => {
      weight += this.weigh(item);
      return weight >= limits.hostsPerBatch;
    });
    return this.#waiting.splice(0, full < 0 ? this.#waiting.length : full + 1);
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      const restMs = this.#waiting.length < smallBatch ? Math.floor(this.#restsUntil - this.clock.elapsed()) : 0;
      await new Promise<void>((resume) => this.clock.after(Math.max(0, restMs), resume));
      const started = this.clock.elapsed();
      const batch = this.#take();
      try {
        const results = await this.run(batch.map(({ item }) => item));
        for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
      const ended = this.clock.elapsed();
      this.#restsUntil =
        batch.length < smallBatch ? ended + Math.min(longestRestMs, restsPerRun * (ended - started)) : 0;
    }
    this.#draining = undefined;
  }
}

/** What all calls to one provider share, whichever policy or revision they are for. */
export class Traffic {
  readonly #queues = new Map<string, { running: number; waiting: (() => void)[] }>();
  /** In the clock's elapsed time: the provider asked not to be called before this. */
  pausedUntil = Number.NEGATIVE_INFINITY;
  /** Until this agent's first call: one that a killed agent started may still be running. */
  mayHaveOrphans = true;

  /** At most `limit` pieces of work with one key run at a time, in the order in which they came. */
  async takeTurn<Result>(key: string, limit: number, work: () => Promise<Result>): Promise<Result> {
    const queue = this.#queues.get(key) ?? { running: 0, waiting: [] };
    this.#queues.set(key, queue);
    if (queue.running < limit) queue.running++;
    else await new Promise<void>((resolve) => queue.waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = queue.waiting.shift();
      if (next) next();
      else if (--queue.running === 0) this.#queues.delete(key);
    }
  }
}

/** Runs writes one at a time, in order. Unlike a plain queue, it can fail all that wait. */
export class WriteQueue {
  readonly #waiting = new Set<{ resolve(): void; reject(error: unknown): void }>();
  #isBusy = false;

  async run<Result>(write: () => Promise<Result>): Promise<Result> {
    if (this.#isBusy) await new Promise<void>((resolve, reject) => this.#waiting.add({ resolve, reject }));
    this.#isBusy = true;
    try {
      return await write();
    } finally {
      const [next] = this.#waiting;
      this.#isBusy = next !== undefined && this.#waiting.delete(next);
      next?.resolve();
    }
  }

  failWaiting(error: unknown): void {
    for (const { reject } of this.#waiting) reject(error);
    this.#waiting.clear();
  }
}

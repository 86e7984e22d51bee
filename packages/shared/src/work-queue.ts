import { backoff, type Cancel, type Clock } from './clock.ts';

export interface WorkQueueOptions<Key> {
  clock: Clock;
  /** Reads the current state of these keys and acts on it. Never called twice at once. */
  work(keys: Key[]): Promise<void>;
  /** Told when `work` throws. Its keys are tried again, with backoff. */
  onError(error: unknown): void;
}

/** Runs `work` on batches of keys, one batch at a time. A key that is added twice before its batch starts is worked on once. */
export class WorkQueue<Key> {
  readonly #dirty = new Set<Key>();
  readonly #delayed = new Map<Key, { due: number; cancel: Cancel }>();
  #cancelStart: Cancel | undefined;
  #running: Promise<void> | undefined;
  #failures = 0;
  #stopped = false;

  constructor(private readonly options: WorkQueueOptions<Key>) {}

  add(key: Key): void {
    this.#dirty.add(key);
    this.#schedule(0);
  }

  /** Of several delays for one key, the earliest wins. */
  addAfter(key: Key, ms: number): void {
    const due = this.options.clock.elapsed() + ms;
    const earlier = this.#delayed.get(key);
    if (this.#stopped || (earlier && earlier.due <= due)) return;
    earlier?.cancel();
    const cancel = this.options.clock.after(ms, () => {
      this.#delayed.delete(key);
      this.add(key);
    });
    this.#delayed.set(key, { due, cancel });
  }

  /** Drops what waits, and resolves when the work under way has ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelStart?.();
    for (const { cancel } of this.#delayed.values()) cancel();
    await this.#running;
  }

  #schedule(ms: number): void {
    if (this.#stopped || this.#running || this.#cancelStart || this.#dirty.size === 0) return;
    this.#cancelStart = this.options.clock.after(ms, () => {
      this.#cancelStart = undefined;
      this.#running = this.#runBatch().then((delay) => {
        this.#running = undefined;
        this.#schedule(delay);
      });
    });
  }

  async #runBatch(): Promise<number> {
    const keys = [...this.#dirty];
    this.#dirty.clear();
    try {
      await this.options.work(keys);
      this.#failures = 0;
      return 0;
    } catch (error) {
      for (const key of keys) this.#dirty.add(key);
      this.options.onError(error);
      return backoff(this.options.clock, this.#failures++, 100, 5000);
    }
  }
}

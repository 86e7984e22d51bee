import type { Cancel, Clock } from '@trueup/shared/clock';

export interface HeartbeatOptions {
  clock: Clock;
  intervalMs: number;
  /** Nothing was sent for one interval. */
  onQuiet(): void;
  /** Nothing was heard for two. */
  onSilence(): void;
}

/** Keeps a connection audible and notices a silent peer, with one timer. */
export class Heartbeat {
  readonly #options: HeartbeatOptions;
  #heardAt: number;
  #sentAt: number;
  #cancel: Cancel | undefined;

  constructor(options: HeartbeatOptions) {
    this.#options = options;
    this.#heardAt = options.clock.elapsed();
    this.#sentAt = this.#heardAt;
    this.#wait();
  }

  heard(): void {
    this.#heardAt = this.#options.clock.elapsed();
  }

  sent(): void {
    this.#sentAt = this.#options.clock.elapsed();
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #wait(): void {
    const { clock, intervalMs } = this.#options;
    const due = Math.min(this.#sentAt + intervalMs, this.#heardAt + 2 * intervalMs);
    // If this process was stalled, what the peer sent meanwhile is read before the peer is blamed.
    this.#cancel = clock.after(Math.max(1, due - clock.elapsed()), () => {
      this.#cancel = clock.after(0, () => this.#check());
    });
  }

  #check(): void {
    const { clock, intervalMs, onQuiet, onSilence } = this.#options;
    if (clock.elapsed() >= this.#heardAt + 2 * intervalMs) {
      onSilence();
      return;
    }
    if (clock.elapsed() >= this.#sentAt + intervalMs) {
      this.sent();
      onQuiet();
    }
    if (this.#cancel) this.#wait();
  }
}

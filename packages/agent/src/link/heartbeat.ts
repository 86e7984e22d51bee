import type { Cancel, Clock } from '@trueup/shared/clock';

export interface HeartbeatOptions {
  clock: Clock;
  intervalMs: number;
  /** Nothing was sent for one interval. */
  onIdle(): void;
  /** Nothing was received for two intervals. */
  onPeerSilent(): void;
}

/** Tells when to send a heartbeat and when the peer has gone silent, with one timer. */
export class Heartbeat {
  #heardAt: number;
  #sentAt: number;
  #cancel: Cancel | undefined;

  constructor(private readonly options: HeartbeatOptions) {
    this.#heardAt = options.clock.elapsed();
    this.#sentAt = this.#heardAt;
    this.#wait();
  }

  heard(): void {
    this.#heardAt = this.options.clock.elapsed();
  }

  sent(): void {
    this.#sentAt = this.options.clock.elapsed();
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #wait(): void {
    const { clock, intervalMs } = this.options;
    const due = Math.min(this.#sentAt + intervalMs, this.#heardAt + 2 * intervalMs);
    // The second timer lets waiting input be read first. Otherwise a stall of this process would look like a silent peer.
    this.#cancel = clock.after(Math.max(1, due - clock.elapsed()), () => {
      this.#cancel = clock.after(0, () => this.#check());
    });
  }

  #check(): void {
    const { clock, intervalMs, onIdle, onPeerSilent } = this.options;
    if (clock.elapsed() >= this.#heardAt + 2 * intervalMs) {
      onPeerSilent();
      return;
    }
    if (clock.elapsed() >= this.#sentAt + intervalMs) {
      this.sent();
      onIdle();
    }
    if (this.#cancel) this.#wait();
  }
}

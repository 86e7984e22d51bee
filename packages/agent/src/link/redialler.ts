import type { Cancel, Clock } from '@trueup/shared/clock';
import type { Ending } from './connection.ts';
import { reconnectDelay } from './reconnect-delay.ts';

export interface RediallerOptions {
  clock: Clock;
  /** Never empty. */
  urls(): string[];
  dial(url: string): void;
}

/** A connection that ends sooner doesn't end the outage, so a server that welcomes and hangs up is backed off too. */
const lastingMs = 10_000;
/** Many changes in a row that each want a new connection share one. */
const spacingMs = 250;

/** Decides when to dial, and which address. */
export class Redialler {
  readonly #options: RediallerOptions;
  #url: string | undefined;
  #outage: { since: number; failures: number } | undefined;
  #connectedAt: number | undefined;
  #notBefore = 0;
  #cancel: Cancel | undefined;

  constructor(options: RediallerOptions) {
    this.#options = options;
  }

  /** As soon as the server allows. */
  now(): void {
    this.#outage = undefined;
    this.#dialIn(this.#notBefore - this.#options.clock.elapsed());
  }

  /** After a connection has ended: the same address again. */
  later({ code, retryAfterMs }: Omit<Ending, 'message'>): void {
    const { clock, urls } = this.#options;
    const now = clock.elapsed();
    if (this.#connectedAt !== undefined && now - this.#connectedAt >= lastingMs) this.#outage = undefined;
    this.#connectedAt = undefined;
    this.#outage ??= { since: now, failures: 0 };
    const outage = { failures: this.#outage.failures++, lastedMs: now - this.#outage.since, addresses: urls().length };
    const delayMs = reconnectDelay({ ...outage, code, retryAfterMs }, clock.random());
    this.#notBefore = retryAfterMs ? now + delayMs : 0;
    this.#dialIn(delayMs);
  }

  /** After a try that failed: the next address. */
  elsewhere(ending: Ending): void {
    const urls = this.#options.urls();
    this.#url = urls[(urls.indexOf(this.#url ?? '') + 1) % urls.length];
    this.later(ending);
  }

  connected(): void {
    this.cancel();
    this.#connectedAt = this.#options.clock.elapsed();
  }

  cancel(): void {
    this.#cancel?.();
  }

  #dialIn(ms: number): void {
    const { clock, dial } = this.#options;
    this.cancel();
    this.#cancel = clock.after(ms, () => {
      const urls = this.#options.urls();
      // A fleet starts at random addresses, and so spreads over the servers.
      const url = urls.find((one) => one === this.#url) ?? urls[Math.floor(clock.random() * urls.length)];
      this.#url = url;
      this.#notBefore = clock.elapsed() + spacingMs;
      if (url !== undefined) dial(url);
    });
  }
}

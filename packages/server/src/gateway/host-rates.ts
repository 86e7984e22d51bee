import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import type { Cost } from '../checkpoints/checkpoints.ts';
import { perMinute, RateLimiter } from '../common/rate-limiter.ts';
import { type Refused, refusal } from '../sessions/connections.ts';

/** What a row takes in the store besides its text. */
const overheadBytes = 200;

function refusalAfter(waitMs: number, message: string): Refused | undefined {
  return waitMs > 0 ? refusal('rate-limited', message, Math.max(waitMs, 1000)) : undefined;
}

/** What each host may ask of this server. It is kept by name, so a new connection doesn't renew it. */
export class HostRates {
  readonly #messages: RateLimiter;
  readonly #traffic: RateLimiter;
  readonly #rows: RateLimiter;
  readonly #storage: RateLimiter;
  /** The sizes of stored reports. */
  readonly #reportChars = new LRUCache<string, number>({ maxSize: limits.rateLimitedPeers, sizeCalculation: () => 1 });

  constructor(clock: Clock) {
    this.#messages = new RateLimiter(clock, perMinute(limits.hostMessagesPerMinute));
    this.#traffic = new RateLimiter(clock, perMinute(limits.hostBytesPerMinute));
    this.#rows = new RateLimiter(clock, perMinute(limits.hostRowsPerMinute));
    this.#storage = new RateLimiter(clock, { amount: limits.hostStoredBytesPerDay, periodMs: 86_400_000 });
  }

  /** Answering even a tiny message means reading the host's whole record, so that counts too. */
  received(host: string, bytes: number): Refused | undefined {
    const waitMs = this.#messages.spend(host);
    return (
      refusalAfter(waitMs, `A host may send ${limits.hostMessagesPerMinute} messages a minute.`) ??
      this.transferred(host, bytes + (this.#reportChars.get(host) ?? 0))
    );
  }

  transferred(host: string, bytes: number): Refused | undefined {
    const waitMs = this.#traffic.spend(host, bytes);
    return refusalAfter(waitMs, `A host may make the server handle ${limits.hostBytesPerMinute} bytes a minute.`);
  }

  toBeStored(host: string, bytes: number): Refused | undefined {
    return (
      refusalAfter(this.#rows.spend(host), `A host may cause ${limits.hostRowsPerMinute} writes a minute.`) ??
      refusalAfter(
        this.#storage.spend(host, bytes + overheadBytes),
        `A host may report ${limits.hostStoredBytesPerDay} bytes a day.`,
      )
    );
  }

  stored(host: string, { reportChars, rows }: Cost): void {
    this.#reportChars.set(host, reportChars);
    this.#rows.charge(host, rows);
    this.#storage.charge(host, rows * overheadBytes);
  }
}

import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';

/** So much may be spent at once, and it comes back at an even pace over the period. */
export interface Rate {
  amount: number;
  periodMs: number;
}

export const perMinute = (amount: number): Rate => ({ amount, periodMs: 60_000 });

/** A token bucket for each key. It keeps only the time at which the bucket will be full again. */
export class RateLimiter {
  // Bounded by size, since `max` would allocate every place at the start.
  readonly #fullAt = new LRUCache<string, number>({ maxSize: limits.rateLimitedPeers, sizeCalculation: () => 1 });

  constructor(
    private readonly clock: Pick<Clock, 'elapsed'>,
    private readonly rate: Rate,
  ) {}

  /** The milliseconds until this much is there; 0 if it is there now. */
  waitFor(key: string, amount = 1): number {
    return Math.max(0, Math.ceil(this.#debtAfter(key, amount) - this.rate.periodMs));
  }

  /** Spends it if it is there. The result is that of `waitFor`. */
  spend(key: string, amount = 1): number {
    const waitMs = this.waitFor(key, amount);
    if (waitMs === 0) this.charge(key, amount);
    return waitMs;
  }

  /** For a cost that is known only afterwards. It can leave less than nothing. */
  charge(key: string, amount: number): void {
    this.#fullAt.set(key, this.clock.elapsed() + this.#debtAfter(key, amount));
  }

  #debtAfter(key: string, amount: number): number {
    const debtMs = Math.max(0, (this.#fullAt.get(key) ?? 0) - this.clock.elapsed());
    return debtMs + (amount * this.rate.periodMs) / this.rate.amount;
  }
}

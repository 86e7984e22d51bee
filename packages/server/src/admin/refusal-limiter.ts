import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { perMinute, RateLimiter } from '../common/rate-limiter.ts';

/**
 * Counts requests that were refused for their token or their role. Only refused requests are ever asked about, so a valid token is
 * served however many bad ones share its address.
 */
export class RefusalLimiter {
  readonly #byParty: RateLimiter;
  readonly #failedLogins: RateLimiter;

  constructor(clock: Clock) {
    this.#byParty = new RateLimiter(clock, perMinute(limits.refusalsPerMinute));
    this.#failedLogins = new RateLimiter(clock, perMinute(limits.failedLoginsPerMinute));
  }

  /** The milliseconds to wait; 0 within the limit. */
  failedLogin(network: string): number {
    return this.#byParty.spend(`from ${network}`) || this.#failedLogins.spend('');
  }

  ofToken(id: string): number {
    return this.#byParty.spend(`token ${id}`);
  }
}

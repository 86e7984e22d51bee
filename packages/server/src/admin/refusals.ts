import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { Allowance, perMinute } from '../common/allowance.ts';

/**
 * Counts requests that were refused at the door. Only refused requests are ever asked about, so a valid token is
 * served however many bad ones share its address.
 */
export class Refusals {
  readonly #byParty: Allowance;
  readonly #ofStrangers: Allowance;

  constructor(clock: Clock) {
    this.#byParty = new Allowance(clock, perMinute(limits.refusalsPerMinute));
    this.#ofStrangers = new Allowance(clock, perMinute(limits.failedLoginsPerMinute));
  }

  /** The milliseconds to wait; 0 within the limit. */
  failedLogin(network: string): number {
    return this.#byParty.spend(`from ${network}`) || this.#ofStrangers.spend('');
  }

  ofToken(id: string): number {
    return this.#byParty.spend(`token ${id}`);
  }
}

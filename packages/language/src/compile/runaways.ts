import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';

/** A policy on a host, or with no host an output, that ran out of time or memory. */
export interface Runaway {
  site: string;
  name: string;
  host: string;
  message: string;
  at: number;
}

/** `fate` completes "It …", as "took more than 5s" does. */
export function describeRunaway(subject: string, fate: string): string {
  return `Rendering ${subject} ${fate}. Look for a large loop, or a regular expression that backtracks.`;
}

/**
 * Keeps what ran away from being paid for again. A few hosts' odd facts may be the cause, and must not stop the others.
 * So those are still tried, in less time, until so many have failed that the template is to blame.
 */
export class Runaways {
  private all: Runaway[] = [];

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  add(runaway: Omit<Runaway, 'at'> & { at?: number }): void {
    this.all.push({ at: this.clock.now(), ...runaway });
  }

  forget(site: string): void {
    this.all = this.all.filter((each) => each.site !== site);
  }

  current(): Runaway[] {
    const since = this.clock.now() - limits.runawayRetryMs;
    this.all = this.all.filter(({ at }) => at > since);
    return this.all;
  }

  /** Why it is not to be tried. */
  verdict(site: string, name: string, host: string): string | undefined {
    if (this.all.length === 0) return undefined;
    const earlier = this.of(site, name);
    const own = earlier.find((each) => each.host === host);
    if (own || earlier.length < limits.runawayHosts) return own?.message;
    return `${earlier[0]?.message} That was on ${earlier[0]?.host} and ${earlier.length - 1} more hosts, so it is not tried here.`;
  }

  /** How much of `fullMs` its next try gets. */
  timeFor(site: string, name: string, fullMs: number): number {
    return this.of(site, name).length < limits.runawayHostsAtFullTime ? fullMs : fullMs / 5;
  }

  private of(site: string, name: string): Runaway[] {
    return this.current().filter((each) => each.site === site && each.name === name);
  }
}

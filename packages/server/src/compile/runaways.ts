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

/** Keeps what ran away from being paid for again. One host's odd facts may be the cause, so others get a try first. */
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
    const earlier = this.current().filter((each) => each.site === site && each.name === name);
    const own = earlier.find((each) => each.host === host);
    if (own || earlier.length < limits.runawayHosts) return own?.message;
    return `${earlier[0]?.message} That was on ${earlier.map((each) => each.host).join(' and ')}, so it is not tried here.`;
  }
}

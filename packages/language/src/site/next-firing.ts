import { Cron } from 'croner';
import type { Schedule } from './site.ts';

/**
 * The schedule's first time that is later than `after`, if it has one. A time of day that a change of the clocks skips
 * comes right after the change, and one that they repeat comes once. A schedule with a `*` or a step in its minute or its
 * hour names no time of day, and just keeps its pace.
 */
export function nextFiring({ cron, timezone }: Pick<Schedule, 'cron' | 'timezone'>, after: number): number | undefined {
  // Without a function to call, it starts no timer.
  return new Cron(cron, { timezone, fixedTimeRule: 'no-wildcard' }).nextRun(new Date(after))?.getTime();
}

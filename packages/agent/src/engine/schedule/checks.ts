import type { Lane } from '../plan/step.ts';
import type { Scheduler } from './scheduler.ts';

/**
 * A check judges the machine, whichever policy changed it. So a catalog counts as applied only once the checks have
 * run after the last change in their namespace. `rested` are lanes that may just have finished their work.
 */
export function markChecksDue(scheduler: Scheduler, rested: Lane[]): void {
  const { lanes } = scheduler.plan;
  const busy = new Set(lanes.filter(({ due }) => due.size > 0).map(({ namespace }) => namespace));
  const outdated = lanes.filter((lane) => lane.checksOutdated && !busy.has(lane.namespace));
  for (const lane of outdated) lane.checksOutdated = false;
  const checks = [
    ...outdated.flatMap((lane) => lane.checks),
    ...rested.flatMap((lane) => (lane.due.size === 0 ? [...lane.unjudged] : [])),
  ];
  for (const check of checks) scheduler.mark(check, 'due');
}

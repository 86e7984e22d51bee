// Which steps have to be looked at again because something else has changed.
import type { Lane, Step } from '../plan/step.ts';
import type { StepIndex } from '../plan/step-index.ts';
import type { Scheduler } from './scheduler.ts';

/** The other policies that have the same resources as these steps of one policy. */
export function twinLanesOf(live: StepIndex, steps: Step[]): Lane[] {
  return [
    ...new Set(steps.flatMap((step) => live.twinsOf(step).flatMap(({ lane }) => (lane === step.lane ? [] : lane)))),
  ];
}

/** Marks what has to be looked at again, now that these steps of one batch were changed. */
export function markAffected(scheduler: Scheduler, changed: Step[], onlyDrift: boolean): void {
  const { live, lanes } = scheduler.plan;
  if (!changed[0]) return;
  const { lane, revert } = changed[0];
  for (const check of lane.checks) lane.staleChecks.add(check);
  if (mayRequireReboot(changed[0])) markRebootsDue(scheduler);
  const locks = new Set(revert ? changed.map(({ lock }) => lock) : []);
  const affected = [
    ...changed.flatMap((step) => live.twinsOf(step)).filter((twin) => revert || twin.trouble),
    ...[...locks].flatMap((lock) => live.withLock(lock)),
    ...twinLanesOf(live, changed).flatMap((other) => other.checks),
  ];
  for (const step of affected) scheduler.mark(step, 'due');
  for (const other of onlyDrift ? [] : lanes) {
    other.checksOutdated ||= other !== lane && other.namespace === lane.namespace && other.checks.length > 0;
  }
}

/** Whether a change of this step may make the system require a reboot. */
export const mayRequireReboot = (step: Step): boolean =>
  step.provider?.replacesCode === true || (step.isCommand && !step.reboot) || step.custom !== undefined;

/** Not every system leaves a file when it requires a reboot, and a rollout must not pass a host that has yet to ask. */
function markRebootsDue(scheduler: Scheduler): void {
  for (const step of scheduler.plan.requirableReboots) scheduler.mark(step, 'due');
}

export function markPurges(scheduler: Scheduler): void {
  for (const step of scheduler.plan.live.steps) if (step.dependsOnNeighbours) scheduler.mark(step, 'due');
}

/**
 * A check tests the machine, whichever policy changed it. So a catalog counts as applied only once the checks have
 * run after the last change in their namespace. `finished` are lanes that may just have finished their work.
 */
export function markChecksDue(scheduler: Scheduler, finished: Lane[]): void {
  const { lanes } = scheduler.plan;
  const busy = new Set(lanes.filter(({ due }) => due.size > 0).map(({ namespace }) => namespace));
  const outdated = lanes.filter((lane) => lane.checksOutdated && !busy.has(lane.namespace));
  for (const lane of outdated) lane.checksOutdated = false;
  const checks = [
    ...outdated.flatMap((lane) => lane.checks),
    ...finished.flatMap((lane) => (lane.due.size === 0 ? [...lane.staleChecks] : [])),
  ];
  for (const check of checks) scheduler.mark(check, 'due');
}

// What to do with a step, as a value. `decide` touches nothing. A run acts on its answer (`runner.ts`), and a preview
// only writes the answer down (`forecast.ts`), so the two follow the same rules.
import { limits } from '@trueup/shared/limits';
import type { Hold } from '@trueup/shared/protocol/catalog';
import type { Operation } from '@trueup/shared/protocol/report';
import { type Difference, Failure, type Notified } from '../../providers/provider.ts';
import type { Obstacle, Step, Trouble } from '../plan/step.ts';
import type { Backoff } from '../schedule/retries.ts';
import { shorten } from '../state/shorten.ts';
import { differenceOf } from './provider-calls.ts';

/** All that a decision depends on, beside the step itself. */
export interface Situation {
  notified: Notified;
  /** Of a run-once command that has been started before. */
  ran?: 'succeeded' | 'unknown';
  /** It is a revert whose resource may be wanted again. */
  deferred?: boolean;
  /** It has left the catalog, and a deferred revert is still to notify it. */
  awaitsRevert?: boolean;
  hold?: Hold;
  /** Something that it depends on, and that failed or waits. */
  obstacle?: Obstacle;
  /** For a check: a reboot that has to come first. */
  awaitedReboot?: Obstacle;
  backoff?: Pick<Backoff, 'wait' | 'lastFailure' | 'isFlapping'>;
  /** What the provider saw, once the step has been observed. */
  look?: { observed: unknown };
}

export type Decision =
  /** Observe it, and ask again with the `look`. */
  | { kind: 'observe' }
  /** Its status stays as it is. */
  | { kind: 'ignore' }
  /** It is done, and that needs no look at the machine. */
  | { kind: 'done' }
  /** It was observed to be as declared. */
  | { kind: 'unchanged' }
  /** It can't go on until something else changes. The trouble lacks the difference, which is yet to be redacted. */
  | { kind: 'wait'; trouble: Trouble; difference?: Difference }
  /** It keeps drifting, so its repair waits for a timer. */
  | { kind: 'flapping'; trouble: Trouble; difference: Difference }
  /** No try can help. The message is the agent's own, and shows no secret. */
  | { kind: 'invalid'; message: string }
  | { kind: 'fail'; failure: Failure }
  /** It is a revert that can't be done, as of a folder that has gained files of its own. */
  | { kind: 'give-up'; failure: Failure }
  | { kind: 'change'; difference: Difference; cause: Operation['cause'] };

const deferredRevert = 'Its revert is put off, since a policy that has to wait may declare it.';
const awaitingRevert = 'It has left, and waits to be notified by a revert that is put off.';
const interrupted =
  'It was interrupted, so it may or may not have run. To run it again, use "trueup hosts retry" or "trueup local --retry".';
const flapping = 'Something keeps changing it back, so it is repaired less and less often.';

const obstacleWords: Partial<Record<Obstacle['status'], string>> = {
  pending: 'is pending',
  unknown: 'was interrupted',
  drifted: 'is on hold',
};

const fit = (message: string): string => shorten(message, limits.messageChars);

const wait = (trouble: Trouble, difference?: Difference): Decision => ({ kind: 'wait', trouble, difference });

function skipped(obstacle: Obstacle): Trouble {
  const message = fit(`It depends on ${obstacle.id}, which ${obstacleWords[obstacle.status] ?? 'failed'}.`);
  return { status: 'skipped', message, obstacle };
}

/** A trouble that also stops the steps that depend on this one. */
function blocking(step: Step, status: Trouble['status'], message: string): Trouble {
  return { status, message: fit(message), obstacle: { id: step.id, status } };
}

/** A hold that keeps out a new version or a reboot stops what depends on it. A hold that only protects a hand edit doesn't. */
function onHold(step: Step, hold: Hold): Trouble {
  const message = `On hold by ${hold.by}: ${hold.reason}`;
  return step.hasConverged && !step.reboot
    ? { status: 'drifted', message: fit(message) }
    : blocking(step, 'drifted', message);
}

function beforeLook(step: Step, situation: Situation): Decision {
  const { notified, ran, deferred, awaitsRevert, hold, obstacle, awaitedReboot } = situation;
  const { revert } = step;
  const defect = step.defect ?? (step.cycle && `It is part of a dependency cycle: ${step.cycle}.`);
  if (revert?.done) return { kind: 'ignore' };
  if (revert && hold) return wait(onHold(step, hold));
  if (deferred) return wait({ status: 'pending', message: deferredRevert });
  if (defect) return { kind: 'invalid', message: fit(defect) };
  if (!step.rendered) return wait(blocking(step, 'pending', step.resource.pending ?? 'It is withheld.'));
  if (awaitedReboot) return wait(skipped(awaitedReboot));
  if (ran && !notified && !revert) {
    return ran === 'succeeded' ? { kind: 'done' } : wait(blocking(step, 'unknown', interrupted));
  }
  // A converged step is still observed behind an obstacle: it is skipped only if it turns out to differ.
  if (obstacle && step.enforce && !hold && (!step.hasConverged || notified)) return wait(skipped(obstacle));
  if (revert?.record.onlyIfNotified && !notified) {
    return awaitsRevert ? wait({ status: 'pending', message: awaitingRevert }) : { kind: 'done' };
  }
  return { kind: 'observe' };
}

function causeOf(
  step: Step,
  { notified, ran }: Situation,
  observed: unknown,
  { action }: Difference,
): Operation['cause'] {
  if (step.revert) return 'revert';
  const isFirstRun = step.once !== undefined && ran === undefined;
  // A notified step that would have changed anyway counts as that change.
  if (notified && !isFirstRun && (action === 'run' || !differenceOf(step, observed, false))) return 'notification';
  return step.hasConverged ? 'drift' : 'catalog';
}

function afterLook(step: Step, situation: Situation, observed: unknown): Decision {
  const { notified, hold, obstacle, backoff } = situation;
  const difference = differenceOf(step, observed, notified);
  if (!difference) return { kind: 'unchanged' };
  if (difference instanceof Failure) {
    return { kind: step.revert && !(observed instanceof Failure) ? 'give-up' : 'fail', failure: difference };
  }
  if (!step.enforce) return wait({ status: 'drifted' }, difference);
  if (hold) return wait(onHold(step, hold), difference);
  if (obstacle) return wait(skipped(obstacle), difference);
  // After a failure, only another difference is worth a try before the timer ends.
  if (backoff?.wait && (step.trouble?.status === 'flapping' || backoff.lastFailure?.diff === difference.diff)) {
    return { kind: 'ignore' };
  }
  const cause = causeOf(step, situation, observed, difference);
  if (cause === 'drift' && backoff?.isFlapping) {
    return { kind: 'flapping', trouble: { status: 'flapping', message: flapping }, difference };
  }
  return { kind: 'change', difference, cause };
}

export function decide(step: Step, situation: Situation): Decision {
  return situation.look ? afterLook(step, situation, situation.look.observed) : beforeLook(step, situation);
}

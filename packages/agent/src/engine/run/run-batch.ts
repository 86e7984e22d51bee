import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Hold } from '@trueup/shared/protocol/catalog';
import type { Operation } from '@trueup/shared/protocol/report';
import { type Difference, Failure } from '../../providers/provider.ts';
import type { Parts } from '../parts.ts';
import type { Obstacle, Step, Trouble } from '../plan/step.ts';
import type { Batch } from '../schedule/scheduler.ts';
import { shorten } from '../state/shorten.ts';
import { makeChanges, type Wanted } from './make-changes.ts';
import { paceOf } from './outcomes.ts';
import { differenceOf, observe } from './provider-calls.ts';

const fit = (message: string): string => shorten(message, limits.messageChars);

const mayBeWanted = 'Its revert is put off, since a policy that has to wait may declare it.';
const awaitsRevert = 'It has left, and waits to be notified by a revert that is put off.';

const obstacleWords: Partial<Record<Obstacle['status'], string>> = {
  pending: 'is pending',
  unknown: 'was interrupted',
  drifted: 'is on hold',
};

function skipped(obstacle: Obstacle): Trouble {
  const message = fit(`It depends on ${obstacle.id}, which ${obstacleWords[obstacle.status] ?? 'failed'}.`);
  return { status: 'skipped', message, obstacle };
}

function blocking(step: Step, status: Trouble['status'], message: string): Trouble {
  return { status, message: fit(message), obstacle: { id: step.id, status } };
}

/** A hold that keeps a new version out holds up what depends on it. One that only shields a hand edit doesn't. */
function held(step: Step, hold: Hold): Trouble {
  const message = fit(`On hold by ${hold.by}: ${hold.reason}`);
  return step.hasConverged ? { status: 'drifted', message } : blocking(step, 'drifted', message);
}

/** Gives the verdict that needs no look at the machine, if there is one. */
function settleUnseen(parts: Parts, step: Step, notified: boolean): boolean {
  const { verdicts, scheduler, holds, once, journal } = parts;
  const hold = holds.on(step);
  const obstacle = step.enforce && !hold ? scheduler.obstacleOf(step) : undefined;
  const ran = notified ? undefined : once.outcomeOf(step);
  const defect = step.defect ?? (step.cycle && `It is part of a dependency cycle: ${step.cycle}.`);
  if (step.revert && !journal.table('reverts').get(step.revert.key)) return true;
  if (step.revert && hold) verdicts.stuck(step, held(step, hold));
  else if (scheduler.plan.declared.putsOff(step)) verdicts.stuck(step, { status: 'pending', message: mayBeWanted });
  else if (defect) verdicts.failed(step, { message: fit(defect) });
  else if (!step.rendered) verdicts.stuck(step, blocking(step, 'pending', step.resource.pending ?? 'It is withheld.'));
  else if (ran === 'succeeded' && !step.revert) verdicts.converged(step);
  else if (ran === 'unknown' && !step.revert) {
    const message =
      'It was interrupted, so it may or may not have run. To run it again, use "trueup hosts retry" or "trueup local --retry".';
    verdicts.stuck(step, blocking(step, 'unknown', message));
  } else if (obstacle && (!step.hasConverged || notified)) verdicts.stuck(step, skipped(obstacle));
  else if (!step.revert?.record.onlyIfNotified || notified) return false;
  else if (scheduler.plan.awaitsRevert(step)) verdicts.stuck(step, { status: 'pending', message: awaitsRevert });
  else verdicts.converged(step);
  return true;
}

function causeOf(parts: Parts, { step, receipt, observed, difference }: Omit<Wanted, 'cause'>): Operation['cause'] {
  if (step.revert) return 'revert';
  const isFirstRun = step.once !== undefined && parts.once.outcomeOf(step) === undefined;
  if (receipt !== undefined && !isFirstRun) {
    const differsAnyway = step.ask((provider, resource) => differenceOf(provider, resource, observed, false));
    if (difference.action === 'run' || !differsAnyway) return 'notification';
  }
  return step.hasConverged ? 'drift' : 'catalog';
}

/** Whether a difference is to be mended now. If not, it gives the step its verdict. */
function mayChange(parts: Parts, step: Step, { action, diff }: Difference, cause: Operation['cause']): boolean {
  const { verdicts, scheduler, holds, secrecy, clock } = parts;
  const shown = (): Pick<Trouble, 'action' | 'diff'> => ({ action, diff: secrecy.diff(step, diff) || undefined });
  const hold = holds.on(step);
  const obstacle = scheduler.obstacleOf(step);
  if (!step.enforce) verdicts.stuck(step, { status: 'drifted', ...shown() });
  else if (hold) verdicts.stuck(step, { ...held(step, hold), ...shown() });
  else if (obstacle) verdicts.stuck(step, { ...skipped(obstacle), ...shown() });
  else if (step.pace?.rest && (step.trouble?.status === 'flapping' || step.pace.lastFailure?.diff === diff))
    return false;
  else if (cause === 'drift' && !step.pace?.failures && !paceOf(step).admitsRepair(clock.elapsed())) {
    const message = 'Something keeps changing it back, so it is repaired less and less often.';
    verdicts.flapping(step, { status: 'flapping', message, ...shown() });
  } else return true;
  return false;
}

async function observeAndChange(parts: Parts, batch: Batch): Promise<void> {
  const { notifications, verdicts, intents, secrecy, scheduler, machine } = parts;
  const open = batch.steps
    .map((step) => ({ step, receipt: notifications.owedTo(step) }))
    .filter(({ step, receipt }) => !settleUnseen(parts, step, receipt !== undefined));
  const provider = open[0]?.step.provider;
  if (!provider) return;
  const context = machine.context(
    () => scheduler.plan.declared,
    batch.abort.signal,
    (path) => parts.holds.shields(path),
  );
  const resources = open.map(({ step }) => step.resource);
  const observations = await observe(
    provider,
    resources,
    context,
    open.map(({ receipt }) => receipt !== undefined),
  );
  if (batch.abort.signal.aborted) return;
  const wanted: Wanted[] = [];
  for (const [at, { step, receipt }] of open.entries()) {
    if (step.retired) continue;
    const observed = observations[at];
    if (step.reveal(observed)) {
      secrecy.mark(step);
      parts.hooks.onFound?.(step);
    }
    const difference = differenceOf(provider, step.resource, observed, notifications.kindOf(step, receipt));
    if (difference instanceof Failure) {
      const message = secrecy.failure(step, difference);
      // It was seen, and applying can't help: as with a folder that has gained files of its own.
      if (step.revert && !(observed instanceof Failure)) verdicts.kept(step, message);
      else verdicts.failed(step, { message }, difference.retryAfterMs);
    } else if (difference) {
      const cause = causeOf(parts, { step, receipt, observed, difference });
      if (mayChange(parts, step, difference, cause)) wanted.push({ step, receipt, observed, difference, cause });
    } else {
      if (step.enforce) notifications.delivered(step, receipt);
      intents.foundDone(step);
      verdicts.converged(step);
    }
  }
  if (wanted.length === 0) return;
  batch.changing = true;
  await makeChanges(parts, provider, wanted, context);
}

/** Observes a batch, changes what differs, and gives each step its verdict. It never rejects. */
export async function runBatch(parts: Parts, batch: Batch): Promise<void> {
  for (const step of batch.steps) step.lane.unjudged.delete(step);
  try {
    await observeAndChange(parts, batch);
  } catch (error) {
    for (const step of batch.steps) {
      parts.verdicts.failed(step, {
        message: parts.secrecy.failure(step, new Failure(`The agent failed: ${messageOf(error)}`)),
      });
    }
  }
}

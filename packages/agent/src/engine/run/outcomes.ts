import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { Operation } from '@trueup/shared/protocol/report';
import { type Applied, type Difference, Failure } from '../../providers/provider.ts';
import { invocationOf, invokes } from '../plan/invocations.ts';
import type { Step, Trouble } from '../plan/step.ts';
import type { Retries } from '../schedule/retries.ts';
import type { Scheduler } from '../schedule/scheduler.ts';
import type { AbandonedOutputs } from '../state/abandoned-outputs.ts';
import type { Attempt, Intents } from '../state/intents.ts';
import { type Notifications, notifiersIn } from '../state/notifications.ts';
import type { Redaction } from '../state/redaction.ts';
import type { Reverts } from '../state/reverts.ts';
import type { Decision } from './decide.ts';

/** Tries after which a revert is given up, and reported as `kept`. */
const revertTries = 6;

const fieldsOf = ({ lane, id }: Step): { policy: string; resource: string } => ({ policy: lane.key, resource: id });

/** Records how a try at a step ended: in the step's status, its backoff, the journal and the log. */
export class Outcomes {
  constructor(
    private readonly scheduler: Pick<Scheduler, 'plan' | 'mark'>,
    private readonly retries: Retries,
    private readonly intents: Intents,
    private readonly notifications: Notifications,
    private readonly reverts: Reverts,
    private readonly outputs: AbandonedOutputs,
    private readonly redaction: Redaction,
    private readonly log: Log,
  ) {}

  /** Observing and changing are the caller's to do. `receipt` is for the notifications that the step was observed with. */
  record(step: Step, decision: Decision, receipt?: number): void {
    switch (decision.kind) {
      case 'unchanged':
        if (step.enforce) this.notifications.delivered(step, receipt);
        this.intents.foundDone(step);
        this.#rememberEarlierOutput(step);
        this.converged(step);
        break;
      case 'done':
        this.intents.foundDone(step);
        this.#rememberEarlierOutput(step);
        this.converged(step);
        break;
      case 'wait':
        this.retries.endWait(step);
        step.trouble = this.#withDifference(step, decision);
        break;
      case 'flapping':
        this.retries.of(step).countFlap();
        this.retries.later(step);
        step.trouble = this.#withDifference(step, decision);
        break;
      case 'invalid':
        this.failed(step, { message: decision.message });
        break;
      case 'fail':
        this.failed(step, { message: this.redaction.failure(step, decision.failure) }, decision.failure.retryAfterMs);
        break;
      case 'give-up':
        this.#giveUp(step, this.redaction.failure(step, decision.failure));
        break;
      case 'change':
        if (decision.cause === 'drift') this.retries.of(step).countRepair();
    }
  }

  converged(step: Step): void {
    if (step.retired) return;
    step.markConverged();
    this.retries.find(step)?.converged();
    this.redaction.converged(step, this.scheduler.plan.live);
    this.reverts.finish(this.scheduler.plan, step);
  }

  /** `details` must be redacted already. */
  failed(step: Step, details: Pick<Trouble, 'action' | 'diff'> & { message: string }, retryAfterMs?: number): void {
    if (step.retired) return;
    if (step.trouble?.message !== details.message) this.log.warn(fieldsOf(step), details.message);
    step.trouble = { ...details, status: 'failed', obstacle: { id: step.id, status: 'failed' } };
    const backoff = this.retries.of(step);
    if (backoff.wait) return;
    backoff.failures++;
    if (step.revert && (backoff.failures >= revertTries || step.defect)) this.#giveUp(step, details.message);
    else if (!step.defect && !step.cycle) this.retries.later(step, retryAfterMs);
  }

  changeSucceeded(step: Step, { intent, hidden }: Attempt, applied: Applied, receipt?: number): void {
    this.outputs.take(step);
    this.intents.end(step);
    this.intents.report(intent.operation, this.#success(step, applied, hidden));
    this.notifications.delivered(step, receipt);
    const { action, cause } = intent.operation;
    this.log.info({ policy: step.lane.key, resource: step.id, action, cause }, 'changed');
  }

  /** `remaining` is how the step differs now. A failure that repeats word for word is one operation. */
  changeFailed(step: Step, { intent, hidden }: Attempt, failure: Failure, remaining: Difference): void {
    const { operation, work } = intent;
    const message = this.redaction.failure(step, failure, hidden);
    const backoff = this.retries.of(step);
    const failedIntent = { operation: { ...operation, diff: undefined }, work, failed: true };
    this.intents.end(step, step.retired ? undefined : failedIntent);
    if (backoff.lastFailure?.message !== message) this.intents.report(operation, { outcome: 'failed', message });
    backoff.lastFailure = { diff: remaining.diff, message };
    backoff.wait = undefined;
    this.failed(step, { message, action: operation.action, diff: operation.diff }, failure.retryAfterMs);
  }

  /** The store gets the command's output only if the catalog has that command now. */
  abandonedEnded(step: Step, attempt: Attempt, result: Applied | Failure): void {
    this.log.info(fieldsOf(step), 'An abandoned command has ended.');
    if (result instanceof Failure) {
      const message = this.redaction.failure(step, result, attempt.hidden);
      this.intents.endAbandoned(attempt, { outcome: 'failed', message });
      return;
    }
    const outcome = this.#success(step, result, attempt.hidden);
    const invocation = invocationOf(step);
    const present = this.scheduler.plan.live.inNamespace(step.lane.namespace, step.id);
    if (outcome.remember && !present.some((each) => invocation && invokes(each, invocation))) {
      this.outputs.keep(step, outcome.remember);
      outcome.message = `Its change was undone, so its output is not remembered as "${outcome.remember.key}".`;
      outcome.remember = undefined;
    }
    this.intents.endAbandoned(attempt, outcome);
  }

  /** These changes may have touched the machine, so their targets run, without waiting for any backoff. */
  notify(attempts: Attempt[]): void {
    const notifiers = notifiersIn(attempts.map(({ intent }) => intent));
    for (const target of this.notifications.raise(this.scheduler.plan, notifiers)) {
      this.retries.endWait(target);
      this.scheduler.mark(target, 'due');
    }
  }

  #success(
    step: Step,
    { message, remember }: Applied,
    hidden: boolean,
  ): Pick<Operation, 'outcome' | 'message' | 'remember'> {
    const fits = remember && remember.value.length <= limits.storeValueChars;
    const note = remember && !fits ? `Its output is too long to remember as "${remember.key}".` : undefined;
    if (note) this.log.warn(fieldsOf(step), note);
    return {
      outcome: 'succeeded',
      message: note ?? (hidden ? undefined : this.redaction.output(step, message)),
      remember: fits ? { ...remember, sensitive: step.resource.sensitive } : undefined,
    };
  }

  #rememberEarlierOutput(step: Step): void {
    const output = this.outputs.take(step);
    if (output) this.intents.reportOutput(step, output);
  }

  #giveUp(step: Step, message: string): void {
    this.log.warn(fieldsOf(step), `It is not reverted. ${message}`);
    this.intents.end(step);
    this.intents.reportKept(step, message);
    this.converged(step);
  }

  #withDifference(step: Step, { trouble, difference }: { trouble: Trouble; difference?: Difference }): Trouble {
    if (!difference) return trouble;
    return { ...trouble, action: difference.action, diff: this.redaction.diff(step, difference.diff) || undefined };
  }
}

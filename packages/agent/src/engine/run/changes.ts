import { messageOf } from '@trueup/shared/errors';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal } from '../../journal/journal.ts';
import type { Inverse, Replaced } from '../../journal/records.ts';
import { type Applied, type Difference, Failure, type ProviderContext } from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';
import { markAffected, twinLanesOf } from '../schedule/rechecks.ts';
import type { Batch, Scheduler } from '../schedule/scheduler.ts';
import type { Holds } from '../state/holds.ts';
import type { Attempt, Intents } from '../state/intents.ts';
import type { Inverses } from '../state/inverses.ts';
import type { Notifications } from '../state/notifications.ts';
import type { Trials } from '../state/trials.ts';
import type { Abandonment } from './abandonment.ts';
import type { Outcomes } from './outcomes.ts';
import { callProvider, compare } from './provider-calls.ts';

export interface Wanted {
  step: Step;
  /** For the notifications that this change delivers. */
  receipt: number | undefined;
  observed: unknown;
  difference: Difference;
  cause: Operation['cause'];
}

interface Change extends Wanted {
  attempt: Attempt;
  /** What the journal had before, for when nothing gets changed after all. */
  replaced: Replaced | undefined;
}

/** What a second look showed: no difference, a difference, a failure to look, or `unseen` if there was no look. */
type Afterwards = Difference | Failure | undefined | 'unseen';

const isDifference = (now: Afterwards): now is Difference => typeof now === 'object' && !(now instanceof Failure);

/** Looking again can't confirm a command, and what a shutdown cuts short proves nothing. */
async function lookAgain(steps: Step[], context: ProviderContext): Promise<Map<Step, Afterwards>> {
  const seen = await compare(context.signal.aborted || steps[0]?.isCommand ? [] : steps, context);
  return context.signal.aborted ? new Map() : seen;
}

/** Changes the machine, in an order that a crash may interrupt anywhere. */
export class Changes {
  /** How many batches have made a deliberate change. */
  #successes = 0;
  /** Steps whose last change failed, with that count at the time. */
  readonly #failedAt = new WeakMap<Step, number>();

  constructor(
    private readonly journal: Pick<Journal, 'flush' | 'tryFlush'>,
    private readonly scheduler: Scheduler,
    private readonly holds: Holds,
    private readonly intents: Intents,
    private readonly inverses: Inverses,
    private readonly notifications: Notifications,
    private readonly trials: Trials,
    private readonly abandonment: Abandonment,
    private readonly outcomes: Outcomes,
    private readonly onWatchesHidden: () => void,
  ) {}

  /** Journals the intents of one batch, applies them, observes again, and journals the outcomes. */
  async make(batch: Batch, wanted: Wanted[], context: ProviderContext): Promise<void> {
    const changes = await this.#prepare(wanted, context);
    const steps = changes.map(({ step }) => step);
    const work = changes.map(({ step, observed, difference, receipt, attempt }) => ({
      resource: step.resource,
      observed,
      difference,
      notified: this.notifications.kindOf(step, receipt),
      operation: attempt.intent.work,
    }));
    const command = changes.find(({ step }) => step.isCommand);
    const end = command && this.abandonment.begin(batch, command);
    const yielded = new Set<Step>();
    const byId = new Map(steps.map((step) => [step.id, step]));
    const yieldsToHold = (id: string): boolean => {
      const step = byId.get(id);
      if (!step || !this.holds.on(step)) return false;
      yielded.add(step);
      return true;
    };
    const results = await callProvider(steps, (provider) => provider.apply(work, { ...context, yieldsToHold }));
    if (command && end?.()) return this.#concludeAbandoned(command, results[0] ?? {}, context);
    const afterwards = await lookAgain(steps, context);
    const changed = changes.filter((change, at) => {
      const result = results[at] ?? {};
      if (yielded.has(change.step)) {
        this.#withdraw(change);
        this.scheduler.mark(change.step, 'due');
        return false;
      }
      // What a shutdown cut short is left as a crash would leave it.
      if (result instanceof Failure && context.signal.aborted) return false;
      return this.#conclude(change, result, afterwards.has(change.step) ? afterwards.get(change.step) : 'unseen');
    });
    this.#followUp(changed);
    const tried = changes.filter(({ step }) => !yielded.has(step));
    this.#tellTrials(tried, changed, afterwards);
    if (changes.length > 0) await this.journal.tryFlush();
  }

  /** Makes the intents durable, with one flush. Gives the changes that may now be made. */
  async #prepare(wanted: Wanted[], context: ProviderContext): Promise<Change[]> {
    const { scheduler, intents, outcomes } = this;
    const changes: Change[] = [];
    let failure: string | undefined;
    try {
      // Only a new version replaces something that a revert should bring back.
      const newVersions = wanted.filter(({ cause }) => cause === 'catalog');
      const inverses = await this.inverses.capture(newVersions, context);
      for (const each of wanted.filter(({ step }) => !step.retired)) {
        const inverse = inverses.get(each.step);
        if (inverse instanceof Failure) outcomes.record(each.step, { kind: 'fail', failure: inverse });
        else changes.push(this.#intend(each, inverse));
      }
      await this.journal.flush();
    } catch (error) {
      failure = messageOf(error);
      for (const { step } of wanted) outcomes.failed(step, { message: failure });
    }
    // A hold, a catalog or a shutdown may have come during the flush.
    const ready = changes.filter((change) => {
      const { step } = change;
      const mustWait = this.holds.on(step) !== undefined || scheduler.plan.declared.defers(step);
      if (failure === undefined && !step.retired && !mustWait && !context.signal.aborted) return true;
      this.#withdraw(change);
      if (mustWait) scheduler.mark(step, 'due');
      return false;
    });
    // A catalog that came meanwhile took these for under way, and so left open what an earlier try had begun.
    if (changes.some(({ step }) => step.retired)) intents.keepOnly(scheduler.plan.order);
    return ready;
  }

  #intend(wanted: Wanted, inverse: Inverse | undefined): Change {
    const { step, difference, cause, receipt } = wanted;
    const notified = receipt !== undefined;
    const attempt = this.intents.begin(this.scheduler.plan, step, difference, cause, notified);
    const replaced = this.inverses.save(step, inverse);
    if (cause !== 'drift') {
      if (this.#isMereRetry(step)) this.trials.retrying(step.lane, { notified });
      else this.trials.changing(step.lane, { notified, succeeded: false });
    }
    return { attempt, replaced, ...wanted };
  }

  /** The change is not made after all. */
  #withdraw(change: Change): void {
    this.intents.end(change.step, change.attempt.earlier);
    this.#forgetInverse(change);
  }

  #forgetInverse({ step, replaced, cause }: Change): void {
    if (cause === 'catalog') this.inverses.restore(step, replaced);
  }

  /** Records the outcome, and says whether the machine may have changed. */
  #conclude(change: Change, result: Applied | Failure, now: Afterwards): boolean {
    const { outcomes } = this;
    const { step, attempt, receipt, difference, cause } = change;
    const remaining = isDifference(now) ? now : difference;
    if (result instanceof Failure) {
      // A failed write that left everything as it was notifies no one. One that got halfway must.
      const untouched = isDifference(now) && now.diff === difference.diff;
      if (untouched) this.#forgetInverse(change);
      outcomes.changeFailed(step, attempt, result, remaining);
      return !untouched && now !== 'unseen';
    }
    if (now === 'unseen' || now === undefined) {
      outcomes.changeSucceeded(step, attempt, result, receipt);
      outcomes.converged(step);
    } else if (isDifference(now) && cause === 'drift' && step.path !== undefined) {
      // Whoever broke the file has been quicker than the second look. That is new drift, and flapping bounds it.
      outcomes.changeSucceeded(step, attempt, result, receipt);
      this.scheduler.mark(step);
    } else {
      const failure = isDifference(now) ? new Failure(`It still differs after the change:\n${now.diff}`) : now;
      outcomes.changeFailed(step, attempt, failure, remaining);
    }
    return true;
  }

  /** It is reported and its targets are told, as ever. But its step, its backoff and its trial are no longer its own. */
  async #concludeAbandoned(
    { step, attempt }: Change,
    result: Applied | Failure,
    context: ProviderContext,
  ): Promise<void> {
    if (result instanceof Failure && context.signal.aborted) return;
    this.outcomes.abandonedEnded(step, attempt, result);
    if (!(result instanceof Failure)) this.outcomes.notify([attempt]);
    const checks = this.scheduler.plan.lanes.flatMap((lane) =>
      lane.namespace === step.lane.namespace ? lane.checks : [],
    );
    for (const check of checks) this.scheduler.mark(check);
    await this.journal.tryFlush();
  }

  /** Tells the targets, the scheduler and the watches that these steps were changed. */
  #followUp(changed: Change[]): void {
    const steps = changed.map(({ step }) => step);
    const [first] = steps;
    if (!first) return;
    this.outcomes.notify(changed.map(({ attempt }) => attempt));
    const areRepairs = changed.every(({ cause }) => cause === 'drift');
    markAffected(this.scheduler, steps, areRepairs);
    if (first.provider?.remakesWatches) this.onWatchesHidden();
  }

  /** `confirm_within` wants a new connection after a success, a failure that got further, and a command's first failure. */
  #tellTrials(changes: Change[], changed: Change[], afterwards: Map<Step, Afterwards>): void {
    const deliberate = changes.filter(({ cause }) => cause !== 'drift');
    const [first] = deliberate;
    if (!first) return;
    const successes = new Set(changed.filter(({ step, cause }) => cause !== 'drift' && !step.trouble));
    const mayHaveChanged = (change: Change): boolean => {
      const now = afterwards.get(change.step);
      if (successes.has(change)) return true;
      return isDifference(now) ? now.diff !== change.difference.diff : !this.#isMereRetry(change.step);
    };
    const notified = deliberate.some(({ receipt }) => receipt !== undefined);
    const succeeded = successes.size > 0;
    const isNews = deliberate.some(mayHaveChanged);
    const steps = deliberate.map(({ step }) => step);
    for (const lane of [first.step.lane, ...twinLanesOf(this.scheduler.plan.live, steps)]) {
      if (isNews) this.trials.changing(lane, { notified, succeeded });
      else this.trials.retrying(lane, { notified });
    }
    if (succeeded) this.#successes++;
    for (const change of deliberate) {
      if (successes.has(change)) this.#failedAt.delete(change.step);
      else this.#failedAt.set(change.step, this.#successes);
    }
  }

  /** A command may read what was changed since it failed, and nobody can see what it does with that. */
  #isMereRetry(step: Step): boolean {
    return step.isCommand ? this.#failedAt.get(step) === this.#successes : this.#failedAt.has(step);
  }
}

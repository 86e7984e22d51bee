// A run works on one batch, whose steps share a policy and a provider. The runner observes them in one call, and asks
// `decide.ts` about each. `changes.ts` journals and applies the changes, and `outcomes.ts` records how each step ended.
// A preview (`preview.ts`) walks a candidate's plan with the same decisions, and changes nothing.
import { messageOf } from '@trueup/shared/errors';
import { Failure } from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';
import type { Retries } from '../schedule/retries.ts';
import type { Batch, Scheduler } from '../schedule/scheduler.ts';
import type { Holds } from '../state/holds.ts';
import type { Notifications } from '../state/notifications.ts';
import type { OnceMemory } from '../state/once-memory.ts';
import type { Abandonment } from './abandonment.ts';
import type { Changes, Wanted } from './changes.ts';
import { decide, type Situation } from './decide.ts';
import type { Machine } from './machine.ts';
import type { Outcomes } from './outcomes.ts';
import { observe } from './provider-calls.ts';
import type { Reboots } from './reboots.ts';

export class Runner {
  constructor(
    private readonly machine: Machine,
    private readonly scheduler: Pick<Scheduler, 'plan' | 'obstacleOf' | 'isWaiting' | 'mark'>,
    private readonly retries: Retries,
    private readonly holds: Holds,
    private readonly once: OnceMemory,
    private readonly notifications: Notifications,
    private readonly abandonment: Abandonment,
    private readonly reboots: Reboots,
    private readonly changes: Changes,
    private readonly outcomes: Outcomes,
    private readonly onWatchesFound: (step: Step) => void,
  ) {}

  /** It never rejects. */
  async run(batch: Batch): Promise<void> {
    for (const step of batch.steps) step.lane.staleChecks.delete(step);
    try {
      await this.#observeAndChange(batch);
    } catch (error) {
      const failure = new Failure(`The agent failed: ${messageOf(error)}`);
      for (const step of batch.steps) this.outcomes.record(step, { kind: 'fail', failure });
    }
  }

  async #observeAndChange(batch: Batch): Promise<void> {
    const { scheduler, outcomes } = this;
    const { plan } = scheduler;
    const { signal } = batch.abort;
    const open = batch.steps
      .map((step) => ({ step, receipt: this.notifications.owedTo(plan, step) }))
      .filter(({ step, receipt }) => {
        const decision = this.reboots.follow(step, decide(step, this.#situationOf(step, receipt)));
        outcomes.record(step, decision);
        return decision.kind === 'observe';
      });
    if (open.length === 0) return;
    const isSpared = (path: string): boolean => this.holds.protects(path);
    const context = this.abandonment.watch(
      batch,
      this.machine.context(() => scheduler.plan.declared, signal, isSpared),
    );
    const steps = open.map(({ step }) => step);
    const notified = open.map(({ receipt }) => receipt !== undefined);
    const observations = await observe(steps, context, notified);
    if (signal.aborted) return;
    const wanted: Wanted[] = [];
    for (const [at, { step, receipt }] of open.entries()) {
      if (step.retired) continue;
      const observed = observations[at];
      if (step.findWatches(observed)) this.onWatchesFound(step);
      const decision = this.reboots.follow(step, decide(step, this.#situationOf(step, receipt, { observed })));
      // A new plan knows the step's obstacles only once what it depends on has been tried again.
      if (decision.kind === 'change' && scheduler.plan !== plan && scheduler.isWaiting(step)) {
        scheduler.mark(step, 'due');
        continue;
      }
      if (decision.kind === 'change' && step.isCommand && this.abandonment.postpones(step, receipt)) continue;
      outcomes.record(step, decision, receipt);
      if (decision.kind !== 'change') continue;
      wanted.push({ step, receipt, observed, difference: decision.difference, cause: decision.cause });
    }
    if (wanted.length === 0) return;
    batch.changing = true;
    await this.changes.make(batch, wanted, context);
  }

  #situationOf(step: Step, receipt: number | undefined, look?: Situation['look']): Situation {
    const { plan } = this.scheduler;
    const obstacle = this.scheduler.obstacleOf(step);
    return {
      notified: this.notifications.kindOf(step, receipt),
      ran: this.once.outcomeOf(step),
      deferred: plan.declared.defers(step),
      awaitsRevert: plan.awaitsRevert(step),
      hold: this.holds.on(step),
      obstacle,
      awaitedReboot: this.reboots.awaitedBy(step, obstacle),
      backoff: this.retries.find(step),
      look,
    };
  }
}

// One try at one step of a run. It goes the way of a policy's step (`../run/runner.ts`): observe, decide, journal the
// intent, apply, and observe again. But it keeps no inverse and has no retries, and its outcome is a value.
import { messageOf } from '@trueup/shared/errors';
import { withoutProxyPassword } from '../../host/host-proxy.ts';
import type { CommandResult } from '../../host/process/command.ts';
import type { PidFiles } from '../../host/process/orphans.ts';
import type { StepRecord } from '../../journal/records.ts';
import {
  type Applied,
  type Difference,
  Failure,
  type Notified,
  type ProviderContext,
  type RebootTerms,
  type TaskContext,
} from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';
import type { CommandNote } from '../run/abandonment.ts';
import { type Decision, decide } from '../run/decide.ts';
import type { Machine } from '../run/machine.ts';
import { callProvider, compare, differenceOf, observe } from '../run/provider-calls.ts';
import type { RunningCommands } from '../run/running-commands.ts';
import type { Batch, Scheduler } from '../schedule/scheduler.ts';
import type { Holds } from '../state/holds.ts';
import type { Redaction } from '../state/redaction.ts';
import { afterInterruption } from './interruption.ts';
import { awaitReboot, failedBy, type RebootTools, rebootFor } from './reboot-step.ts';

/** What runs share with policies. */
export interface StepTools extends RebootTools {
  machine: Machine;
  scheduler: Pick<Scheduler, 'plan' | 'lock'>;
  holds: Pick<Holds, 'setFor' | 'namesOf' | 'protects' | 'onWholeHost'>;
  redaction: Redaction;
  commands: RunningCommands;
  pidFiles: PidFiles<CommandNote> | undefined;
  /** While a policy can't be read, nobody knows which paths it manages. */
  catalogs: { readonly incomplete: boolean };
  onWatchesHidden(): void;
}

export interface StepTry {
  step: Step;
  notified: Notified;
  /** The intent of a try that a crash interrupted. */
  interrupted: StepRecord | undefined;
  task: Omit<TaskContext, 'commandEnded' | 'onHold'>;
  /** Journals the step's intent, or takes it back. Resolves when that is durable. */
  journal(intent: StepRecord | undefined): Promise<void>;
}

export interface StepOutcome extends StepRecord {
  /** Of its command. The output is gone if the step is sensitive. */
  command?: CommandResult;
  remember?: Applied['remember'];
}

const unknown = 'The agent stopped while this was under way, so it may or may not have run. It is not started again.';
const hiddenOutput = 'Its output is hidden, because it may show a secret.';

export class StepRunner {
  readonly #batch: Batch;
  #command: CommandResult | undefined;
  #isStopping = false;

  constructor(
    private readonly tools: StepTools,
    private readonly attempt: StepTry,
  ) {
    const startedAt = tools.clock.elapsed();
    this.#batch = { steps: [attempt.step], abort: new AbortController(), changing: false, startedAt };
  }

  /** Undefined if a shutdown cut it short. */
  async run(): Promise<StepOutcome | undefined> {
    const { step, notified, interrupted, task } = this.attempt;
    if (interrupted && step.reboot) return this.#afterReboot(interrupted, step.reboot);
    if (interrupted && afterInterruption(step, notified) === 'unknown') return { status: 'unknown', message: unknown };
    if (task.halt.aborted) return this.#cutShort();
    const decision = this.#decide();
    if (decision.kind !== 'observe') return this.#withoutChange(decision);
    const stopLooking = (): void => this.#stopLooking();
    task.halt.addEventListener('abort', stopLooking);
    const unlock = await this.tools.scheduler.lock(step, this.#batch.abort.signal);
    try {
      return (await this.#observeAndChange()) ?? this.#cutShort();
    } catch (error) {
      return this.#failed(new Failure(messageOf(error)));
    } finally {
      task.halt.removeEventListener('abort', stopLooking);
      unlock();
    }
  }

  /** The agent is stopping. A change that is under way goes on until `abort`. */
  stop(): void {
    this.#isStopping = true;
    this.#stopLooking();
  }

  abort(): void {
    this.#batch.abort.abort();
  }

  #cutShort(): StepOutcome | undefined {
    return this.#isStopping ? undefined : this.#halted();
  }

  #stopLooking(): void {
    if (!this.#batch.changing) this.abort();
  }

  #decide(look?: { observed: unknown }): Decision {
    const { step, notified } = this.attempt;
    return decide(step, { notified, hold: this.tools.holds.setFor(step), look });
  }

  async #observeAndChange(): Promise<StepOutcome | undefined> {
    const { step, notified } = this.attempt;
    const context = this.#context();
    if (context.signal.aborted) return undefined;
    const [observed] = await observe([step], context, [Boolean(notified)]);
    if (context.signal.aborted) return undefined;
    step.findWatches(observed);
    const decision = this.#decide({ observed });
    if (decision.kind !== 'change') return this.#withoutChange(decision, observed);
    if (step.reboot) return this.#reboot(observed, decision.difference, step.reboot);
    return this.#change(observed, decision.difference, context);
  }

  async #reboot(observed: unknown, { diff }: Difference, terms: RebootTerms): Promise<StepOutcome | undefined> {
    const { step, task, journal } = this.attempt;
    const { signal } = this.#batch.abort;
    const failure = await rebootFor(this.tools, {
      ...{ run: task.run, terms, signal },
      isHeld: () => this.tools.holds.setFor(step) !== undefined,
      // The reboot's own flush follows, and fails it if the disk does.
      intend: (boot) => void journal(boot ? { status: 'running', diff, boot } : undefined).catch(() => {}),
    });
    if (failure) return { ...failedBy(failure), diff };
    return signal.aborted ? undefined : this.#withoutChange(this.#decide({ observed }));
  }

  /** The step goes on only under a new boot id, and fails if the system still requires what it was rebooted for. */
  async #afterReboot({ boot, diff }: StepRecord, terms: RebootTerms): Promise<StepOutcome | undefined> {
    const { shutdown } = this.tools;
    const { step, notified, task } = this.attempt;
    const { signal } = this.#batch.abort;
    if (boot === shutdown.boot || shutdown.boot === undefined) {
      if (task.halt.aborted) return this.#cutShort();
      task.halt.addEventListener('abort', () => this.abort(), { signal });
      const failure = await awaitReboot(shutdown, { run: task.run, terms, signal });
      return failure ? { ...failedBy(failure), diff } : this.#cutShort();
    }
    if (!terms.onlyIfRequired) return { status: 'changed', diff };
    const [observed] = await observe([step], this.#context(), [Boolean(notified)]);
    if (signal.aborted) return undefined;
    const now = differenceOf(step, observed, notified);
    if (!now) return { status: 'changed', diff };
    if (now instanceof Failure) return { ...this.#failed(now), diff };
    return { status: 'failed', message: 'The system still requires a reboot after one.', diff: now.diff };
  }

  async #change(observed: unknown, difference: Difference, context: ProviderContext): Promise<StepOutcome | undefined> {
    const { clock, redaction, holds } = this.tools;
    const { step, notified, interrupted, task, journal } = this.attempt;
    // A secret stays in its file after the run, where a policy's diff would show it.
    if (!step.isCommand) redaction.mark(step);
    const isHidden = this.#isHidden();
    const diff = isHidden ? undefined : (interrupted?.diff ?? difference.diff);
    const operation = interrupted?.work ?? clock.id();
    this.#batch.changing = true;
    await journal({ status: 'running', diff, work: operation });
    // A cancel, a shutdown or a hold may have come during the flush.
    const isCutShort = task.halt.aborted || this.#isStopping;
    if (isCutShort || holds.setFor(step)) {
      await journal(interrupted);
      return isCutShort ? undefined : this.#withoutChange(this.#decide({ observed }));
    }
    const work = [{ resource: step.resource, observed, difference, notified, operation }];
    const yieldsToHold = (): boolean => holds.setFor(step) !== undefined;
    const [result = {}] = await callProvider([step], (provider) => provider.apply(work, { ...context, yieldsToHold }));
    // What a shutdown cut short is left as a crash would leave it.
    if (result instanceof Failure && context.signal.aborted) return undefined;
    if (step.provider?.remakesWatches) this.tools.onWatchesHidden();
    const fault = result instanceof Failure ? result : await this.#lookAgain(context);
    const command = this.#command && (isHidden ? { ...this.#command, stdout: '', stderr: '' } : this.#command);
    // A command that was told to stop may exit with 0 and its work half done.
    if (command?.stopped) return { ...this.#halted(), diff, command };
    if (fault) return { ...this.#failed(fault, isHidden), diff, command };
    const { message, remember } = result as Applied;
    const hasPrinted = Boolean(this.#command?.stdout || this.#command?.stderr);
    return {
      status: 'changed',
      message: isHidden ? (hasPrinted ? hiddenOutput : undefined) : message,
      diff,
      command,
      remember,
    };
  }

  /** Looking again can't confirm a command, and what a shutdown cuts short proves nothing. */
  async #lookAgain(context: ProviderContext): Promise<Failure | undefined> {
    const { step } = this.attempt;
    const now = step.isCommand ? undefined : (await compare([step], context)).get(step);
    if (!now || context.signal.aborted) return undefined;
    return now instanceof Failure ? now : new Failure(`It still differs after the change:\n${now.diff}`);
  }

  #withoutChange(decision: Decision, observed?: unknown): StepOutcome {
    const { step, interrupted } = this.attempt;
    switch (decision.kind) {
      case 'unchanged':
        // If an interrupted change is no longer needed, it was made.
        if (interrupted) return { status: 'changed', diff: interrupted.diff };
        return { status: 'unchanged', message: this.#isHidden() ? undefined : step.provider?.remark(observed) };
      case 'fail':
        return this.#failed(decision.failure);
      case 'invalid':
        return { status: 'failed', message: decision.message };
      case 'wait':
        return { status: 'failed', message: decision.trouble.message };
      default:
        return { status: 'failed', message: `A step of a run can't be handled as "${decision.kind}".` };
    }
  }

  #failed(failure: Failure, isHidden = this.#isHidden()): StepOutcome {
    const message = this.tools.redaction.failure(this.attempt.step, failure, isHidden);
    if (this.attempt.task.halt.aborted) return { ...this.#halted(), message };
    return { status: this.#command?.timedOut ? 'timed-out' : 'failed', message };
  }

  #halted(): StepOutcome {
    return haltedBy(this.attempt.task.halt);
  }

  /** A policy's command may have the same id, and a secret of its own. */
  #isHidden(): boolean {
    const { step } = this.attempt;
    return step.isCommand ? step.resource.sensitive === true : this.tools.redaction.hides(step);
  }

  #context(): ProviderContext {
    const { machine, scheduler, holds, catalogs, commands, pidFiles } = this.tools;
    const { step, notified, task } = this.attempt;
    const spares = (path: string): boolean => catalogs.incomplete || holds.protects(path);
    const context = commands.watch(
      this.#batch,
      machine.context(() => scheduler.plan.declared, this.#batch.abort.signal, spares),
      {
        // A command's provider knows best which of its programs a halt may kill.
        stop: step.isCommand ? new AbortController().signal : task.halt,
        isAbandoned: () => false,
        onTracked(pid, named, { origin }) {
          // The next agent lists a process that has a note, and kills it at its timeout. Its provider waits only for one to repeat.
          // A halt kills those that name their run. A system tool, such as a package manager, must come to its end.
          pidFiles?.annotate(pid, { ...named, run: step.isCommand && origin ? task.run : undefined });
          if (step.isCommand && afterInterruption(step, notified) === 'unknown') pidFiles?.release(pid);
        },
      },
    );
    const commandEnded = (result: CommandResult): void => {
      this.#command = {
        ...result,
        stdout: withoutProxyPassword(result.stdout),
        stderr: withoutProxyPassword(result.stderr),
      };
    };
    const declared: ProviderContext['declared'] = (type) => {
      if (catalogs.incomplete) throw new Error("A policy of this host can't be read, so what it wants is not known.");
      return context.declared(type);
    };
    return { ...context, declared, task: { ...task, commandEnded, onHold: (type) => holds.namesOf(type) } };
  }
}

/** The reasons for which a run's `halt` aborts. They complete "It was stopped, because". */
export const halts = { cancelled: 'the run was cancelled', 'timed-out': 'the run passed its timeout' } as const;

export function haltedBy({ reason }: AbortSignal): { status: keyof typeof halts; message: string } {
  return {
    status: reason === halts.cancelled ? 'cancelled' : 'timed-out',
    message: `It was stopped, because ${reason}.`,
  };
}

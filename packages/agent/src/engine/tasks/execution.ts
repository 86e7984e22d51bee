import { sleep } from '@trueup/shared/clock';
import { appendOnce } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { Operation } from '@trueup/shared/protocol/report';
import type { RunReport, StepReport } from '@trueup/shared/protocol/runs';
import type { Orphan } from '../../host/process/orphans.ts';
import type { Journal } from '../../journal/journal.ts';
import type { StepRecord, TakenRun } from '../../journal/records.ts';
import type { Notified } from '../../providers/provider.ts';
import { type FindProvider, Lane, type Step, stepsOf } from '../plan/step.ts';
import type { CommandNote } from '../run/abandonment.ts';
import { readsNotifiers } from '../state/notifications.ts';
import { appendOutput } from './output.ts';
import { detailChars, type Ending, fitStep, isDone, reportOf } from './report.ts';
import type { RunLog } from './run-log.ts';
import { haltedBy, halts, type StepOutcome, StepRunner, type StepTools } from './step-runner.ts';

export interface ExecutionTools extends StepTools {
  journal: Pick<Journal, 'flush' | 'tryFlush'>;
  findProvider: FindProvider;
  onOperation(operation: Operation): void;
}

/** The longest `Name` of the protocol. */
const nameChars = 128;
const orphanPollMs = 100;
const orphanTimedOut = 'It ran on while the agent restarted, and was killed at its timeout.';

/** Takes one run through its steps. All that it needs to go on after a restart is in the `RunLog`. */
export class Execution {
  readonly steps: Step[];
  readonly task: string | undefined;
  readonly #halt = new AbortController();
  /** By id or tag: what the steps that have changed so far notify. */
  /** The steps that have made a change, by each reference that they notify. */
  readonly #notifiers = new Map<string, Step[]>();
  /** The processes of this run that an earlier agent left running. */
  readonly #orphans: Orphan<CommandNote>[];
  #detailChars = 0;
  #runner: StepRunner | undefined;
  #isStopping = false;
  #hasKilledOrphan = false;

  constructor(
    readonly id: string,
    readonly policy: RenderedPolicy,
    private readonly log: RunLog,
    private readonly tools: ExecutionTools,
  ) {
    this.task = this.record?.task;
    // The host's status and its operations name a policy. This one can't be taken for the policy of the task's name.
    const lane = new Lane(policy.namespace, (this.task ? `task.${this.task}` : `run.${id}`).slice(0, nameChars));
    this.steps = stepsOf(lane, { ...policy, enforce: true }, tools.findProvider);
    for (const step of this.steps) lane.due.add(step);
    tools.machine.protectState(this.steps);
    // A system tool's note names no run, since no halt may kill it.
    const isOwn = ({ run, namespace, policy }: CommandNote): boolean =>
      run === undefined ? namespace === lane.namespace && policy === lane.policy : run === id;
    this.#orphans = (this.hasBegun && tools.pidFiles?.orphans().filter(({ note }) => isOwn(note))) || [];
  }

  /** Undefined once it has ended. */
  get record(): TakenRun | undefined {
    return this.log.unfinished.get(this.id);
  }

  get hasBegun(): boolean {
    return this.record?.deadline !== undefined;
  }

  /** Undefined if the agent stopped first. The last step's outcome is not flushed, so that the result can go with it. */
  async run(): Promise<Ending | undefined> {
    const { clock } = this.tools;
    const { timeoutMs = 0, deadline = clock.now() + timeoutMs, cancelled } = this.record ?? {};
    if (!this.hasBegun) this.log.update(this.id, { deadline });
    // Only the date outlives a restart, and it may have been set back.
    const endsAt = clock.elapsed() + Math.min(deadline - clock.now(), timeoutMs);
    const leftMs = (): number => Math.max(0, endsAt - clock.elapsed());
    if (cancelled) this.cancel();
    if (leftMs() === 0) this.#haltFor('timed-out');
    const cancelTimeout = clock.after(leftMs(), () => this.#haltFor('timed-out'));
    try {
      return await this.#runSteps(leftMs);
    } finally {
      cancelTimeout();
    }
  }

  cancel(): void {
    this.#haltFor('cancelled');
  }

  /** The agent is stopping, so no further step begins. */
  stop(): void {
    this.#isStopping = true;
    this.#runner?.stop();
  }

  /** The agent can't wait for the present step any longer. */
  abort(): void {
    this.#runner?.abort();
  }

  report(ending: Ending): RunReport {
    const isFinal = ending.status !== 'running';
    const steps: StepReport[] = [];
    for (const [at, { id: resource }] of this.steps.entries()) {
      const record = this.log.step(this.id, at) ?? { status: isFinal ? 'skipped' : 'running' };
      if (!isFinal && !this.hasBegun) break;
      steps.push({ resource, ...record, ...(isFinal && record.status === 'running' && { status: 'unknown' }) });
      if (!isFinal && !isDone(record)) break;
    }
    return reportOf(this.id, ending, this.record, steps);
  }

  #haltFor(status: keyof typeof halts): void {
    this.#halt.abort(halts[status]);
    for (const orphan of this.#orphans) {
      if (orphan.note.run === undefined || orphan.poll() !== 'running') continue;
      this.#hasKilledOrphan = true;
      this.tools.pidFiles?.release(orphan.pid);
      orphan.signal('SIGKILL');
    }
  }

  async #runSteps(leftMs: () => number): Promise<Ending | undefined> {
    for (const [at, step] of this.steps.entries()) {
      let record = this.log.step(this.id, at);
      if (!record || record.status === 'running') {
        if (this.#isStopping) return undefined;
        if (!record && this.#halt.signal.aborted) return haltedBy(this.#halt.signal);
        record = await this.#try(step, at, record, leftMs);
        if (!record) return undefined;
        // Until this is durable, a crash would make a step that has ended `unknown`.
        if (record.status === 'changed' && at + 1 < this.steps.length) await this.tools.journal.tryFlush();
      }
      if (!isDone(record)) return this.#endedBy(step, record);
      this.#detailChars += detailChars(record);
      if (record.status === 'changed') this.#raise(step);
    }
    return { status: 'succeeded' };
  }

  async #try(
    step: Step,
    at: number,
    interrupted: StepRecord | undefined,
    leftMs: () => number,
  ): Promise<StepRecord | undefined> {
    const halt = this.#halt.signal;
    this.#runner = new StepRunner(this.tools, {
      step,
      interrupted,
      notified: this.#notificationOf(step),
      task: { run: this.id, halt, leftMs },
      journal: (intent) => {
        const { work, boot } = intent ?? {};
        this.log.setStep(this.id, at, intent && { ...fitStep(intent, this.#detailChars), work, boot });
        return this.tools.journal.flush();
      },
    });
    let outcome = await this.#runner.run();
    this.#runner = undefined;
    if (outcome && interrupted && !isDone(outcome)) outcome = await this.#afterOrphans(outcome);
    if (!outcome) return undefined;
    this.#keepOutput(outcome);
    const record = fitStep(
      { ...outcome, message: this.#remember(step, outcome) ?? outcome.message },
      this.#detailChars,
    );
    this.log.setStep(this.id, at, record);
    return record;
  }

  /**
   * A run doesn't end while a process that an earlier agent started for it still runs. Its result would give the host's
   * place in the batch to the next host, and no cancel could reach the process.
   */
  async #afterOrphans(outcome: StepOutcome): Promise<StepOutcome | undefined> {
    const running = this.#orphans.filter((orphan) => orphan.poll() === 'running');
    while (running.some((orphan) => orphan.poll() === 'running')) {
      if (this.#isStopping) return undefined;
      await sleep(this.tools.clock, orphanPollMs);
    }
    if (outcome.status !== 'unknown') return outcome;
    if (this.#hasKilledOrphan) return haltedBy(this.#halt.signal);
    const isOverdue = running.some((orphan) => orphan.poll() === 'timed-out');
    return isOverdue ? { status: 'timed-out', message: orphanTimedOut } : outcome;
  }

  #endedBy(step: Step, { status, message = '' }: StepRecord): Ending {
    const [firstLine = ''] = message.split('\n');
    const cause = firstLine.replace(/:$/, '.');
    const known = status === 'timed-out' || status === 'unknown' || status === 'cancelled';
    return { status: known ? status : 'failed', message: this.task ? `${step.id}: ${cause}` : cause };
  }

  #notificationOf(step: Step): Notified {
    const names = step.provider?.notifiable ? [step.id, ...(step.resource.tags ?? [])] : [];
    const notifiers = names.flatMap((name) => this.#notifiers.get(name) ?? []);
    if (notifiers.some(({ provider }) => provider?.replacesCode)) return 'restart';
    const paths = readsNotifiers(step) ? notifiers.flatMap(({ changedFile }) => changedFile ?? []) : [];
    return paths.length > 0 ? { paths } : notifiers.length > 0;
  }

  #raise(step: Step): void {
    for (const name of step.resource.notify ?? []) appendOnce(this.#notifiers, name, step);
  }

  #keepOutput({ command }: StepOutcome): void {
    const { record } = this;
    if (!command || !record) return;
    const exitCode = command.status ?? undefined;
    if (exitCode === record.exitCode && !command.stdout && !command.stderr) return;
    const append = (stream: 'stdout' | 'stderr'): TakenRun['stdout'] =>
      appendOutput(
        record[stream],
        command[stream],
        command.printedBytes?.[stream] ?? Buffer.byteLength(command[stream]),
      );
    this.log.update(this.id, { exitCode, stdout: append('stdout'), stderr: append('stderr') });
  }

  /** The value reaches the host's store in an operation, as a policy's does. Gives the reason if it can't. */
  #remember({ id: resource, lane, resource: { sensitive } }: Step, { remember }: StepOutcome): string | undefined {
    if (!remember) return undefined;
    if (remember.value.length > limits.storeValueChars)
      return `Its output is too long to remember as "${remember.key}".`;
    const { clock, onOperation } = this.tools;
    const place = { namespace: lane.namespace, policy: lane.policy, resource, version: 0 };
    const [id, at] = [clock.id(), Math.max(0, Math.round(clock.now()))];
    onOperation({
      id,
      ...place,
      action: 'run',
      cause: 'catalog',
      outcome: 'succeeded',
      at,
      remember: { ...remember, sensitive },
    });
    this.log.update(this.id, { operation: id });
    return undefined;
  }
}

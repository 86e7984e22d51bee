// A run happens once: a task, or a one-off command, which is a task with one step and no name. This folder is the
// agent's side of it. `Tasks` takes orders and says when each begins, an `Execution` takes one run through its steps,
// and a `StepRunner` does one step with the providers, decisions and locks of policies. `RunLog` keeps it all in the journal.
//
// Tasks take turns, in the order in which they came, since two that interleave would undo each other's work. A one-off
// command starts at once, whatever else runs: it is how an operator looks at a host whose task hangs.
import type { Cancel } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';
import type { Disk } from '../../journal/disk.ts';
import type { Journal } from '../../journal/journal.ts';
import type { Runs } from '../enforcer.ts';
import { stopGraceMs } from '../schedule/scheduler.ts';
import type { ReservingTask } from '../state/reservation.ts';
import { Execution, type ExecutionTools } from './execution.ts';
import { type Ending, reportOf } from './report.ts';
import { RunLog } from './run-log.ts';

export interface TasksOptions extends ExecutionTools {
  journal: Journal;
  disk: Disk;
  log: Log;
  serverNow(): number;
  /** Keeps policies off what a task touches or, without one, lets them go on. */
  reserve(task: ReservingTask | undefined): void;
  /** A run that had files has ended, or could not be taken. */
  onBlobsFreed(): void;
}

const expired: Ending = { status: 'expired', message: 'The run expired before this host could begin it.' };
const cancelled: Ending = { status: 'cancelled', message: 'The run was cancelled before this host began it.' };
const forgotten = 'The journal was damaged or restored, so nobody knows how far the run had come. It is not continued.';
const repeated = 'This host has reported on the run before, and no longer has the details.';

export class Tasks implements Runs {
  readonly #log: RunLog;
  /** Orders whose files are on their way. */
  readonly #arriving = new Map<string, { policy: RenderedPolicy; cancel: AbortController }>();
  /** The unfinished runs, oldest first. */
  readonly #executions = new Map<string, Execution>();
  readonly #running = new Map<Execution, Promise<void>>();
  readonly #progress = new WeakMap<Execution, { version: string; report: RunReport }>();
  /** The task whose turn it is. */
  #current: Execution | undefined;
  #cancelExpiry: Cancel | undefined;
  /** Set while a starting agent waits to hear which of its runs have been cancelled. */
  #cancelFirstPull: Cancel | undefined;
  #state: 'waiting' | 'started' | 'stopped' = 'waiting';

  constructor(private readonly options: TasksOptions) {
    this.#log = new RunLog(options.journal, options.disk, options.clock);
  }

  /** Takes up where the last process stopped. No step runs before `start`, but policies keep off a task that has begun. */
  async load(): Promise<void> {
    await this.#log.tidy();
    for (const [run, record] of [...this.#log.unfinished]) {
      const policy = await this.#log.readBody(run, record);
      const execution = policy && new Execution(run, policy, this.#log, this.options);
      if (!execution || record.journal !== this.#log.journalId()) {
        const ending: Ending = { status: 'unknown', message: forgotten };
        await this.#log.finish(reportOf(run, ending, record), record.expiresAt);
        continue;
      }
      this.#executions.set(run, execution);
      if (execution.task && execution.hasBegun) this.#giveTurn(execution);
    }
  }

  start(): void {
    if (this.#state === 'waiting') this.#state = 'started';
    this.#advance();
  }

  /** A step that is under way gets a moment to finish. After that it is left as a crash would leave it. */
  async stop(): Promise<void> {
    this.#state = 'stopped';
    this.#cancelExpiry?.();
    this.#cancelFirstPull?.();
    if (this.#running.size === 0) return;
    for (const execution of this.#running.keys()) execution.stop();
    const cancel = this.options.clock.after(stopGraceMs, () => {
      for (const execution of this.#running.keys()) execution.abort();
    });
    await Promise.all(this.#running.values());
    cancel();
  }

  /** A server has told the time. A run may have been cancelled while the host rebooted, so no step starts until it has said. */
  welcomed(): void {
    const { clock, serverNow } = this.options;
    if (this.#state === 'waiting' && this.#executions.size > 0)
      this.#cancelFirstPull ??= clock.after(limits.firstPullMs, () => this.pulled());
    this.#log.forgetPast(serverNow());
    this.#advance();
  }

  pulled(): void {
    if (!this.#cancelFirstPull) return;
    this.#cancelFirstPull();
    this.#cancelFirstPull = undefined;
    this.#advance();
  }

  /** Whether any run is under way, apart from this one. */
  isRunningBut(run?: string): boolean {
    return [...this.#executions.values()].some(({ id, hasBegun }) => hasBegun && id !== run);
  }

  /** A reboot has been withdrawn or has failed, so runs may begin again. */
  resume(): void {
    this.#advance();
  }

  /** The bodies whose files must stay. */
  policies(): RenderedPolicy[] {
    return [...this.#arriving.values(), ...this.#executions.values()].map(({ policy }) => policy);
  }

  async journalId(): Promise<string> {
    const isNew = this.options.journal.table('keys').get('journal') === undefined;
    const id = this.#log.journalId();
    if (isNew) await this.options.journal.tryFlush();
    return id;
  }

  held(): string[] {
    return [...new Set([...this.#arriving.keys(), ...this.#log.unfinished.keys(), ...this.#log.results.keys()])];
  }

  async take(
    order: RunOrder,
    policy: RenderedPolicy,
    fetchBlobs: (signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const { run, startBy, expiresAt } = order;
    if (!this.#admits(order)) return;
    if (this.options.serverNow() > startBy) return this.#log.finish(reportOf(run, expired), expiresAt);
    const cancel = new AbortController();
    this.#arriving.set(run, { policy, cancel });
    try {
      await fetchBlobs(cancel.signal).catch((error) => cancel.signal.aborted || Promise.reject(error));
      if (this.#state === 'stopped') return;
      await this.#log.add(order, policy);
      this.#executions.set(run, new Execution(run, policy, this.#log, this.options));
    } catch (error) {
      this.options.onBlobsFreed();
      throw error;
    } finally {
      this.#arriving.delete(run);
    }
    if (cancel.signal.aborted) this.cancel(run);
    else this.#advance();
  }

  refuse(order: RunOrder, message: string): void {
    if (this.#admits(order)) void this.#log.finish(reportOf(order.run, { status: 'failed', message }), order.expiresAt);
  }

  cancel(run: string): void {
    this.#arriving.get(run)?.cancel.abort();
    const execution = this.#executions.get(run);
    if (!execution || execution.record?.cancelled || this.#state === 'stopped') return;
    if (!execution.hasBegun) {
      void this.#finish(execution, cancelled);
      return;
    }
    this.#log.update(run, { cancelled: true });
    void this.options.journal.tryFlush();
    execution.cancel();
  }

  progress(): RunReport[] {
    return [...this.#executions.values()].flatMap((execution) => {
      const written = this.#log.durableVersion(execution.id);
      if (written === undefined) return [];
      const ahead = execution.hasBegun ? undefined : this.#current;
      const version = `${written} ${ahead?.id}`;
      const known = this.#progress.get(execution);
      if (known?.version === version) return known.report;
      const message = ahead && `It waits for another task on this host to end: run ${ahead.id}.`;
      const report = execution.report({ status: 'running', message });
      this.#progress.set(execution, { version, report });
      return report;
    });
  }

  results(): RunReport[] {
    const outbox = this.options.journal.table('operations');
    return [...this.#log.results.values()].flatMap(({ report, operation }) => {
      // Whoever sees the run end may read the store next, so what it remembered goes first.
      const isReady = this.#log.mayReport(report) && !(operation && outbox.get(operation));
      return isReady ? report : [];
    });
  }

  acknowledge(run: string): void {
    this.#log.acknowledge(run);
    this.#log.forgetPast(this.options.serverNow());
  }

  /** False for an order that this host has had before. A server that has lost the result is told what is left of it. */
  #admits({ run, expiresAt }: RunOrder): boolean {
    if (this.#state === 'stopped' || this.held().includes(run)) return false;
    const past = this.#log.past(run);
    if (past) void this.#log.finish(reportOf(run, { status: past.status, message: repeated }), expiresAt);
    return !past;
  }

  /** Begins every run that may, and ends those that never will. */
  #advance(): void {
    if (this.#state !== 'started' || this.#cancelFirstPull) return;
    const { clock, holds, shutdown, serverNow } = this.options;
    const waits: number[] = [];
    for (const execution of [...this.#executions.values()]) {
      if (this.#running.has(execution)) continue;
      const leftMs = (execution.record?.startBy ?? 0) - serverNow();
      const hold = holds.onWholeHost();
      if (execution.hasBegun) this.#begin(execution);
      else if (leftMs < 0) void this.#finish(execution, expired);
      else if ((execution.task && this.#current) || shutdown.current) waits.push(leftMs);
      else if (!hold) this.#begin(execution);
      else
        void this.#finish(execution, {
          status: 'skipped',
          message: `The host is on hold by ${hold.by}: ${hold.reason}`,
        });
    }
    this.#cancelExpiry?.();
    if (waits.length > 0) this.#cancelExpiry = clock.after(Math.min(...waits) + 1, () => this.#advance());
  }

  #begin(execution: Execution): void {
    const { id: run, task } = execution;
    if (task && this.#current !== execution) this.#giveTurn(execution);
    this.options.log.info({ run, task }, execution.hasBegun ? 'A run goes on.' : 'A run begins.');
    const done = execution
      .run()
      .catch((error): Ending => ({ status: 'failed', message: `The agent failed: ${messageOf(error)}` }))
      .then((ending) => ending && this.#finish(execution, ending))
      .finally(() => this.#running.delete(execution));
    this.#running.set(execution, done);
  }

  #giveTurn(execution: Execution | undefined): void {
    this.#current = execution;
    this.options.reserve(execution && { run: execution.id, task: execution.task ?? '', steps: execution.steps });
  }

  async #finish(execution: Execution, ending: Ending): Promise<void> {
    const { id: run, task, policy, record } = execution;
    this.#executions.delete(run);
    this.options.log.info({ run, task, status: ending.status }, 'A run has ended.');
    await this.#log.finish(execution.report(ending), record?.expiresAt ?? 0);
    if (this.#state === 'stopped') return;
    if (policy.blobs.length > 0 || policy.providers?.length) this.options.onBlobsFreed();
    if (this.#current !== execution) return;
    this.#giveTurn(undefined);
    this.#advance();
  }
}

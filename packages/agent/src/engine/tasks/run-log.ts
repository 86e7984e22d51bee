// A run's way through the journal. It is in `runs` from when it is taken, with a row in `runSteps` for each step that
// has begun. Its end replaces those with one row in `runResults`. Once a server has stored that, only a line in
// `pastRuns` is left, so that a repeated order is not run again.
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';
import type { Disk } from '../../journal/disk.ts';
import { type Journal, type Table, unwritable } from '../../journal/journal.ts';
import type { PastRun, RunResult, StepRecord, TakenRun } from '../../journal/records.ts';

const bodyPrefix = 'run-';

export class RunLog {
  readonly #runs: Table<TakenRun>;
  readonly #steps: Table<StepRecord>;
  readonly #results: Table<RunResult>;
  readonly #past: Table<PastRun>;
  /** Where in the journal this process last wrote about each run. */
  readonly #positions = new Map<string, number>();
  /** Where it wrote each one-off command that has no intent yet. */
  readonly #addedAt = new Map<string, number>();
  /** The runs that no later agent can find in a state from which it would start a step. */
  readonly #neverResumed = new Set<string>();

  constructor(
    private readonly journal: Journal,
    private readonly disk: Disk,
    private readonly clock: Clock,
  ) {
    this.#runs = journal.table('runs');
    this.#steps = journal.table('runSteps');
    this.#results = journal.table('runResults');
    this.#past = journal.table('pastRuns');
  }

  /** Oldest first. */
  get unfinished(): ReadonlyMap<string, TakenRun> {
    return this.#runs.rows;
  }

  get results(): ReadonlyMap<string, RunResult> {
    return this.#results.rows;
  }

  past(run: string): PastRun | undefined {
    return this.#past.get(run);
  }

  /** Made when it is first needed. A journal that is damaged, or was restored, loses it as it is opened. */
  journalId(): string {
    const id = this.journal.table('keys').get('journal') ?? this.clock.id();
    this.journal.table('keys').set('journal', id);
    return id;
  }

  /** Grows with each write about the run. Undefined while the latest is not durable. */
  durableVersion(run: string): number | undefined {
    const position = this.#positions.get(run) ?? 0;
    return position <= this.journal.durablePosition ? position : undefined;
  }

  /**
   * A result waits until it is durable, or after a crash the run could go on though a server has its end. But a full disk
   * is when an operator most wants an answer. So a failure doesn't wait for such a disk if the run can't go on anyway.
   */
  mayReport({ run, status }: RunReport): boolean {
    if (this.durableVersion(run) !== undefined) return true;
    return status === 'failed' && this.journal.failure !== undefined && this.#neverResumed.has(run);
  }

  /** After a start: removes what a crash or a lost line has left behind. */
  async tidy(): Promise<void> {
    for (const run of this.#runs.rows.keys()) if (this.#results.get(run) || this.past(run)) this.#runs.delete(run);
    for (const key of this.#steps.rows.keys()) if (!this.#runs.get(key.replace(/ .*/, ''))) this.#steps.delete(key);
    for (const name of await this.disk.list()) {
      const isStray = name.startsWith(bodyPrefix) && !this.#runs.get(name.slice(bodyPrefix.length));
      if (isStray) await this.disk.remove(name).catch(() => {});
    }
  }

  /**
   * A task's body may hold secrets, so it gets a file of its own, which goes when the run ends. That of a one-off
   * command lies in its row, and so becomes durable with its intent, at no further cost.
   */
  async add(order: RunOrder, { resources }: RenderedPolicy): Promise<void> {
    const { run, task, body, digest, startBy, expiresAt, timeoutMs } = order;
    if (this.journal.failure) throw this.journal.failure;
    const isInline = task === undefined && !resources.some(({ sensitive }) => sensitive);
    if (!isInline) await this.disk.replace(bodyPrefix + run, body).catch((error) => Promise.reject(unwritable(error)));
    const journal = this.journalId();
    this.#runs.set(run, { task, digest, body: isInline ? body : undefined, startBy, expiresAt, timeoutMs, journal });
    if (task === undefined) this.#addedAt.set(run, this.journal.position);
    this.#wrote(run);
  }

  /** Undefined if it is missing or damaged. */
  async readBody(run: string, { body, digest }: TakenRun): Promise<RenderedPolicy | undefined> {
    const text = body ?? (await this.disk.read(bodyPrefix + run).catch(() => undefined))?.toString();
    return text !== undefined && sha256(text) === digest ? (JSON.parse(text) as RenderedPolicy) : undefined;
  }

  update(run: string, changes: Partial<TakenRun>): void {
    const record = this.#runs.get(run);
    if (!record) return;
    this.#runs.set(run, { ...record, ...changes });
    this.#wrote(run);
  }

  step(run: string, at: number): StepRecord | undefined {
    return this.#steps.get(`${run} ${at}`);
  }

  setStep(run: string, at: number, record: StepRecord | undefined): void {
    // If the disk never saw the command without its intent, a crash leaves it `unknown`, or leaves nothing.
    if ((this.#addedAt.get(run) ?? 0) > this.journal.triedPosition) this.#neverResumed.add(run);
    if (!record) this.#neverResumed.delete(run);
    this.#addedAt.delete(run);
    this.#steps.set(`${run} ${at}`, record);
    this.#wrote(run);
  }

  /** Journals the result at once, and resolves when it is durable or the disk has failed. */
  async finish(report: RunReport, expiresAt: number): Promise<void> {
    const { run } = report;
    const record = this.#runs.get(run);
    for (const key of this.#steps.rows.keys()) if (key.startsWith(`${run} `)) this.#steps.delete(key);
    this.#runs.delete(run);
    this.#results.set(run, { report, expiresAt, operation: record?.operation });
    this.#addedAt.delete(run);
    if (!record) this.#neverResumed.add(run);
    this.#wrote(run);
    await this.journal.tryFlush();
    // Should a crash bring the run back without its body, it ends as `unknown`.
    if (record && record.body === undefined) await this.disk.remove(bodyPrefix + run).catch(() => {});
  }

  acknowledge(run: string): void {
    const result = this.#results.get(run);
    if (!result) return;
    this.#results.delete(run);
    this.#past.set(run, { expiresAt: result.expiresAt, status: result.report.status });
    this.#positions.delete(run);
    this.#neverResumed.delete(run);
  }

  /**
   * The order's `startBy` would be too soon: a store that has lost its history may give a new order for the same run,
   * for as long as the run lasts. The margin is for servers' clocks.
   */
  forgetPast(serverNow: number): void {
    for (const [run, { expiresAt }] of this.#past.rows) {
      if (expiresAt + limits.pastRunMarginMs < serverNow) this.#past.delete(run);
    }
  }

  #wrote(run: string): void {
    this.#positions.set(run, this.journal.position);
  }
}

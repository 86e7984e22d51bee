import type { Cancel } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Catalog, Hold, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import { catalogRef } from '@trueup/shared/protocol/keys';
import type { AgentReport, Operation, PolicyReport, Preview, RunningCommand } from '@trueup/shared/protocol/report';
import { Journal } from '../journal/journal.ts';
import { Outbox } from '../journal/outbox.ts';
import type { Watcher } from '../watchers/watcher.ts';
import { Enforcement, type EnforcementOptions } from './enforcement.ts';
import type { CandidateManifest, Enforcer, FetchedPolicy, Welcome } from './enforcer.ts';
import type { Step } from './plan/step.ts';
import { PolicyReports, problemsOf } from './reports.ts';
import { DriftSignals } from './schedule/drift-signals.ts';
import { Tasks } from './tasks/tasks.ts';

export interface EngineOptions extends EnforcementOptions {
  watcher: Watcher;
  /** The mean time between full checks. Default: 10 minutes. */
  fullCheckMs?: number;
  /** Only read reports and set holds: nothing is observed, changed or watched. */
  passive?: boolean;
  /** Enforce nothing until `pulled`, or for `limits.firstPullMs`: a hold may have been set while no agent ran. */
  asksFirst?: boolean;
  /** Called last by `stop`. */
  onStop?(): void;
}

/** Network delay makes each measurement of the server's clock differ a little. That is not worth a write. */
const clockToleranceMs = 250;
/** How long a damaged journal is reported. It is mended at once, so nothing else would end the report. */
const damageNoticeMs = 3_600_000;

/** The engine of an agent: an `Enforcement` that also watches for drift, and keeps reports and operations for a server. */
class Engine implements Enforcer {
  readonly types: Record<string, number>;
  readonly runs: Tasks;
  readonly #outbox: Outbox;
  readonly #enforcement: Enforcement;
  readonly #signals: DriftSignals;
  readonly #listeners: (() => void)[] = [];
  readonly #shutdown = new AbortController();
  readonly #reports: PolicyReports;
  /** While it waits for `pulled`. */
  #wait: { cancel: Cancel; checks: (() => void)[] } | undefined;
  #couldWrite = true;
  /** The server's time less the clock's elapsed time. The host's own date may be wrong, or be set meanwhile. */
  #serverOffset: number | undefined;
  #cancelDamageNotice: Cancel | undefined;
  #stopping: Promise<void> | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly options: EngineOptions,
  ) {
    const { clock, log, watcher, fullCheckMs } = options;
    this.#outbox = new Outbox(journal);
    this.#enforcement = new Enforcement(journal, options, {
      retries: true,
      announces: true,
      onOperation: (operation) => this.#outbox.add(operation),
      onPlan: () => this.#signals.follow(this.#enforcement.plan.live.steps),
      onWatchesFound: (step) => this.#signals.watchFound(step),
      onWatchesHidden: () => this.#signals.checkAll(),
      onChange: () => this.#changed(),
      runs: () => this.runs.policies(),
      isRunUnderWay: () => this.runs.isRunningBut(),
      onRebootOff: () => this.runs.resume(),
    });
    const { machine, scheduler, types, progress, trials } = this.#enforcement;
    this.types = types;
    this.#reports = new PolicyReports(progress, trials);
    this.#signals = new DriftSignals({
      clock,
      log,
      watcher,
      fullCheckMs,
      context: machine.context(() => scheduler.plan.declared, this.#shutdown.signal),
      suspect: (steps, reason) => this.#suspect(steps, reason),
      onCheck: () => this.#changed(),
    });
    this.runs = this.#tasks();
    journal.onWrite = () => this.#journalWritten();
  }

  async open(): Promise<void> {
    await this.#enforcement.load();
    if (this.journal.damaged) {
      this.#cancelDamageNotice = this.options.clock.after(damageNoticeMs, () => {
        this.#cancelDamageNotice = undefined;
        this.#changed();
      });
    }
    for (const { code, message } of this.agentReport().problems) this.options.log.warn({ code }, message);
    const { passive, asksFirst, clock } = this.options;
    if (passive) return;
    await this.runs.load();
    if (asksFirst) this.#wait = { cancel: clock.after(limits.firstPullMs, () => this.pulled()), checks: [] };
    else this.#start();
  }

  pulled(): void {
    if (!this.#wait) return;
    this.#start();
    this.#endWait();
  }

  expect(catalog: Catalog | undefined): void {
    const { holds } = this.#enforcement;
    const matters = Boolean(catalog?.holds.length || holds.coming?.holds.length);
    holds.coming = catalog;
    if (matters && !this.#stopping) this.#enforcement.holdsChanged();
  }

  epoch(): number {
    return this.journal.table('numbers').get('epoch') ?? 0;
  }

  async welcomed({ epoch, now, ahead, ranOnce }: Welcome): Promise<void> {
    const numbers = this.journal.table('numbers');
    const offset = now - this.options.clock.now();
    this.#serverOffset = now - this.options.clock.elapsed();
    numbers.set('epoch', Math.max(epoch, this.epoch()));
    if (Math.abs(offset - (numbers.get('clockOffset') ?? 0)) > clockToleranceMs) numbers.set('clockOffset', offset);
    this.#outbox.resendLostOutputs({ ahead, ranOnce });
    this.#enforcement.once.learn(ranOnce);
    this.#enforcement.allowOnce();
    this.#enforcement.holdsChanged();
    this.runs.welcomed();
    // A host whose disk is full must still connect, to say so.
    await this.journal.tryFlush();
  }

  offline(): void {
    this.#enforcement.allowOnce();
    this.#enforcement.trials.testDoubts();
    this.#changed();
  }

  policy(digest: string): RenderedPolicy | undefined {
    return this.#enforcement.catalogs.policy(digest);
  }

  async take(catalog: Catalog, fetched: FetchedPolicy[]): Promise<boolean> {
    try {
      return await this.#enforcement.take(catalog, fetched);
    } finally {
      this.#changed();
    }
  }

  agentReport(): AgentReport {
    const { plan, catalogs, progress, holds, once, commands, reboots } = this.#enforcement;
    const running = this.#serverOffset === undefined ? [] : commands.list(this.#serverOffset);
    const { current, incomplete } = catalogs;
    return {
      catalog: current && !incomplete ? catalogRef(current) : undefined,
      appliedVersion: incomplete ? 0 : progress.appliedVersion(),
      holds: holds.setOnHost(),
      problems: problemsOf(plan, {
        incomplete,
        unwritable: this.journal.failure?.message,
        unwatched: this.#signals.unwatched,
        damaged: this.#cancelDamageNotice !== undefined,
        droppedOperations: this.#outbox.dropped,
      }),
      interrupted: once.interruptions(),
      running: running.length > 0 ? running : undefined,
      boot: this.options.machine.boot,
      reboot: reboots.report(),
    };
  }

  rebootAnswered(id: string, agreed: boolean): void {
    this.#enforcement.shutdown.answered(id, agreed);
  }

  runningCommands(): RunningCommand[] {
    const { clock } = this.options;
    return this.#enforcement.commands.list(clock.now() - clock.elapsed());
  }

  policyReports(): PolicyReport[] {
    const { plan, catalogs } = this.#enforcement;
    return catalogs.incomplete ? [] : this.#reports.of(plan);
  }

  unacknowledged(limit: number): Operation[] {
    return this.#outbox.oldestDurable(limit);
  }

  acknowledge(operations: string[]): void {
    const { dropped } = this.#outbox;
    this.#outbox.acknowledge(operations);
    // A run's result may have waited for one of them.
    if (dropped !== this.#outbox.dropped || this.runs.results().length > 0) this.#changed();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  awaitingConfirmation(): number | undefined {
    return this.#enforcement.trials.awaitingConfirmation();
  }

  confirm(mark: number): void {
    this.#enforcement.trials.confirm(mark);
    this.#enforcement.updateProgress([]);
    void this.journal.tryFlush();
  }

  preview(namespace: string, policies: FetchedPolicy[], manifest: CandidateManifest = {}): Promise<Preview> {
    return this.#enforcement.preview(
      { replaces: (lane) => lane.namespace === namespace, policies, namespace, ...manifest },
      { gate: true, chars: limits.previewChars, signal: this.#shutdown.signal },
    );
  }

  async checkNow(): Promise<void> {
    const wait = this.#wait;
    if (wait) await new Promise<void>((resolve) => wait.checks.push(resolve));
    if (this.options.passive || this.#stopping) return;
    this.#enforcement.retryTroubled();
    this.#signals.checkAll();
    await this.#enforcement.settled();
  }

  serverHolds(): IdentifiedHold[] {
    return this.#enforcement.holds.setOnServer();
  }

  async setHolds(holds: Hold[]): Promise<void> {
    this.journal.table('holds').set('host', holds);
    this.#enforcement.holdsChanged();
    await this.journal.flush();
  }

  stop(): Promise<void> {
    this.#stopping ??= this.#stop();
    return this.#stopping;
  }

  #tasks(): Tasks {
    const { clock, log, disk } = this.options;
    const { machine, scheduler, holds, redaction, commands, catalogs, findProvider } = this.#enforcement;
    return new Tasks({
      ...{ clock, log, disk, machine, scheduler, holds, redaction, commands, catalogs, findProvider },
      journal: this.journal,
      shutdown: this.#enforcement.shutdown,
      isQuietBut: (run) => this.#enforcement.isQuiet() && !this.runs.isRunningBut(run),
      pidFiles: this.options.machine.pidFiles,
      serverNow: () => this.#serverNow(),
      reserve: (task) => this.#enforcement.reserve(task),
      onOperation: (operation) => this.#outbox.add(operation),
      onWatchesHidden: () => this.#signals.checkAll(),
      onBlobsFreed: () => this.#enforcement.collectGarbage(),
    });
  }

  /** Until a server has told this process the time, it goes by the host's date and what the last one said. */
  #serverNow(): number {
    const { clock } = this.options;
    if (this.#serverOffset !== undefined) return clock.elapsed() + this.#serverOffset;
    return clock.now() + (this.journal.table('numbers').get('clockOffset') ?? 0);
  }

  #start(): void {
    this.#enforcement.start();
    this.runs.start();
  }

  #endWait(): void {
    this.#wait?.cancel();
    for (const resume of this.#wait?.checks ?? []) resume();
    this.#wait = undefined;
  }

  async #stop(): Promise<void> {
    this.#endWait();
    this.#signals.stop();
    this.#cancelDamageNotice?.();
    this.#shutdown.abort();
    await this.#enforcement.stop(this.runs.stop());
    this.options.onStop?.();
  }

  #suspect(steps: Iterable<Step>, reason?: 'routine'): void {
    const { scheduler } = this.#enforcement;
    for (const step of steps) {
      // A flapping step waits for its timer, so that whatever fights over it can't keep the agent busy.
      if (step.trouble?.status === 'flapping') continue;
      if (!reason) scheduler.mark(step);
      else if (!scheduler.isRunning(step)) scheduler.markWhenFree(step);
    }
  }

  #journalWritten(): void {
    const { failure } = this.journal;
    if (failure && this.#couldWrite) this.options.log.error({ code: failure.code }, failure.message);
    if (!failure && !this.#couldWrite) this.#enforcement.retryTroubled();
    this.#couldWrite = !failure;
    this.#changed();
  }

  #changed(): void {
    if (!this.#stopping) for (const listener of this.#listeners) listener();
  }
}

/** Opens the journal and starts to enforce the catalog in it, unless the options say otherwise. */
export async function openEngine(options: EngineOptions): Promise<Enforcer> {
  const engine = new Engine(await Journal.open(options.disk, options.clock), options);
  await engine.open();
  return engine;
}

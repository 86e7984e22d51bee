// The engine brings a host to its catalog, and keeps it there. This file puts its four parts together:
//
// - `plan/` turns policies into ordered steps, and decides what becomes of resources that leave.
// - `state/` is what the journal remembers: catalogs, intents, owed notifications, reverts and holds.
// - `schedule/` says which steps are looked at, and when.
// - `run/` observes a batch of steps, decides about each, and changes the machine. It also makes previews.
//
// Imports point from `run` to `schedule` and `state`, and from those to `plan`. A new catalog is made durable (`take`),
// `planner.ts` makes its plan, and the new steps are marked due. The scheduler hands them to the runner in batches. After
// each batch, `updateProgress` journals how far the catalog is applied. `engine.ts` adds what an agent needs around
// that: drift events, reports, the outbox and runs (`tasks/`). `local-run.ts` drives it once for `trueup local`.
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { Catalog, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Operation, Preview } from '@trueup/shared/protocol/report';
import pLimit from 'p-limit';
import type { Disk } from '../journal/disk.ts';
import type { Journal } from '../journal/journal.ts';
import { type FetchedPolicy, PolicyBodies } from '../journal/policy-bodies.ts';
import type { Provider } from '../providers/provider.ts';
import type { Plan } from './plan/plan.ts';
import { type MakeCustomProvider, ProviderRegistry } from './plan/provider-registry.ts';
import { type RolledBack, rolledBackBetween } from './plan/rollbacks.ts';
import type { FindProvider, Lane, Step } from './plan/step.ts';
import { type Candidate, type Cause, Planner } from './planner.ts';
import { Abandonment } from './run/abandonment.ts';
import { Changes } from './run/changes.ts';
import { Machine, type MachineOptions } from './run/machine.ts';
import { Outcomes } from './run/outcomes.ts';
import { Previewer, type PreviewOptions } from './run/preview.ts';
import { Reboots } from './run/reboots.ts';
import { Runner } from './run/runner.ts';
import { RunningCommands } from './run/running-commands.ts';
import { Shutdown } from './run/shutdown.ts';
import { markChecksDue, markPurges } from './schedule/rechecks.ts';
import { Retries } from './schedule/retries.ts';
import { Scheduler } from './schedule/scheduler.ts';
import { AbandonedOutputs } from './state/abandoned-outputs.ts';
import { Catalogs, isRetried } from './state/catalogs.ts';
import { finishUpgrade } from './state/format-1.ts';
import { GarbageCollector } from './state/garbage-collector.ts';
import { Holds } from './state/holds.ts';
import { Intents } from './state/intents.ts';
import { Inverses } from './state/inverses.ts';
import { Notifications, notifiersIn } from './state/notifications.ts';
import { OnceMemory } from './state/once-memory.ts';
import { ProgressLog } from './state/progress.ts';
import { RebootCauses } from './state/reboot-causes.ts';
import { Redaction } from './state/redaction.ts';
import { Reservation, type ReservingTask } from './state/reservation.ts';
import { Reverts } from './state/reverts.ts';
import { Trials } from './state/trials.ts';

export interface EnforcementOptions {
  disk: Disk;
  clock: Clock;
  log: Log;
  providers: Provider[];
  customProvider?: MakeCustomProvider;
  machine: MachineOptions;
  /** A secret of this host, for digests of sensitive commands. Best one that outlives the journal. */
  digestKey: string;
}

export interface Hooks {
  /** Whether failures are tried again. */
  retries: boolean;
  /** Whether there is a server to announce reboots to. */
  announces: boolean;
  onOperation(operation: Operation): void;
  /** The steps have changed. */
  onPlan?(): void;
  onWatchesFound?(step: Step): void;
  /** A change, such as a mount, has hidden watched folders without any event. */
  onWatchesHidden?(): void;
  /** A policy's reboot waits for every run. */
  isRunUnderWay?(): boolean;
  /** A reboot that kept all work from starting no longer does. */
  onRebootOff?(): void;
  /** A report may have changed. */
  onChange?(): void;
  /** The bodies of the host's runs, whose files must stay. */
  runs?(): RenderedPolicy[];
}

/** Brings the machine to the catalog in the journal. It knows neither of servers nor of events. */
export class Enforcement {
  readonly types: Record<string, number>;
  readonly machine: Machine;
  readonly scheduler: Scheduler;
  readonly catalogs: Catalogs;
  readonly progress: ProgressLog;
  readonly holds: Holds;
  readonly once: OnceMemory;
  readonly trials: Trials;
  readonly commands: RunningCommands;
  readonly redaction: Redaction;
  readonly findProvider: FindProvider;
  readonly shutdown: Shutdown;
  readonly reboots: Reboots;

  readonly #abandonment: Abandonment;
  readonly #retries: Retries;
  readonly #intents: Intents;
  readonly #notifications: Notifications;
  readonly #rebootCauses: RebootCauses;
  readonly #reverts: Reverts;
  readonly #planner: Planner;
  readonly #previewer: Previewer;
  readonly #garbage: GarbageCollector;
  /** Taking a catalog and collecting garbage take turns. */
  readonly #inTurn = pLimit(1);
  #state: 'waiting' | 'started' | 'stopped' = 'waiting';
  #mayRunOnce = false;

  constructor(
    private readonly journal: Journal,
    options: EnforcementOptions,
    private readonly hooks: Hooks,
  ) {
    const { clock, log } = options;
    const { root, blobs, pidFiles, boot, power } = options.machine;
    const providers = new ProviderRegistry(options.providers, root, options.customProvider);
    this.types = providers.types;
    this.findProvider = providers.find;
    this.machine = new Machine(options.machine, clock, log);

    this.catalogs = new Catalogs(journal, new PolicyBodies(options.disk));
    this.progress = new ProgressLog(journal);
    this.holds = new Holds(journal, this.catalogs, clock, () => this.holdsChanged());
    this.once = new OnceMemory(journal, options.digestKey, () => clock.id());
    this.trials = new Trials(journal, this.catalogs.bodies, clock, (key) => this.#trialExpired(key));
    this.redaction = new Redaction(journal);
    this.#notifications = Notifications.in(journal, boot);
    this.#intents = new Intents(journal, clock, this.once, this.redaction, hooks.onOperation);
    this.#reverts = new Reverts(journal, clock, this.#intents, this.#notifications);
    this.#garbage = new GarbageCollector(journal, this.catalogs, blobs, log, {
      isIdle: () => this.scheduler.isIdle,
      whenIdle: (work) => this.scheduler.idle().then(() => this.#inTurn(work)),
      runs: () => hooks.runs?.() ?? [],
    });
    this.#planner = new Planner(this.catalogs, this.progress, this.#reverts, this.trials, providers.find, this.machine);

    this.#retries = new Retries(clock, hooks.retries ? (step) => this.scheduler.markWhenFree(step) : undefined);
    this.scheduler = new Scheduler({
      clock,
      run: (batch) => runner.run(batch),
      mayStart: (step) => this.#mayStart(step),
      onBatchEnd: ({ steps }) => {
        this.#abandonment.review();
        this.updateProgress(steps.slice(0, 1).map(({ lane }) => lane));
      },
    });

    const { machine, scheduler, holds, once, trials } = this;
    const [retries, intents, notifications] = [this.#retries, this.#intents, this.#notifications];
    const inverses = new Inverses(journal.table('replaced'), blobs, this.redaction);
    this.commands = new RunningCommands(clock, this.redaction, () => hooks.onChange?.());
    const abandonment = new Abandonment(clock, scheduler, intents, notifications, this.commands, pidFiles);
    this.#abandonment = abandonment;
    const onChange = (): void => {
      scheduler.wake();
      if (!this.shutdown.current) hooks.onRebootOff?.();
      hooks.onChange?.();
    };
    this.shutdown = new Shutdown({
      ...{ journal, clock, boot, power, onChange, announces: hooks.announces },
      onEnd: (reboot, failure) => this.reboots.ended(reboot, failure),
    });
    this.#rebootCauses = new RebootCauses(journal.table('rebootCauses'), () => clock.now());
    this.reboots = new Reboots({
      ...{ clock, scheduler, holds, intents, notifications, onChange },
      ...{ catalogs: this.catalogs, causes: this.#rebootCauses, shutdown: this.shutdown },
      isQuiet: () => this.isQuiet() && !hooks.isRunUnderWay?.(),
    });
    const outputs = new AbandonedOutputs(journal);
    const outcomes = new Outcomes(
      scheduler,
      retries,
      intents,
      notifications,
      this.#reverts,
      outputs,
      this.redaction,
      log,
    );
    const changes = new Changes(
      journal,
      scheduler,
      holds,
      intents,
      inverses,
      notifications,
      trials,
      abandonment,
      outcomes,
      () => hooks.onWatchesHidden?.(),
    );
    const runner = new Runner(
      machine,
      scheduler,
      retries,
      holds,
      once,
      notifications,
      abandonment,
      this.reboots,
      changes,
      outcomes,
      (step) => {
        this.redaction.mark(step);
        hooks.onWatchesFound?.(step);
      },
    );
    this.#previewer = new Previewer(machine, scheduler, notifications, once, outputs, this.redaction);
  }

  get plan(): Plan {
    return this.scheduler.plan;
  }

  /** Takes up where the last process stopped. Nothing is observed or changed before `start`. */
  async load(parsed: FetchedPolicy[] = []): Promise<void> {
    const incoming = await this.catalogs.load(parsed);
    this.trials.dropUnreadable();
    this.#abandonment.load();
    this.#replan();
    if (!this.catalogs.incomplete) finishUpgrade(this.journal, this.plan);
    // A retry that was already on disk came before whatever the crash interrupted.
    if (incoming) this.once.follow(this.catalogs.current, incoming);
    // The targets need no marking, since every step is due after a start.
    this.#notifications.raise(this.plan, notifiersIn(this.#intents.recover()));
    this.shutdown.load();
    if (incoming) this.#adopt(incoming);
    else this.catalogs.dropIncoming();
  }

  start(): void {
    this.#state = 'started';
    this.trials.resume();
    this.#abandonment.start();
    this.#planChanged();
    this.scheduler.wake();
  }

  /** Lets run-once commands start: a server has said which have run, or none can be reached. */
  allowOnce(): void {
    this.#mayRunOnce = true;
    this.scheduler.wake();
  }

  take(catalog: Catalog, fetched: FetchedPolicy[]): Promise<boolean> {
    const { catalogs } = this;
    return this.#inTurn(async () => {
      const isNewer = catalogs.incomplete || catalog.version > (catalogs.current?.version ?? 0);
      if (!isNewer || this.#state === 'stopped') return false;
      await catalogs.store(catalog, fetched);
      this.once.follow(catalogs.current, catalog);
      this.#adopt(catalog);
      return true;
    });
  }

  async preview(candidate: Candidate, options: PreviewOptions): Promise<Required<Preview>> {
    const { gate, signal } = options;
    const drift = await this.#previewer.findDrift((lane) => gate && candidate.replaces(lane), signal);
    return this.#previewer.preview(this.#planner.candidate(this.plan, candidate), drift, options);
  }

  /** Tries everything that isn't converged again, without waiting for its backoff. */
  retryTroubled(urgency?: 'due'): void {
    for (const step of this.plan.troubled()) {
      this.#retries.reset(step);
      this.scheduler.mark(step, urgency);
    }
  }

  holdsChanged(): void {
    if (this.holds.refresh()) markPurges(this.scheduler);
    this.#recheckTroubled();
    this.hooks.onChange?.();
  }

  /** Keeps policies off what this task touches. What waited for the task before it is looked at now. */
  reserve(task: ReservingTask | undefined): void {
    const { holds, scheduler } = this;
    const earlier = holds.reservation;
    holds.reservation = task && new Reservation(task);
    if (!earlier) return;
    for (const step of this.plan.order) if (earlier.covers(step) || step.purges) scheduler.mark(step);
    this.holdsChanged();
    scheduler.wake();
  }

  collectGarbage(): void {
    this.#garbage.moved();
    if (this.#state === 'started' && !this.catalogs.incomplete) this.#garbage.planIfNeeded();
  }

  /** These lanes may have finished some work. Starts what follows from that, and journals how far the catalog is applied. */
  updateProgress(lanes: Lane[]): void {
    const { plan } = this;
    const version = this.catalogs.current?.version;
    if (version === undefined || this.#state !== 'started' || this.catalogs.incomplete) return;
    this.#retries.startTimers();
    markChecksDue(this.scheduler, lanes);
    this.progress.record(version, lanes, plan.lanes);
    this.trials.endFinished((key) => {
      const lane = plan.lanes.find((each) => each.key === key);
      return !lane || (lane.due.size + lane.troubled.size === 0 && !this.#notifications.isAnyDue(plan, lane.namespace));
    });
    this.reboots.review();
    this.#garbage.planIfNeeded();
    this.hooks.onChange?.();
  }

  /** Whether a reboot would cut nothing short but checks. A trial would run out while the host is down. */
  isQuiet(): boolean {
    const isChanging = this.scheduler.batches.some(({ steps }) => !steps[0]?.isCheck);
    return !isChanging && !this.#abandonment.hasRuns && this.trials.awaitingConfirmation() === undefined;
  }

  /** Resolves when nothing more can be done for now. */
  async settled(): Promise<void> {
    await this.scheduler.idle();
    await this.#garbage.done;
  }

  /** The journal stays open until `others` have stopped too. */
  async stop(others?: Promise<void>): Promise<void> {
    this.#state = 'stopped';
    this.shutdown.stop();
    await this.scheduler.stop();
    await others;
    await this.#garbage.done;
    // A catalog may still be on its way to the disk.
    await this.#inTurn(() => {});
    for (const timers of [this.#retries, this.holds, this.trials, this.#abandonment]) timers.stop();
    await this.journal.close();
  }

  #mayStart(step: Step): boolean {
    if (this.shutdown.current) return false;
    if (this.#state !== 'started' || this.catalogs.incomplete || this.#abandonment.blocks(step)) return false;
    if (this.#waitsForTask(step)) return false;
    return this.#mayRunOnce || !step.once || !step.enforce || this.once.outcomeOf(step) !== undefined;
  }

  /**
   * A task's hold makes drift show as drift. But a new version must not count as tried, or a rollout would judge it. So
   * that waits in its queue, and its policy is converging until the task has ended.
   */
  #waitsForTask(step: Step): boolean {
    if (!this.holds.reservation || !step.enforce || !step.lane.due.has(step)) return false;
    const isNews = !step.hasConverged || this.#notifications.owedTo(this.plan, step) !== undefined;
    return isNews && this.holds.reservation.covers(step);
  }

  #adopt(catalog: Catalog): void {
    const { current } = this.catalogs;
    const withDormant = current && { ...current, policies: [...this.#reverts.dormantEntries(), ...current.policies] };
    const rolledBack = rolledBackBetween(withDormant, catalog);
    this.trials.follow(current, catalog, rolledBack.restored);
    this.catalogs.adopt(catalog);
    if (isRetried(current, catalog) && !this.shutdown.current) this.#rebootCauses.forgetAll();
    if (isRetried(current, catalog)) this.retryTroubled('due');
    else this.#recheckTroubled();
    this.#move({ abandoned: rolledBack.abandoned, from: current?.version ?? 0 }, rolledBack);
    finishUpgrade(this.journal, this.plan);
  }

  #trialExpired(key: string): void {
    const namespaces = new Set(this.plan.lanes.flatMap((lane) => (lane.key === key ? lane.namespace : [])));
    // What is under way may hang for the very reason that no server can be reached.
    this.#move(
      { unconfirmed: { key, since: this.trials.get(key)?.since ?? 0 } },
      { namespaces, reaches: (policy) => policyKey(policy) === key },
    );
  }

  /** A hold may have ended, and then the step that it stopped is due. */
  #recheckTroubled(): void {
    for (const step of this.plan.troubled()) {
      const isFreed = step.enforce && step.trouble?.status === 'drifted' && !this.holds.on(step);
      this.scheduler.mark(step, isFreed ? 'due' : undefined);
    }
  }

  #move(cause: Cause, back: Pick<RolledBack, 'namespaces' | 'reaches'>): void {
    this.#replan(cause);
    this.#abandonment.wentBack(back);
    this.#garbage.moved();
    if (this.#state === 'started') this.#planChanged();
  }

  /** Makes the scheduler work on the catalog that the journal has. */
  #replan(cause?: Cause): void {
    const { plan, added, hasMoved } = this.#planner.next(this.plan, cause);
    this.redaction.follow(plan.order);
    this.once.prune([...plan.live.steps, ...plan.declared.dormant.steps]);
    const isUnprotected = this.holds.refresh();
    this.scheduler.load(plan);
    for (const step of added) this.scheduler.mark(step, 'due');
    if (hasMoved || isUnprotected) markPurges(this.scheduler);
  }

  #planChanged(): void {
    this.#intents.keepOnly(this.plan.order);
    this.hooks.onPlan?.();
    this.updateProgress(this.plan.lanes);
  }
}

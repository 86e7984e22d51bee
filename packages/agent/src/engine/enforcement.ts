import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import { bodiesOf } from '@trueup/shared/protocol/keys';
import type { Disk } from '../journal/disk.ts';
import { type Journal, type Table, unwritable } from '../journal/journal.ts';
import { PolicyBodies } from '../journal/policy-bodies.ts';
import type { Provider } from '../providers/provider.ts';
import type { FetchedPolicy } from './enforcer.ts';
import { type Cause, install, markPurges } from './install.ts';
import type { Hooks, Parts } from './parts.ts';
import { type MakeCustomProvider, ProviderRegistry } from './plan/provider-registry.ts';
import { rolledBackBetween } from './plan/rollbacks.ts';
import type { Lane, Step } from './plan/step.ts';
import { Machine, type MachineOptions } from './run/machine.ts';
import { Verdicts } from './run/outcomes.ts';
import { runBatch } from './run/run-batch.ts';
import { markChecksDue } from './schedule/checks.ts';
import { Scheduler } from './schedule/scheduler.ts';
import { Collector } from './state/collector.ts';
import { finishUpgrade } from './state/format-1.ts';
import { Holds } from './state/holds.ts';
import { Intents } from './state/intents.ts';
import { Notifications } from './state/notifications.ts';
import { OnceMemory } from './state/once-memory.ts';
import { recordProgress } from './state/progress.ts';
import { Secrecy } from './state/redaction.ts';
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

/** Brings the machine to the catalog in the journal. It knows neither of servers nor of events. */
export class Enforcement implements Parts {
  readonly clock: Clock;
  readonly log: Log;
  readonly bodies: PolicyBodies;
  readonly machine: Machine;
  readonly providers: ProviderRegistry;
  readonly scheduler: Scheduler;
  readonly intents: Intents;
  readonly notifications: Notifications;
  readonly verdicts: Verdicts;
  readonly holds: Holds;
  readonly once: OnceMemory;
  readonly secrecy: Secrecy;
  readonly trials: Trials;
  /** A policy of the held catalog can't be read. Nothing is enforced then: a purge would take its files. */
  incomplete = false;

  readonly #catalogs: Table<Catalog>;
  #state: 'waiting' | 'started' | 'stopped' = 'waiting';
  #mayRunOnce = false;
  readonly #collector: Collector;
  /** Taking a catalog and collecting garbage take turns. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    readonly journal: Journal,
    options: EnforcementOptions,
    readonly hooks: Hooks,
  ) {
    const { clock, log } = options;
    this.clock = clock;
    this.log = log;
    this.#catalogs = journal.table('catalogs');
    this.bodies = new PolicyBodies(options.disk);
    this.machine = new Machine(options.machine, clock, log);
    this.providers = new ProviderRegistry(options.providers, options.machine.root, options.customProvider);
    this.scheduler = new Scheduler({
      clock,
      run: (batch) => runBatch(this, batch),
      mayStart: (step) => this.#mayStart(step),
      onBatchEnd: ({ steps }) => this.takeStock(steps.slice(0, 1).map(({ lane }) => lane)),
    });
    this.once = new OnceMemory(journal, options.digestKey, () => clock.id());
    this.intents = new Intents(journal, clock, this.once, hooks.onOperation);
    this.notifications = new Notifications(journal, this.scheduler);
    this.verdicts = new Verdicts(this);
    this.#collector = new Collector(this, (work) => this.#inTurn(work));
    this.secrecy = new Secrecy(journal);
    this.holds = new Holds(journal, clock, () => this.holdsChanged());
    this.trials = new Trials(journal, clock, (key) => {
      this.#move({ unconfirmed: { key, since: this.trials.get(key)?.since ?? 0 } });
      // What is under way may hang for the very reason that no server can be reached.
      this.scheduler.overtake(key);
    });
  }

  get held(): Catalog | undefined {
    return this.#catalogs.get('held');
  }

  /** Takes up where the last process stopped. Nothing is observed or changed before `start`. */
  async load(parsed: FetchedPolicy[] = []): Promise<void> {
    const known = new Map(parsed.map(({ digest, policy }) => [digest, policy]));
    const loadAll = async (digests: string[]): Promise<boolean> =>
      (await Promise.all(digests.map((digest) => this.bodies.load(digest, known.get(digest))))).every(Boolean);
    const digestsIn = (catalog?: Catalog): string[] => (catalog ? bodiesOf(catalog).map(({ digest }) => digest) : []);
    const incoming = this.#catalogs.get('incoming');
    this.incomplete = !(await loadAll(digestsIn(this.held)));
    await loadAll([...this.trials.earlierDigests(), ...this.journal.table('dormant').rows.keys()]);
    const hasIncoming = incoming && (await loadAll(digestsIn(incoming)));
    this.trials.dropUnless((digest) => this.bodies.get(digest) !== undefined);
    install(this);
    if (!this.incomplete) finishUpgrade(this.journal, this.scheduler.plan);
    // A retry that was already on disk came before whatever the crash interrupted.
    if (hasIncoming) this.once.follow(this.held, incoming);
    this.notifications.raise(this.intents.recover());
    if (hasIncoming) this.#adopt(incoming);
    else this.#catalogs.delete('incoming');
  }

  start(): void {
    this.#state = 'started';
    this.trials.resume();
    this.#planChanged();
    this.scheduler.wake();
  }

  /** There is no more word to wait for on which run-once commands have run. */
  allowOnce(): void {
    this.#mayRunOnce = true;
    this.scheduler.wake();
  }

  take(catalog: Catalog, fetched: FetchedPolicy[]): Promise<boolean> {
    return this.#inTurn(async () => {
      const isNewer = this.incomplete || catalog.version > (this.held?.version ?? 0);
      if (!isNewer || this.#state === 'stopped') return false;
      await this.#store(catalog, fetched);
      this.once.follow(this.held, catalog);
      this.#adopt(catalog);
      return true;
    });
  }

  /** Tries everything that isn't converged again, without waiting for its backoff. */
  retryTroubled(urgency?: 'due'): void {
    for (const lane of this.scheduler.plan.lanes) {
      for (const step of lane.troubled) {
        step.pace = undefined;
        this.scheduler.mark(step, urgency);
      }
    }
  }

  holdsChanged(): void {
    if (this.holds.refresh()) markPurges(this);
    this.#recheckDrifted();
    this.hooks.onChange?.();
  }

  /** Draws the conclusions from how these lanes stand. */
  takeStock(lanes: Lane[]): void {
    const version = this.held?.version;
    if (version === undefined || this.#state !== 'started' || this.incomplete) return;
    this.verdicts.startTimers();
    markChecksDue(this.scheduler, lanes);
    for (const lane of lanes) {
      if (lane.due.size === 0 && lane.entry)
        recordProgress(this.journal.table('progress'), lane, version, lane.troubled);
    }
    const all = this.scheduler.plan.lanes;
    if (all.every((lane) => lane.due.size === 0)) this.journal.table('numbers').set('appliedVersion', version);
    this.trials.endFinished((key) => {
      const lane = all.find((each) => each.key === key);
      return !lane || (lane.due.size + lane.troubled.size === 0 && !this.notifications.isAnyDue(lane.namespace));
    });
    this.#collector.consider();
    this.hooks.onChange?.();
  }

  /** Resolves when nothing more can be done for now. */
  async settled(): Promise<void> {
    await this.scheduler.idle();
    await this.#collector.done;
  }

  async stop(): Promise<void> {
    this.#state = 'stopped';
    await this.scheduler.stop();
    await this.#collector.done;
    await this.#turn;
    for (const part of [this.verdicts, this.holds, this.trials]) part.stop();
    await this.journal.close();
  }

  #mayStart(step: Step): boolean {
    if (this.#state !== 'started' || this.incomplete) return false;
    return this.#mayRunOnce || !step.once || !step.enforce || this.once.outcomeOf(step) !== undefined;
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Moving to a catalog changes much in memory, so it is made durable first, while there is nothing to take back. */
  async #store(catalog: Catalog, fetched: FetchedPolicy[]): Promise<void> {
    try {
      for (const { digest, body, policy } of fetched) await this.bodies.add(digest, body, policy);
    } catch (error) {
      throw unwritable(error);
    }
    const lacking = bodiesOf(catalog).find(({ digest }) => !this.bodies.get(digest));
    if (lacking) throw new TrueupError('policy-missing', `The catalog came without the policy "${lacking.policy}".`);
    this.#catalogs.set('incoming', catalog);
    await this.journal.flush().catch((error) => {
      this.#catalogs.delete('incoming');
      throw error;
    });
  }

  #adopt(catalog: Catalog): void {
    const { held } = this;
    const dormant = [...this.journal.table('dormant').rows.values()].map(({ entry }) => entry);
    const { abandoned, restored } = rolledBackBetween(
      held && { ...held, policies: [...dormant, ...held.policies] },
      catalog,
    );
    this.trials.follow(held, catalog, this.bodies, restored);
    this.#catalogs.set('held', catalog);
    this.#catalogs.delete('incoming');
    if (held && catalog.retryAt > held.version) this.retryTroubled('due');
    else this.#recheckDrifted();
    this.incomplete = false;
    this.#move({ abandoned, from: held?.version ?? 0 });
    finishUpgrade(this.journal, this.scheduler.plan);
  }

  /** A hold may have ended. */
  #recheckDrifted(): void {
    for (const lane of this.scheduler.plan.lanes) {
      for (const step of lane.troubled) {
        const isFreed = step.enforce && step.trouble?.status === 'drifted' && !this.holds.on(step);
        this.scheduler.mark(step, isFreed ? 'due' : undefined);
      }
    }
  }

  #move(cause: Cause): void {
    install(this, cause);
    this.#collector.moved();
    if (this.#state === 'started') this.#planChanged();
  }

  #planChanged(): void {
    this.intents.keepOnly(this.scheduler.plan.order);
    this.hooks.onPlan?.();
    this.takeStock(this.scheduler.plan.lanes);
  }
}

import type { Cancel, Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import { appendOnce, groupByEach } from '@trueup/shared/group-by';
import type { Log } from '@trueup/shared/log';
import type { Provider, ProviderContext, Watch } from '../../providers/provider.ts';
import type { PathWatch, Watcher } from '../../watchers/watcher.ts';
import type { Step } from '../plan/step.ts';

/** An editor truncates a file and then writes it. Looking in between would show, and repair, a state it never meant. */
const settleMs = 5;
const soonestCheckMs = 500;
const defaultFullCheckMs = 600_000;
/** While some paths can't be watched, the full check is all that finds their drift. */
const unwatchedFullCheckMs = 30_000;

export interface DriftSignalOptions {
  clock: Clock;
  log: Log;
  watcher: Watcher;
  fullCheckMs: number | undefined;
  context: ProviderContext;
  /** These may have drifted. `routine`: there is no sign of it, but their time has come. */
  suspect(steps: Iterable<Step>, reason?: 'routine'): void;
  /** A full check begins, or `unwatched` has changed. */
  onCheck(): void;
}

interface Subscription {
  steps: Step[];
  byEvent: Map<string, Step[]>;
  stopEvents?: () => void;
  cancelRecheck?: Cancel;
}

const watchesOf = (step: Step): Watch[] => [...step.watches, ...(step.foundWatches ?? [])];

const eventsOf = (step: Step): string[] => watchesOf(step).flatMap((watch) => ('event' in watch ? watch.event : []));

/** Turns file events, providers' events and timers into steps that should be observed again. */
export class DriftSignals {
  /** Why some paths can't be watched. */
  unwatched: string | undefined;
  #steps: readonly Step[] = [];
  readonly #watches = new Map<string, PathWatch>();
  #byWatch = new Map<PathWatch, Step[]>();
  readonly #subscriptions = new Map<Provider, Subscription>();
  readonly #signalled = new Set<Step[]>();
  #stopped = false;
  #cancelSettle: Cancel | undefined;
  #cancelFullCheck: Cancel | undefined;

  constructor(private readonly options: DriftSignalOptions) {}

  follow(steps: readonly Step[]): void {
    if (this.#stopped) return;
    this.#steps = steps;
    this.#watches.clear();
    this.#byWatch = groupByEach(steps, (step) =>
      watchesOf(step).flatMap((watch) => ('path' in watch ? this.#shared(watch) : [])),
    );
    this.#subscribe();
    this.#watchPaths();
    if (!this.#cancelFullCheck) this.#planFullCheck();
  }

  /** Adds the watches that only observing reveals. Those that no longer apply stay as hints, until the next `follow`. */
  watchFound(step: Step): void {
    if (step.revert) return;
    const byEvent = step.provider && this.#subscriptions.get(step.provider)?.byEvent;
    for (const watch of step.foundWatches ?? []) {
      if ('event' in watch) {
        if (byEvent) appendOnce(byEvent, watch.event, step);
        continue;
      }
      const shared = this.#shared(watch);
      if (!this.#byWatch.has(shared)) this.options.watcher.add(shared);
      appendOnce(this.#byWatch, shared, step);
    }
    // It may have changed between the look and the watch.
    this.#signal([step]);
  }

  /** The watches are made anew too: a mount hides a folder without any event. */
  checkAll(reason?: 'routine'): void {
    if (this.#stopped) return;
    this.#watchPaths();
    this.#planFullCheck();
    this.options.suspect(this.#steps, reason);
    this.options.onCheck();
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelSettle?.();
    this.#cancelFullCheck?.();
    for (const provider of this.#subscriptions.keys()) this.#unsubscribe(provider);
    this.options.watcher.close();
  }

  /** One object for all equal watches. */
  #shared(watch: PathWatch): PathWatch {
    const key = `${watch.depth ?? ''}${watch.path}`;
    const shared = this.#watches.get(key) ?? watch;
    this.#watches.set(key, shared);
    return shared;
  }

  #watchPaths(): void {
    const { watcher, log } = this.options;
    const known = this.unwatched;
    this.unwatched = undefined;
    watcher.watch([...this.#byWatch.keys()], {
      changed: (watch) => this.#signal(this.#byWatch.get(watch)),
      overflowed: () => {
        log.warn({}, 'A burst of file events may have overflowed the inotify queue. Checking everything.');
        this.checkAll();
      },
      incomplete: (reason) => {
        if (this.unwatched) return;
        this.unwatched = `${reason} Drift there is found by a full check, every ${unwatchedFullCheckMs / 1000} seconds.`;
        if (known) return;
        log.warn({}, this.unwatched);
        this.#planFullCheck();
        this.options.suspect(this.#steps);
        this.options.onCheck();
      },
    });
  }

  #planFullCheck(): void {
    const { clock, fullCheckMs = defaultFullCheckMs } = this.options;
    const ms = this.unwatched ? Math.min(fullCheckMs, unwatchedFullCheckMs) : fullCheckMs;
    this.#cancelFullCheck?.();
    this.#cancelFullCheck = clock.after(this.#jittered(ms), () => this.checkAll('routine'));
  }

  #jittered(ms: number): number {
    return ms * (0.75 + this.options.clock.random() / 2);
  }

  #signal(steps: Step[] | undefined): void {
    if (!steps || this.#stopped) return;
    this.#signalled.add(steps);
    this.#cancelSettle ??= this.options.clock.after(settleMs, () => {
      this.#cancelSettle = undefined;
      for (const each of this.#signalled) this.options.suspect(each);
      this.#signalled.clear();
    });
  }

  #subscribe(): void {
    const wanted = groupByEach(this.#steps, ({ provider }) => (provider ? [provider] : []));
    for (const provider of this.#subscriptions.keys()) if (!wanted.has(provider)) this.#unsubscribe(provider);
    for (const [provider, steps] of wanted) {
      const known = this.#subscriptions.get(provider);
      const current = { steps, byEvent: groupByEach(steps, eventsOf) };
      if (known) Object.assign(known, current);
      else this.#start(provider, current);
      if (!known || provider.kind === 'check')
        this.#planRecheck(provider, known ?? current, this.options.clock.elapsed());
    }
  }

  #start(provider: Provider, subscription: Subscription): void {
    const { context, log } = this.options;
    this.#subscriptions.set(provider, subscription);
    try {
      subscription.stopEvents = provider.events((event) => this.#signal(subscription.byEvent.get(event)), context);
    } catch (error) {
      log.warn({ type: provider.type }, `Only the full check will find this type's drift: ${messageOf(error)}`);
    }
  }

  /** A new catalog is when checks are most likely to fail, and a short soak must see that, so they start out frequent. */
  #planRecheck(provider: Provider, subscription: Subscription, since: number): void {
    const { clock } = this.options;
    subscription.cancelRecheck?.();
    if (!provider.recheckMs) return;
    const eagerMs =
      provider.kind === 'check' ? Math.max(soonestCheckMs, (clock.elapsed() - since) / 8) : provider.recheckMs;
    subscription.cancelRecheck = clock.after(this.#jittered(Math.min(eagerMs, provider.recheckMs)), () => {
      this.options.suspect(subscription.steps, 'routine');
      this.#planRecheck(provider, subscription, since);
    });
  }

  #unsubscribe(provider: Provider): void {
    const subscription = this.#subscriptions.get(provider);
    this.#subscriptions.delete(provider);
    subscription?.cancelRecheck?.();
    subscription?.stopEvents?.();
  }
}

import type { Action } from '@trueup/shared/protocol/report';
import { Failure, type Notified, type ProviderContext, sideEffects } from '../../providers/provider.ts';
import type { PlannedMove } from '../plan/departures.ts';
import type { Notifier, Plan } from '../plan/plan.ts';
import type { Lane, Step, Trouble, Vertex } from '../plan/step.ts';
import { type StepIndex, withAncestors } from '../plan/step-index.ts';
import { mayRequireReboot } from '../schedule/rechecks.ts';
import { batchesOf } from '../schedule/scheduler.ts';
import type { AbandonedOutputs } from '../state/abandoned-outputs.ts';
import { Notifications } from '../state/notifications.ts';
import type { OnceMemory } from '../state/once-memory.ts';
import { decide, type Situation } from './decide.ts';
import type { Machine } from './machine.ts';
import { observe } from './provider-calls.ts';

/** Undefined: it is as declared. `why` is the agent's own words, so it is shown for a sensitive resource too. */
export type Finding =
  { action: Action; diff: string; removes?: string[]; redirects?: true; why?: string } | Failure | undefined;

export interface ForecastOptions {
  signal: AbortSignal;
  /** For the gate: nothing that the site supplies may run, unless the current catalog has it already. */
  gate: boolean;
  /** The steps of the current catalog, which a new catalog may replace during the forecast. */
  current(): StepIndex;
  /** Steps of the current catalog that were just seen to be as declared. */
  unchanged: ReadonlySet<Step>;
}

function unknown(step: Step, why: string): Finding {
  return { action: 'unknown', diff: step.ask((provider, resource) => provider.describe(resource)) ?? '', why };
}

function whyItWaits({ resource }: Step, { status, message = '' }: Trouble): string {
  if (status === 'unknown') return 'It was interrupted, and waits for a retry.';
  return resource.pending ?? (resource.withheld ? "It reads a secret that the host doesn't have yet." : message);
}

function whyNotRun({ custom, isCheck }: Step): string {
  if (custom) return "Its provider is new to this host, and a plan runs no code that the host doesn't have yet.";
  if (isCheck) return 'The check is new or changed, and a plan runs no such check.';
  return "Its guards are new or changed, and a plan runs no command that the host doesn't have yet.";
}

/** What a run of a plan would do, step by step, with each step knowing what the earlier ones would have made. */
export class Forecast {
  readonly findings = new Map<Step, NonNullable<Finding>>();
  readonly #planned = new Set<string>();
  readonly #currentProviders: Set<Step['provider']>;
  readonly #context: ProviderContext;
  readonly #plan: Plan;
  readonly #notified: Notifications;
  /** What steps would notify that may or may not change. */
  readonly #perhapsNotified = new Notifications();
  readonly #changedLanes = new Set<Lane>();
  /** Paths that earlier steps would remove. */
  readonly #removed = new Set<string>();
  /** Paths that would come to hold or lead to other files than a look finds now, each with the step that does that. */
  readonly #redirected = new Map<string, Step>();

  constructor(
    private readonly move: PlannedMove,
    machine: Machine,
    notifications: Notifications,
    private readonly once: OnceMemory,
    private readonly outputs: AbandonedOutputs,
    private readonly options: ForecastOptions,
  ) {
    this.#plan = move.plan;
    this.#context = machine.previewContext(move.after, options.signal, this.#planned);
    this.#currentProviders = new Set(options.current().steps.map((step) => step.provider));
    this.#notified = notifications.copy();
  }

  async run(): Promise<void> {
    for (const batch of batchesOf(this.#plan.order)) {
      const found = new Map(batch.map((step) => [step, this.#withoutLook(step)]));
      const open = batch.filter((step) => found.get(step) === 'observe');
      const notified = open.map((step) => this.#isNotified(step) !== false);
      const observations = await observe(open, this.#context, notified);
      for (const [at, step] of open.entries()) found.set(step, this.#afterLook(step, observations[at]));
      for (const [step, finding] of found) if (finding !== 'observe') this.#note(step, finding);
      this.#notify(batch);
    }
    this.#doubtReboots();
    // A step that came before a changed link or mount finds other files afterwards, and repairs them.
    if (this.#redirected.size === 0) return;
    for (const step of this.#plan.order)
      if (!this.findings.has(step) && this.#redirectionOf(step)) this.#note(step, undefined);
  }

  /** The system is asked again after any package or command, whichever policy has it and wherever it comes in the order. */
  #doubtReboots(): void {
    if (![...this.findings.keys()].some(mayRequireReboot)) return;
    for (const step of this.#plan.order) {
      const isAsked = step.reboot?.onlyIfRequired && (!step.reboot.onlyIfNotified || this.#isNotified(step));
      if (!isAsked || !step.enforce || this.findings.has(step)) continue;
      this.#note(step, unknown(step, 'It happens if the system requires it after the other changes.'));
      this.#notify([step]);
    }
  }

  #isNotified(step: Step): Notified {
    return this.#notified.kindOf(step, this.#notified.owedTo(this.#plan, step));
  }

  /** It has no hold, obstacle or backoff. Those only delay a change, and a preview must show all that may come. */
  #situationOf(step: Step, look?: Situation['look']): Situation {
    const deferred = this.move.after.defers(step);
    return { notified: this.#isNotified(step), ran: this.once.outcomeOf(step), deferred, look };
  }

  #withoutLook(step: Step): Finding | 'observe' {
    const decision = decide(step, this.#situationOf(step));
    if (decision.kind === 'invalid') return new Failure(decision.message);
    if (!step.enforce || this.#isDoneByTwin(step)) return undefined;
    if (decision.kind === 'wait') return unknown(step, whyItWaits(step, decision.trouble));
    if (decision.kind !== 'observe') return undefined;
    // A run would observe it now. A preview may not be allowed to, or may know the answer.
    const { gate, current, unchanged } = this.options;
    const same = current()
      .inNamespace(step.lane.namespace, step.id)
      .find((other) => other.provider === step.provider && other.sameAs(step));
    if (gate && !same && !step.revert && this.#runsNewCode(step)) return unknown(step, whyNotRun(step));
    // A check tests the machine after the changes. One that fails now must not block the change that fixes it.
    if (step.isCheck && (gate || this.#changedLanes.has(step.lane))) return undefined;
    // What a purge removes depends on the other resources, so an equal spec says nothing about it.
    return same && unchanged.has(same) && !this.#isNotified(step) && !step.purges ? undefined : 'observe';
  }

  #afterLook(step: Step, observed: unknown): Finding {
    step.findWatches(observed);
    const decision = decide(step, this.#situationOf(step, { observed }));
    if (decision.kind === 'change') return decision.difference;
    return decision.kind === 'fail' || decision.kind === 'give-up' ? decision.failure : undefined;
  }

  /** A run would find it converged, since the same resource in another policy comes first. */
  #isDoneByTwin(step: Step): boolean {
    return !step.revert && this.#plan.live.twinsOf(step).some((twin) => this.findings.has(twin) && twin.sameAs(step));
  }

  #runsNewCode(step: Step): boolean {
    if (step.custom) return !this.#currentProviders.has(step.provider);
    return step.isCheck || step.ask((provider, it) => provider.runsSiteCode(it)) === true;
  }

  #redirectionOf(step: Step): string | undefined {
    if (this.#redirected.size === 0 || !step.enforce || step.revert || step.isCheck) return undefined;
    const by = [...withAncestors(step.paths)].flatMap((path) => this.#redirected.get(path) ?? []);
    const cause = by.find((other) => other.id !== step.id && (!other.revert || other.path === step.path));
    return cause && `It may find other files once ${cause.id} has changed.`;
  }

  /** A look at the files that are there now can't tell what will be done to the ones that take their place. */
  #withRedirection(step: Step, finding: Finding): Finding {
    const why = this.#redirectionOf(step);
    if (why === undefined || finding instanceof Failure || finding?.action === 'unknown') return finding;
    return finding && !step.dependsOnNeighbours ? { ...finding, why } : unknown(step, why);
  }

  /** Why a step that has nothing to do now may have something by the time that its turn comes. */
  #doubt(step: Step): Finding {
    if (!step.enforce || step.revert?.record.onlyIfNotified === false) return undefined;
    if (this.outputs.of(step))
      return unknown(step, 'It ran to its end after a rollback. Its output is remembered now.');
    if (this.#perhapsNotified.owedTo(this.#plan, step) !== undefined) {
      return unknown(step, 'It runs if a resource that notifies it turns out to change.');
    }
    if (step.purges && this.move.after.undecidedIn(`${step.resource.name}/`)) {
      return unknown(step, "What it purges can't be told while the path of a resource that has to wait isn't known.");
    }
    const isGuarded = step.ask((provider, resource) => provider.isGuarded(resource, this.#isNotified(step) !== false));
    if (!isGuarded || !this.#mayGuardsChange(step)) return undefined;
    return unknown(step, 'Its guards say no now, and are asked again after the changes that come before it.');
  }

  #mayGuardsChange(step: Step): boolean {
    if ([...withAncestors(step.relatedPaths)].some((path) => this.#removed.has(path))) return true;
    if (!step.ask((provider, resource) => provider.runsSiteCode(resource))) return false;
    const follows = ({ before }: Vertex): boolean =>
      before.some(({ from }) => (from.step ? this.findings.has(from.step) : follows(from)));
    return this.#changedLanes.has(step.lane) || follows(step.vertex);
  }

  #note(step: Step, seen: Finding): void {
    // A revert that can't be done is reported and given up, so it is no reason to refuse the candidate.
    const isKept = step.revert && seen instanceof Failure;
    const finding: Finding = isKept
      ? { action: 'unknown', diff: seen.message }
      : this.#withRedirection(step, seen ?? this.#doubt(step));
    if (!finding) return;
    this.findings.set(step, finding);
    if (finding instanceof Failure || step.isCheck) return;
    this.#changedLanes.add(step.lane);
    for (const thing of step.provides) this.#planned.add(thing);
    const removed = [...(finding.action === 'delete' ? step.ownPaths : []), ...(finding.removes ?? [])];
    for (const path of removed) this.#removed.add(path.replace(/\/$/, ''));
    // A revert of a whole file also takes with it what edits had found there.
    const restoresFile = step.revert && step.path === step.resource.name;
    if (finding.redirects || restoresFile) this.#redirected.set(step.resource.name, step);
    if (finding.action !== 'unknown') return;
    // There is no telling what it would make.
    for (const thing of [step.id, `path:${step.resource.name}`, sideEffects]) this.#planned.add(thing);
  }

  #notify(batch: Step[]): void {
    const certain: Notifier[] = [];
    const possible: Notifier[] = [];
    for (const step of batch) {
      const finding = this.findings.get(step);
      if (!finding || finding instanceof Failure || step.isCheck) continue;
      (finding.action === 'unknown' ? possible : certain).push(this.#plan.notifierOf(step));
    }
    this.#notified.raise(this.#plan, certain);
    this.#perhapsNotified.raise(this.#plan, possible);
  }
}

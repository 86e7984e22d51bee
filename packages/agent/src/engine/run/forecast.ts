import { Failure, type Notified, type ProviderContext, sideEffects } from '../../providers/provider.ts';
import type { Parts } from '../parts.ts';
import type { Declared } from '../plan/declared.ts';
import type { Vertex } from '../plan/graph.ts';
import type { Plan } from '../plan/plan.ts';
import type { Lane, Step } from '../plan/step.ts';
import { pathsOf, withAncestors } from '../plan/step-index.ts';
import { owedKey, replacesCode } from '../state/notifications.ts';
import { batchesOf, type Finding, survey } from './survey.ts';

export interface ForecastOptions {
  /** All that the host would hold, that of other namespaces included. */
  all: Declared;
  signal: AbortSignal;
  /** For the gate: nothing that the site supplies may run, unless the held catalog has it already. */
  gate: boolean;
  /** Held steps that were just seen to be as declared. */
  unchanged: ReadonlySet<Step>;
}

function unknown(step: Step, why: string): Finding {
  return { action: 'unknown', diff: step.ask((provider, resource) => provider.describe(resource)) ?? '', why };
}

function whyNotRun({ custom, provider }: Step): string {
  if (custom) return "Its provider is new to this host, and a plan runs no code that the host doesn't have yet.";
  if (provider?.kind === 'check') return 'The check is new or changed, and a plan runs no such check.';
  return "Its guards are new or changed, and a plan runs no command that the host doesn't have yet.";
}

/** What a run of a plan would do, step by step, with each step knowing what the earlier ones would have made. */
export class Forecast {
  readonly findings = new Map<Step, NonNullable<Finding>>();
  readonly #planned = new Set<string>();
  readonly #heldProviders: Set<Step['provider']>;
  readonly #context: ProviderContext;
  /** The targets that would be notified, and those that might be, by `owedKey`. */
  readonly #notified = new Set<string>();
  readonly #restarted = new Set<string>();
  readonly #perhapsNotified = new Set<string>();
  readonly #changedLanes = new Set<Lane>();
  /** Paths that earlier steps would remove. */
  readonly #removed = new Set<string>();
  /** Paths that would come to hold or lead to other files than a look finds now, each with the step that does that. */
  readonly #redirected = new Map<string, Step>();

  constructor(
    private readonly parts: Parts,
    private readonly plan: Plan,
    private readonly options: ForecastOptions,
  ) {
    this.#context = parts.machine.previewContext(options.all, options.signal, this.#planned);
    this.#heldProviders = new Set(parts.scheduler.plan.live.steps.map((step) => step.provider));
    for (const id of parts.journal.table('owed').rows.keys()) this.#notified.add(id);
    for (const id of parts.journal.table('restarts').rows.keys()) this.#restarted.add(id);
  }

  async run(): Promise<void> {
    for (const batch of batchesOf(this.plan.order)) {
      const foreseen = new Map(batch.map((step) => [step, this.#foresee(step)]));
      const open = batch.filter((step) => foreseen.get(step) === 'look');
      const seen = await survey(open, this.#context, (step) => this.#isNotified(step));
      for (const [step, known] of foreseen) this.#note(step, known === 'look' ? seen.get(step) : known);
      this.#notify(batch);
    }
    // What came before a link or a mount is repaired after it.
    if (this.#redirected.size === 0) return;
    for (const step of this.plan.order)
      if (!this.findings.has(step) && this.#redirectionOf(step)) this.#note(step, undefined);
  }

  #isNotified(step: Step): Notified {
    if (!this.#notified.has(owedKey(step)) || !this.plan.takesNotifications(step)) return false;
    return this.#restarted.has(owedKey(step)) ? 'restart' : true;
  }

  /** The finding, if it needs no look at the machine. */
  #foresee(step: Step): Finding | 'look' {
    const notified = this.#isNotified(step);
    if (step.defect) return new Failure(step.defect);
    if (step.cycle) return new Failure(`It is part of a dependency cycle: ${step.cycle}.`);
    if (!step.enforce || (step.revert?.record.onlyIfNotified && !notified)) return undefined;
    if (!step.rendered)
      return unknown(step, step.resource.pending ?? "It reads a secret that the host doesn't have yet.");
    const isDoneByTwin = this.plan.live.twinsOf(step).some((twin) => this.findings.has(twin) && twin.sameAs(step));
    if (isDoneByTwin && !step.revert) return undefined;
    const ran = notified ? undefined : this.parts.once.outcomeOf(step);
    if (ran) return ran === 'unknown' ? unknown(step, 'It was interrupted, and waits for a retry.') : undefined;
    const same = this.parts.scheduler.plan.live
      .withId(step.id)
      .find(
        (held) => held.lane.namespace === step.lane.namespace && held.provider === step.provider && held.sameAs(step),
      );
    if (this.options.gate && !same && !step.revert && this.#runsNewCode(step)) return unknown(step, whyNotRun(step));
    // A check judges the machine after the changes. One that fails now must not keep its own cure from going out.
    if (step.provider?.kind === 'check' && (this.options.gate || this.#changedLanes.has(step.lane))) return undefined;
    // What a purge removes depends on the other resources, so an equal spec says nothing about it.
    const isKnown = same && this.options.unchanged.has(same) && !notified && !step.provider?.purges(step.resource.spec);
    return isKnown ? undefined : 'look';
  }

  #runsNewCode(step: Step): boolean {
    if (step.custom) return !this.#heldProviders.has(step.provider);
    return step.provider?.kind === 'check' || step.ask((provider, it) => provider.runsSiteCode(it)) === true;
  }

  #redirectionOf(step: Step): string | undefined {
    if (this.#redirected.size === 0 || !step.enforce || step.revert || step.provider?.kind === 'check')
      return undefined;
    const by = [...withAncestors(step.paths)].flatMap((path) => this.#redirected.get(path) ?? []);
    const cause = by.find((other) => other.id !== step.id && (!other.revert || other.path === step.path));
    return cause && `It may find other files once ${cause.id} has changed.`;
  }

  /** A look at the files that are there now can't tell what will be done to the ones that take their place. */
  #withRedirection(step: Step, finding: Finding): Finding {
    const why = this.#redirectionOf(step);
    if (why === undefined || finding instanceof Failure || finding?.action === 'unknown') return finding;
    return finding && !step.mindsOthers ? { ...finding, why } : unknown(step, why);
  }

  /** Why a step that has nothing to do now may have something by the time that its turn comes. */
  #doubt(step: Step): Finding {
    if (!step.enforce || step.revert?.record.onlyIfNotified === false) return undefined;
    if (
      this.#perhapsNotified.size > 0 &&
      this.#perhapsNotified.has(owedKey(step)) &&
      this.plan.takesNotifications(step)
    ) {
      return unknown(step, 'It runs if a resource that notifies it turns out to change.');
    }
    if (step.provider?.purges(step.resource.spec) && this.options.all.undecidedIn(`${step.resource.name}/`)) {
      return unknown(step, "What it purges can't be told while the path of a resource that has to wait isn't known.");
    }
    const isGuarded = step.ask((provider, resource) => provider.isGuarded(resource, this.#isNotified(step) !== false));
    if (!isGuarded || !this.#mayTurnGuards(step)) return undefined;
    return unknown(step, 'Its guards say no now, and are asked again after the changes that come before it.');
  }

  #mayTurnGuards(step: Step): boolean {
    if ([...withAncestors(pathsOf(step))].some((path) => this.#removed.has(path))) return true;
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
    if (finding instanceof Failure || step.provider?.kind === 'check') return;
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
    const certain: Step[] = [];
    const possible: Step[] = [];
    for (const step of batch) {
      const finding = this.findings.get(step);
      if (!finding || finding instanceof Failure || step.provider?.kind === 'check') continue;
      (finding.action === 'unknown' ? possible : certain).push(step);
    }
    for (const [steps, ids] of [
      [certain, this.#notified],
      [certain.filter(replacesCode), this.#restarted],
      [possible, this.#perhapsNotified],
    ] as const) {
      const changes = steps.map((step) => ({
        id: step.id,
        isRevert: !!step.revert,
        notifies: this.plan.notifiedBy(step),
      }));
      for (const target of this.plan.targetsOf(changes)) ids.add(owedKey(target));
    }
  }
}

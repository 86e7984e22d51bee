import { Failure, type Notified, type ProviderContext, sideEffects } from '../providers/provider.ts';
import { replacesCode } from './notifications.ts';
import type { Parts } from './parts.ts';
import type { Plan } from './plan.ts';
import type { Lane, Step } from './step.ts';
import type { StepIndex } from './step-index.ts';
import { batchesOf, type Finding, survey } from './survey.ts';

export interface ForecastOptions {
  /** Every step that the host would hold, those of other namespaces included. */
  all: StepIndex;
  signal: AbortSignal;
  /** For the gate: nothing that the site supplies may run, unless the held catalog has it already. */
  gate: boolean;
  /** Held steps that were just seen to be as declared. */
  unchanged: ReadonlySet<Step>;
}

const unknown = (why: string): Finding => ({ action: 'unknown', diff: why });

/** What a run of a plan would do, step by step, with each step knowing what the earlier ones would have made. */
export class Forecast {
  readonly findings = new Map<Step, NonNullable<Finding>>();
  readonly #planned = new Set<string>();
  readonly #heldProviders: Set<Step['provider']>;
  readonly #context: ProviderContext;
  /** Ids that would be notified, and those that might be. */
  readonly #notified = new Set<string>();
  readonly #restarted = new Set<string>();
  readonly #perhapsNotified = new Set<string>();
  readonly #changedLanes = new Set<Lane>();

  constructor(
    private readonly parts: Parts,
    private readonly plan: Plan,
    private readonly options: ForecastOptions,
  ) {
    this.#context = parts.machine.context(() => options.all, options.signal, this.#planned);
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
  }

  #isNotified(step: Step): Notified {
    if (!this.#notified.has(step.id) || !this.plan.takesNotifications(step)) return false;
    return this.#restarted.has(step.id) ? 'restart' : true;
  }

  /** The finding, if it needs no look at the machine. */
  #foresee(step: Step): Finding | 'look' {
    const notified = this.#isNotified(step);
    if (step.defect) return new Failure(step.defect);
    if (step.cycle) return new Failure(`It is part of a dependency cycle: ${step.cycle}.`);
    if (!step.enforce || (step.revert?.record.onlyIfNotified && !notified)) return undefined;
    if (!step.rendered) return unknown(step.resource.pending ?? '');
    const isDoneByTwin = this.plan.live.twinsOf(step).some((twin) => this.findings.has(twin) && twin.sameAs(step));
    if (isDoneByTwin && !step.revert) return undefined;
    const ran = notified ? undefined : this.parts.once.outcomeOf(step);
    if (ran) return ran === 'unknown' ? unknown('It was interrupted, and waits for a retry.') : undefined;
    const same = this.parts.scheduler.plan.live
      .withId(step.id)
      .find(
        (held) => held.lane.namespace === step.lane.namespace && held.provider === step.provider && held.sameAs(step),
      );
    if (this.options.gate && !same && !step.revert && this.#runsNewCode(step)) return unknown('');
    // A check judges the machine after the changes. One that fails now must not keep its own cure from going out.
    if (step.provider?.judges && (this.options.gate || this.#changedLanes.has(step.lane))) return undefined;
    // What a purge removes depends on the other resources, so an equal spec says nothing about it.
    const isKnown = same && this.options.unchanged.has(same) && !notified && !step.resource.spec.purge;
    return isKnown ? undefined : 'look';
  }

  #runsNewCode(step: Step): boolean {
    if (step.custom) return !this.#heldProviders.has(step.provider);
    return step.provider?.judges === true || step.ask((provider, it) => provider.runsSiteCode?.(it)) === true;
  }

  #note(step: Step, seen: Finding): void {
    const perhaps = step.enforce && this.#perhapsNotified.has(step.id) && this.plan.takesNotifications(step);
    // A revert that can't be done is reported and given up, so it is no reason to refuse the candidate.
    const isKept = step.revert && seen instanceof Failure;
    const finding = isKept ? unknown(seen.message) : (seen ?? (perhaps ? unknown('') : undefined));
    if (!finding) return;
    this.findings.set(step, finding);
    if (finding instanceof Failure || step.provider?.judges) return;
    this.#changedLanes.add(step.lane);
    for (const thing of step.provides) this.#planned.add(thing);
    if (finding.action !== 'unknown') return;
    // There is no telling what it would make.
    for (const thing of [step.id, `path:${step.resource.name}`, sideEffects]) this.#planned.add(thing);
  }

  #notify(batch: Step[]): void {
    const certain: Step[] = [];
    const possible: Step[] = [];
    for (const step of batch) {
      const finding = this.findings.get(step);
      if (!finding || finding instanceof Failure || step.provider?.judges) continue;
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
      for (const target of this.plan.targetsOf(changes)) ids.add(target.id);
    }
  }
}

// The plan is what the host should have, as data. A catalog's policies become lanes, and their resources become steps.
// `graph.ts` joins the steps by their dependencies, and `order.ts` ranks them. `declared.ts` adds what is wanted but has
// to wait, and `departures.ts` decides what becomes of the resources that a new catalog drops. Nothing in this folder
// writes to the journal or changes the machine, so a preview builds its plan with the same code.
import { Declared } from './declared.ts';
import { Graph } from './graph.ts';
import { rankSteps } from './order.ts';
import type { Lane, Step } from './step.ts';
import { StepIndex } from './step-index.ts';

/** A change, made or expected, as far as it notifies. It outlives its step in the journal. */
export interface Notifier {
  id: string;
  isRevert: boolean;
  /** The file that it changes. */
  path?: string;
  notifies: [namespace: string, reference: string][];
}

/** The steps of one catalog and the reverts that are still to do, with their dependencies and their order. */
export class Plan {
  readonly live: StepIndex;
  /** Targets that have left the catalog, and stay only to be notified by the reverts that left with them. */
  readonly departedTargets: StepIndex;
  readonly graph: Graph;
  readonly order: Step[];
  /** The reboots that wait for nothing but the system's word. */
  readonly requirableReboots: Step[];
  #awaitingReverts: Set<Step> | undefined;
  #custom: Set<string> | undefined;

  constructor(
    readonly lanes: Lane[] = [],
    readonly declared: Declared = new Declared(new StepIndex(lanes.flatMap((lane) => lane.steps))),
  ) {
    this.live = declared.live;
    const reverts = lanes.flatMap((lane) => lane.reverts);
    this.departedTargets = new StepIndex(reverts.filter((step) => this.takesNotifications(step)));
    const steps = lanes.flatMap((lane) => lane.reverts.concat(lane.steps));
    this.graph = new Graph(steps, this.live, this.departedTargets);
    this.order = rankSteps(this.graph, steps);
    this.requirableReboots = this.live.steps.filter(({ reboot }) => reboot?.onlyIfRequired && !reboot.onlyIfNotified);
  }

  troubled(): Step[] {
    return this.lanes.flatMap((lane) => [...lane.troubled]);
  }

  /** A revert of a resource that stays leaves the notifications to that resource. */
  takesNotifications(step: Step): boolean {
    return (
      step.provider?.notifiable === true &&
      (!step.revert || this.live.inNamespace(step.lane.namespace, step.id).length === 0)
    );
  }

  /** Whether a target that has left is to be notified by a deferred revert. */
  awaitsRevert(step: Step): boolean {
    if (!step.revert?.record.onlyIfNotified) return false;
    this.#awaitingReverts ??= new Set(
      this.lanes
        .flatMap((lane) => lane.reverts.filter((revert) => this.declared.defers(revert)))
        .flatMap((revert) => this.notifiedBy(revert))
        .flatMap(([namespace, reference]) => this.departedTargets.reachedBy(namespace, reference)),
    );
    return this.#awaitingReverts.has(step);
  }

  /** The references that a change of the step notifies, with those of the same resource in other policies. */
  notifiedBy(step: Step): Notifier['notifies'] {
    return [step, ...(step.revert ? [] : this.live.twinsOf(step))].flatMap(({ lane, resource }) =>
      (resource.notify ?? []).map((reference): [string, string] => [lane.namespace, reference]),
    );
  }

  notifierOf(step: Step): Notifier {
    return {
      id: step.id,
      isRevert: step.revert !== undefined,
      path: step.changedFile,
      notifies: this.notifiedBy(step),
    };
  }

  /** Whether a site's own provider made the change. It may have the name of a built-in type, without its traits. */
  isCustom({ id, notifies }: Notifier): boolean {
    this.#custom ??= new Set(
      this.order.flatMap((step) => (step.provider?.kind === 'custom' ? `${step.lane.namespace} ${step.id}` : [])),
    );
    return notifies.some(([namespace]) => this.#custom?.has(`${namespace} ${id}`));
  }

  /** The steps that these changes notify. Each reference is resolved once, however many changes name it. */
  targetsOf(changes: Notifier[]): Set<Step> {
    const references = new Map<string, { members: Step[]; onlySource: string | undefined }>();
    for (const { id, isRevert, notifies } of changes) {
      for (const [namespace, reference] of notifies) {
        const key = `${isRevert} ${namespace} ${reference}`;
        const known = references.get(key);
        if (known && known.onlySource !== id) known.onlySource = undefined;
        if (known) continue;
        const departed = isRevert ? this.departedTargets.reachedBy(namespace, reference) : [];
        // A dormant target is owed its run for when it is back.
        const dormant = this.declared.dormant.reachedBy(namespace, reference);
        const active = [...this.live.reachedBy(namespace, reference), ...departed].filter(({ retired }) => !retired);
        references.set(key, { members: [...active, ...dormant], onlySource: id });
      }
    }
    return new Set(
      [...references.values()].flatMap(({ members, onlySource }) =>
        members.filter((step) => step.provider?.notifiable && step.id !== onlySource),
      ),
    );
  }
}

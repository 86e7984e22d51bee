import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '@trueup/shared/group-by';
import type { CatalogEntry, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { FetchedPolicy } from '../journal/policy-bodies.ts';
import { Declared } from './plan/declared.ts';
import { Departures, type Move, type PlannedMove } from './plan/departures.ts';
import { Plan } from './plan/plan.ts';
import { type FindProvider, Lane, revertStep, type Step, stepsOf } from './plan/step.ts';
import { StepIndex } from './plan/step-index.ts';
import type { Machine } from './run/machine.ts';
import type { Catalogs } from './state/catalogs.ts';
import type { ProgressLog } from './state/progress.ts';
import type { Reverts } from './state/reverts.ts';
import type { Trials } from './state/trials.ts';

/** What makes a move, beyond the catalog that the journal now has. */
export interface Cause extends Pick<Move, 'abandoned' | 'unconfirmed'> {
  /** The version of the catalog that the host leaves, if this is a move to another. */
  from?: number;
}

export interface Candidate {
  /** Which of the current policies it replaces. */
  replaces(lane: Pick<Lane, 'namespace' | 'policy'>): boolean;
  policies: FetchedPolicy[];
  /** Its manifest takes the place of that namespace's. */
  namespace: string;
  manifest?: RenderedPolicy;
  manifestsSince?: number;
}

const isSameBody = (a: CatalogEntry | undefined, b: CatalogEntry | undefined): boolean =>
  a?.digest === b?.digest && a?.since === b?.since && isDeepStrictEqual(a?.changed, b?.changed);

function laneIn(lanes: Map<string, Lane>, { namespace, policy }: Pick<Lane, 'namespace' | 'policy'>): Lane {
  const lane = lanes.get(policyKey({ namespace, policy })) ?? new Lane(namespace, policy);
  lanes.set(lane.key, lane);
  return lane;
}

/** Makes plans: for the catalog that the journal has, and for a candidate that is only previewed. */
export class Planner {
  constructor(
    private readonly catalogs: Catalogs,
    private readonly progress: ProgressLog,
    private readonly reverts: Reverts,
    private readonly trials: Trials,
    private readonly find: FindProvider,
    private readonly machine: Pick<Machine, 'protectState' | 'aliasesIn'>,
  ) {}

  /**
   * The plan that follows `previous`, with the steps that are new in it. Policies that didn't change keep their steps.
   * `cause` is absent at the start, when there is nothing to move away from. It doesn't await, so all that it journals
   * becomes durable together.
   */
  next(previous: Plan, cause?: Cause): { plan: Plan; added: Step[]; hasMoved: boolean } {
    const { catalogs, reverts, trials, find } = this;
    const catalog = catalogs.current;
    const entries = new Map(catalog?.policies.map((entry) => [policyKey(entry), entry]));
    const lanes = new Map(previous.lanes.map((lane) => [lane.key, lane]));
    for (const entry of entries.values()) laneIn(lanes, entry);
    const refilled = [...lanes.values()].filter((lane) => {
      lane.entry = entries.get(lane.key);
      const enforced = lane.entry && trials.enforced(lane.entry);
      if (isSameBody(lane.enforced, enforced)) return false;
      this.#fill(lane, enforced);
      if (cause) this.progress.carryOver(lane, previous.live);
      else this.progress.restore(lane);
      return true;
    });
    const live = new StepIndex([...lanes.values()].flatMap((lane) => lane.steps));
    const earlier = previous.declared;
    const after = new Declared(live, { manifests: catalogs.manifests(), unconfirmed: trials.unconfirmed(), find });
    after.dormant = cause ? earlier.dormant : new StepIndex(reverts.readDormant(catalogs.bodies, find));
    const hasMoved = cause !== undefined && (refilled.length > 0 || !after.hasSourcesOf(earlier));
    if (hasMoved) {
      const policies = [...lanes.values()].flatMap(
        ({ enforced }) => (enforced && catalogs.bodies.get(enforced.digest)) ?? [],
      );
      const departures = this.#departures(earlier, after, policies, catalog?.manifestsSince, cause);
      const earlierReverts = previous.lanes.flatMap((lane) => lane.reverts);
      after.dormant = new StepIndex(reverts.recordMove(departures, earlierReverts, live));
    }
    const newReverts = this.#fillReverts(lanes);
    this.progress.keepOnly((key) => entries.has(key));

    // The catalog's order, not the order of arrival, so that a restart changes nothing.
    const leaving = [...lanes.values()].filter((lane) => !lane.entry && lane.reverts.length > 0);
    const plan = new Plan([...leaving, ...[...entries.keys()].flatMap((key) => lanes.get(key) ?? [])], after);
    return { plan, added: newReverts.concat(...refilled.map((lane) => lane.steps)), hasMoved };
  }

  /** The move that `next` would make to the candidate. It journals nothing, and leaves the current steps alone. */
  candidate(current: Plan, { replaces, policies, namespace, manifest, manifestsSince }: Candidate): PlannedMove {
    const { find } = this;
    const lanes = new Map<string, Lane>();
    const candidate = policies.map(({ digest, policy }) => this.catalogs.asEnforced(digest, policy));
    for (const policy of candidate) {
      const lane = laneIn(lanes, { namespace: policy.namespace, policy: policy.name });
      lane.steps = this.#stepsOf(lane, policy);
    }
    const staying = new Set(lanes.values());
    const others = current.live.steps.filter((step) => !replaces(step.lane));
    const earlier = current.declared;
    const after = new Declared(new StepIndex(others.concat([...staying].flatMap((lane) => lane.steps))), {
      manifests: this.catalogs
        .manifests()
        .filter((each) => each.namespace !== namespace)
        .concat(manifest ?? []),
      unconfirmed: this.trials.unconfirmed().filter(({ namespace, name }) => !replaces({ namespace, policy: name })),
      find,
    });
    const departures = this.#departures(earlier, after, candidate, manifestsSince);
    const { reverts, dormant } = departures.plan();
    after.dormant = new StepIndex(dormant);

    // Reverts that a hold or a failure has delayed are still to come, unless the candidate wants their resources back.
    // One that the candidate defers was listed by the plan that dropped its resource, and isn't listed again.
    const cancelled = departures.cancelled(current.order.filter((step) => step.revert));
    const unfinished = current.order.flatMap((step) => {
      const isToCome = step.revert && !step.revert.done && !cancelled.has(step) && !after.defers(step);
      return isToCome && replaces(step.lane) ? step.revert.record : [];
    });
    for (const [at, revert] of [...unfinished, ...reverts].entries()) {
      const lane = laneIn(lanes, revert);
      lane.reverts.push(revertStep(lane, String(at), revert, find));
    }
    const leaving = [...lanes.values()].filter((lane) => !staying.has(lane));
    const replaced = departures.before.steps.filter((step) => replaces(step.lane));
    return { plan: new Plan([...leaving, ...staying]), earlier, after, departures, replaced };
  }

  #departures(
    earlier: Declared,
    after: Declared,
    policies: RenderedPolicy[],
    manifestsSince = Number.POSITIVE_INFINITY,
    { from = this.catalogs.current?.version ?? 0, ...cause }: Cause = {},
  ): Departures {
    const unenforced = policies.flatMap(({ namespace, name, enforce }) =>
      enforce ? [] : policyKey({ namespace, policy: name }),
    );
    return new Departures({
      ...cause,
      earlier,
      after,
      replaced: this.reverts.replaced,
      manifests: from >= manifestsSince ? after.sources.manifests : undefined,
      resyncedAt: this.catalogs.current?.resyncedAt,
      unenforced: new Set(unenforced),
      isAlias: this.machine.aliasesIn(after),
    });
  }

  #stepsOf(lane: Lane, policy: RenderedPolicy, entry?: CatalogEntry): Step[] {
    const steps = stepsOf(lane, policy, this.find, entry);
    this.machine.protectState(steps);
    return steps;
  }

  /** Replaces the lane's steps with those of this entry. */
  #fill(lane: Lane, entry: CatalogEntry | undefined): void {
    const policy = entry && this.catalogs.bodies.get(entry.digest);
    for (const step of lane.steps) step.retire();
    lane.enforced = policy && entry;
    lane.steps = policy ? this.#stepsOf(lane, this.catalogs.asEnforced(entry.digest, policy), entry) : [];
    lane.checks = lane.steps.filter((step) => step.isCheck);
    lane.hasProgressed = true;
  }

  /** Gives each lane a step for each of its reverts in the journal. Returns the new ones. */
  #fillReverts(lanes: Map<string, Lane>): Step[] {
    const records = this.reverts.unfinished;
    const byLane = groupBy(records, ([, record]) => laneIn(lanes, record));
    const added: Step[] = [];
    for (const lane of lanes.values()) {
      for (const step of lane.reverts) if (!records.has(step.key)) step.retire();
      const known = new Map(lane.reverts.map((step) => [step.key, step]));
      lane.reverts = (byLane.get(lane) ?? []).map(([key, record]) => {
        const step = known.get(key) ?? revertStep(lane, key, record, this.find);
        if (!known.has(key)) added.push(step);
        return step;
      });
    }
    return added;
  }
}

import type { Clock } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import type { CatalogEntry } from '@trueup/shared/protocol/catalog';
import type { Journal, Table } from '../../journal/journal.ts';
import type { PolicyBodies } from '../../journal/policy-bodies.ts';
import type { Dormant, Replaced, Revert } from '../../journal/records.ts';
import type { Departures } from '../plan/departures.ts';
import type { Plan } from '../plan/plan.ts';
import { type FindProvider, Lane, type Step, stepsOf } from '../plan/step.ts';
import type { StepIndex } from '../plan/step-index.ts';
import type { Intents } from './intents.ts';
import type { Notifications } from './notifications.ts';

/** What is left of resources that have left the catalog: the reverts that are still to do, and the dormant steps. */
export class Reverts {
  readonly #reverts: Table<Revert>;
  readonly #replaced: Table<Replaced>;
  readonly #dormant: Table<Dormant>;

  constructor(
    journal: Journal,
    private readonly clock: Clock,
    private readonly intents: Intents,
    private readonly notifications: Notifications,
  ) {
    this.#reverts = journal.table('reverts');
    this.#replaced = journal.table('replaced');
    this.#dormant = journal.table('dormant');
  }

  /** By key, in the order in which they are to be done. */
  get unfinished(): ReadonlyMap<string, Revert> {
    return this.#reverts.rows;
  }

  get replaced(): ReadonlyMap<string, Replaced> {
    return this.#replaced.rows;
  }

  /** Journals what a move has to undo, and drops what was kept for resources that have left. Gives the dormant steps. */
  recordMove(departures: Departures, earlierReverts: Step[], live: StepIndex): Step[] {
    for (const [step, identity] of departures.cancelled(earlierReverts)) {
      if (identity !== undefined) this.#replaced.set(identity, step.revert?.record.left?.replaced);
      this.#reverts.delete(step.key);
    }
    const { dormant, records, reverts, kept } = departures.plan();
    this.#recordDormant(dormant);
    const remaining = earlierReverts.filter(({ key }) => this.#reverts.get(key));
    this.notifications.keepOnly(() => [...live.steps, ...dormant, ...remaining]);
    for (const [identity, record] of records) this.#replaced.set(identity, record);
    for (const revert of reverts) this.#reverts.set(this.clock.id(), revert);
    for (const step of kept) this.intents.reportKept(step, `What this ${step.resource.type} did can't be undone.`);
    return dormant;
  }

  /** The step's revert is done or given up. Unless its resource is still in the plan, it is owed no notification. */
  finish(plan: Plan, step: Step): void {
    if (!step.revert) return;
    step.revert.done = true;
    this.#reverts.delete(step.key);
    if (plan.live.inNamespace(step.lane.namespace, step.id).length > 0) return;
    this.notifications.delivered(step, this.notifications.owedTo(plan, step));
  }

  dormantEntries(): CatalogEntry[] {
    return [...this.#dormant.rows.values()].map(({ entry }) => entry);
  }

  /** The dormant steps that an earlier process left. Those whose policy is damaged stay on the machine for good. */
  readDormant(bodies: PolicyBodies, find: FindProvider): Step[] {
    return [...this.#dormant.rows.values()].flatMap(({ entry, ids }) => {
      const policy = bodies.get(entry.digest);
      if (!policy) return [];
      const wanted = new Set(ids);
      const resources = policy.resources.filter(({ id }) => wanted.has(id));
      const steps = stepsOf(new Lane(entry.namespace, entry.policy), { ...policy, resources }, find, entry);
      for (const [rank, step] of steps.entries()) {
        step.rank = rank;
        step.retire();
      }
      return steps;
    });
  }

  /** They are journalled as ids, beside the digest of the policy that has their specs. */
  #recordDormant(steps: Step[]): void {
    const byDigest = groupBy(steps, ({ entry }) => entry?.digest);
    for (const digest of this.#dormant.rows.keys()) if (!byDigest.has(digest)) this.#dormant.delete(digest);
    for (const some of byDigest.values()) {
      const [{ entry }] = some;
      if (!entry) continue;
      const record = { entry, ids: some.map(({ id }) => id) };
      if (JSON.stringify(record) !== JSON.stringify(this.#dormant.get(entry.digest)))
        this.#dormant.set(entry.digest, record);
    }
  }
}

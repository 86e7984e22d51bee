import type { Cancel, Clock } from '@trueup/shared/clock';
import type { Catalog, CatalogEntry, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Journal, Table } from '../../journal/journal.ts';
import type { PolicyBodies } from '../../journal/policy-bodies.ts';
import type { Trial } from '../../journal/records.ts';
import type { Lane } from '../plan/step.ts';
import { isRetried } from './catalogs.ts';

/** After a restart, the link gets this long to reach a server even if the deadline has passed. */
const graceAfterRestartMs = 15_000;

/**
 * A policy with `confirm_within` is on trial: its changes stay only if a new connection to a server works after them.
 *
 * A retry that fails again is not worth a connection, but nobody can tell that a failed command changed nothing. So it
 * leaves the trial in doubt, and the deadline starts when the server is lost, the agent restarts, or the retries end.
 */
export class Trials {
  readonly #trials: Table<Trial>;
  /** Trials with a change that awaits confirmation, by policy key. */
  readonly #awaiting = new Map<string, { mark: number; cancel: Cancel }>();
  #mark = 0;

  constructor(
    journal: Journal,
    private readonly bodies: PolicyBodies,
    private readonly clock: Clock,
    private readonly onExpiry: (key: string) => void,
  ) {
    this.#trials = journal.table('trials');
  }

  /** Takes up the deadlines that an earlier process left. */
  resume(): void {
    for (const [key, { deadline, withinMs }] of this.#trials.rows) {
      if (deadline === undefined) continue;
      this.#await(key, Math.min(withinMs, Math.max(deadline - this.clock.now(), graceAfterRestartMs)));
    }
    this.testDoubts();
  }

  get(key: string): Trial | undefined {
    return this.#trials.get(key);
  }

  /** The entry to enforce in place of the catalog's: the earlier one, or none, once a trial has run out. */
  enforced(entry: CatalogEntry): CatalogEntry | undefined {
    const trial = this.#trials.get(policyKey(entry));
    return trial?.reverted ? trial.earlier : entry;
  }

  /** The policies that the catalog has, and that are kept out because their trial ran out. */
  unconfirmed(): RenderedPolicy[] {
    return [...this.#trials.rows.values()].flatMap(
      ({ reverted, digest }) => (reverted && this.bodies.get(digest)) || [],
    );
  }

  /** A trial can't go back to a policy that was lost. */
  dropUnreadable(): void {
    for (const [key, { earlier }] of this.#trials.rows) if (earlier && !this.bodies.get(earlier.digest)) this.#end(key);
  }

  /** Starts a trial for each policy that changes. A rollback goes back to what worked, so it needs none. */
  follow(current: Catalog | undefined, catalog: Catalog, restored: Set<string>): void {
    const retried = isRetried(current, catalog);
    const before = new Map(current?.policies.map((entry) => [policyKey(entry), entry]));
    const keys = new Set(catalog.policies.map(policyKey));
    for (const key of this.#trials.rows.keys()) if (!keys.has(key)) this.#end(key);
    for (const entry of catalog.policies) {
      const key = policyKey(entry);
      const trial = this.#trials.get(key);
      if (trial?.digest === entry.digest && !(trial.reverted && retried)) continue;
      const isUnconfirmed = trial !== undefined && (trial.reverted || trial.inDoubt || trial.deadline !== undefined);
      const earlier = isUnconfirmed ? trial.earlier : before.get(key);
      const since = isUnconfirmed ? trial.since : (current?.version ?? 0) + 1;
      const withinMs = this.bodies.get(entry.digest)?.confirmWithinMs;
      if (withinMs === undefined || earlier?.digest === entry.digest || restored.has(key)) this.#end(key);
      else {
        const { deadline, inDoubt } = trial ?? {};
        this.#trials.set(key, { digest: entry.digest, withinMs, earlier, since, deadline, inDoubt });
      }
    }
  }

  /** A change is about to be made, or has been. Only one that succeeded moves the deadline, so failures can't put it off. */
  changing(lane: Lane, { notified, succeeded }: { notified: boolean; succeeded: boolean }): void {
    for (const [key, trial] of this.#concerned(lane, notified)) {
      const awaiting = this.#awaiting.get(key);
      if (awaiting && !succeeded) awaiting.mark = ++this.#mark;
      else this.#startDeadline(key, trial);
    }
  }

  /** A change that failed is about to be tried again, or has failed again with no effect that can be seen. */
  retrying(lane: Lane, { notified }: { notified: boolean }): void {
    for (const [key, trial] of this.#concerned(lane, notified)) {
      if (!trial.inDoubt) this.#trials.set(key, { ...trial, inDoubt: true });
    }
  }

  /** Starts the deadline of each trial that is in doubt. One that is running already stays as it is. */
  testDoubts(): void {
    for (const [key, trial] of this.#trials.rows) {
      if (trial.inDoubt && trial.deadline === undefined) this.#startDeadline(key, trial);
    }
  }

  awaitingConfirmation(): number | undefined {
    return this.#awaiting.size > 0 ? this.#mark : undefined;
  }

  confirm(mark: number): void {
    for (const [key, awaiting] of this.#awaiting) {
      const trial = this.#trials.get(key);
      if (!trial || awaiting.mark > mark) continue;
      this.#stopAwaiting(key);
      this.#trials.set(key, { ...trial, deadline: undefined });
    }
  }

  /** Ends the trials that await nothing, and have no change ahead of them. */
  endFinished(isFinished: (key: string) => boolean): void {
    for (const [key, trial] of this.#trials.rows) {
      if (trial.reverted || trial.deadline !== undefined || !isFinished(key)) continue;
      if (trial.inDoubt) this.#startDeadline(key, trial);
      else this.#end(key);
    }
  }

  stop(): void {
    for (const key of this.#awaiting.keys()) this.#stopAwaiting(key);
  }

  /** The trials that a change in this lane may belong to. A notification may come from any policy of the namespace. */
  #concerned(lane: Lane, notified: boolean): [string, Trial][] {
    return (notified ? [...this.#trials.rows.keys()] : [lane.key]).flatMap((key): [string, Trial][] => {
      const trial = this.#trials.get(key);
      return trial && !trial.reverted && key.startsWith(`${lane.namespace}/`) ? [[key, trial]] : [];
    });
  }

  #startDeadline(key: string, trial: Trial): void {
    this.#trials.set(key, { ...trial, deadline: this.clock.now() + trial.withinMs, inDoubt: undefined });
    this.#await(key, trial.withinMs);
  }

  #await(key: string, ms: number): void {
    this.#stopAwaiting(key);
    const cancel = this.clock.after(ms, () => {
      const trial = this.#trials.get(key);
      this.#awaiting.delete(key);
      if (!trial) return;
      this.#trials.set(key, { ...trial, deadline: undefined, inDoubt: undefined, reverted: true });
      this.onExpiry(key);
    });
    this.#awaiting.set(key, { mark: ++this.#mark, cancel });
  }

  #stopAwaiting(key: string): void {
    this.#awaiting.get(key)?.cancel();
    this.#awaiting.delete(key);
  }

  #end(key: string): void {
    this.#stopAwaiting(key);
    this.#trials.delete(key);
  }
}

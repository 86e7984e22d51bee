import type { Journal, Table } from '../journal/journal.ts';
import type { Intent, Revert } from '../journal/records.ts';
import type { Scheduler } from './scheduler.ts';
import type { Step } from './step.ts';

/** Who must run because something changed. It is kept by resource id, so several notifications make one run. */
export class Notifications {
  readonly #owed: Table<number>;
  readonly #reverts: Table<Revert>;

  constructor(
    journal: Journal,
    private readonly scheduler: Scheduler,
  ) {
    this.#owed = journal.table('owed');
    this.#reverts = journal.table('reverts');
  }

  /** A receipt for what the step is owed now, if anything. */
  owedTo(step: Step): number | undefined {
    const receipt = this.#owed.get(step.id);
    return receipt !== undefined && this.scheduler.plan.takesNotifications(step) ? receipt : undefined;
  }

  /** Notifications that were raised since the receipt was given stay owed. */
  delivered(step: Step, receipt: number | undefined): void {
    if (receipt !== undefined && this.#owed.get(step.id) === receipt) this.#owed.delete(step.id);
  }

  /** These changes were made, or may have been. */
  raise(intents: Intent[]): void {
    const changes = intents.flatMap(({ operation, notifies }) =>
      notifies ? [{ id: operation.resource, isRevert: operation.cause === 'revert', notifies }] : [],
    );
    for (const target of this.scheduler.plan.targetsOf(changes)) {
      if (target.revert && !this.#reverts.get(target.revert.key)) continue;
      this.#owed.set(target.id, (this.#owed.get(target.id) ?? 0) + 1);
      if (target.pace) target.pace.rest = undefined;
      this.scheduler.mark(target, 'due');
    }
  }

  isAnyDue(namespace: string): boolean {
    return [...this.#owed.rows.keys()].some((id) =>
      this.scheduler.plan.live.withId(id).some((step) => step.lane.namespace === namespace && step.lane.due.has(step)),
    );
  }

  keepOnly(stays: (id: string) => boolean): void {
    for (const id of this.#owed.rows.keys()) if (!stays(id)) this.#owed.delete(id);
  }
}

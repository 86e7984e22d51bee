import type { Journal, Table } from '../journal/journal.ts';
import type { Intent, Revert } from '../journal/records.ts';
import type { Notified } from '../providers/provider.ts';
import type { Scheduler } from './scheduler.ts';
import type { Step } from './step.ts';

export const replacesCode = ({ id }: { id: string }): boolean => id.startsWith('package:');

/** Who must run because something changed. It is kept by resource id, so several notifications make one run. */
export class Notifications {
  readonly #owed: Table<number>;
  readonly #restarts: Table<true>;
  readonly #reverts: Table<Revert>;

  constructor(
    journal: Journal,
    private readonly scheduler: Scheduler,
  ) {
    this.#owed = journal.table('owed');
    this.#restarts = journal.table('restarts');
    this.#reverts = journal.table('reverts');
  }

  /** A receipt for what the step is owed now, if anything. */
  owedTo(step: Step): number | undefined {
    const receipt = this.#owed.get(step.id);
    return receipt !== undefined && this.scheduler.plan.takesNotifications(step) ? receipt : undefined;
  }

  kindOf(step: Step, receipt: number | undefined): Notified {
    return receipt !== undefined && (this.#restarts.get(step.id) ? 'restart' : true);
  }

  /** Notifications that were raised since the receipt was given stay owed. */
  delivered(step: Step, receipt: number | undefined): void {
    if (receipt !== undefined && this.#owed.get(step.id) === receipt) this.#forget(step.id);
  }

  /** These changes were made, or may have been. */
  raise(intents: Intent[]): void {
    const changes = intents.flatMap(({ operation, notifies }) =>
      notifies ? [{ id: operation.resource, isRevert: operation.cause === 'revert', notifies }] : [],
    );
    const restarting = this.scheduler.plan.targetsOf(changes.filter(replacesCode));
    for (const target of this.scheduler.plan.targetsOf(changes)) {
      if (target.revert && !this.#reverts.get(target.revert.key)) continue;
      this.#owed.set(target.id, (this.#owed.get(target.id) ?? 0) + 1);
      if (restarting.has(target)) this.#restarts.set(target.id, true);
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
    for (const id of this.#owed.rows.keys()) if (!stays(id)) this.#forget(id);
  }

  #forget(id: string): void {
    this.#owed.delete(id);
    if (this.#restarts.get(id)) this.#restarts.delete(id);
  }
}

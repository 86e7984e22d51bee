import { traitsOfId } from '@trueup/shared/resources/traits';
import type { Journal, Table } from '../../journal/journal.ts';
import type { Intent, Revert } from '../../journal/records.ts';
import type { Notified } from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';
import type { Scheduler } from '../schedule/scheduler.ts';

export const replacesCode = ({ id }: { id: string }): boolean => traitsOfId(id).replacesCode;

/** Two namespaces may each have a target of one id, and neither may take the other's notifications. */
export const owedKey = ({ lane, id }: Step): string => `${lane.namespace} ${id}`;

/** Who must run because something changed. It is kept by target, so several notifications make one run. */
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
    const receipt = this.#owed.rows.size > 0 ? this.#owed.get(owedKey(step)) : undefined;
    return receipt !== undefined && this.scheduler.plan.takesNotifications(step) ? receipt : undefined;
  }

  kindOf(step: Step, receipt: number | undefined): Notified {
    return receipt !== undefined && (this.#restarts.get(owedKey(step)) ? 'restart' : true);
  }

  /** Notifications that were raised since the receipt was given stay owed. */
  delivered(step: Step, receipt: number | undefined): void {
    if (receipt !== undefined && this.#owed.get(owedKey(step)) === receipt) this.#forget(owedKey(step));
  }

  /** These changes were made, or may have been. */
  raise(intents: Intent[]): void {
    const changes = intents.flatMap(({ operation, notifies }) =>
      notifies ? [{ id: operation.resource, isRevert: operation.cause === 'revert', notifies }] : [],
    );
    const restarting = this.scheduler.plan.targetsOf(changes.filter(replacesCode));
    for (const target of this.scheduler.plan.targetsOf(changes)) {
      if (target.revert && !this.#reverts.get(target.revert.key)) continue;
      const key = owedKey(target);
      this.#owed.set(key, (this.#owed.get(key) ?? 0) + 1);
      if (restarting.has(target)) this.#restarts.set(key, true);
      if (target.pace) target.pace.rest = undefined;
      this.scheduler.mark(target, 'due');
    }
  }

  isAnyDue(namespace: string): boolean {
    const lanes = this.#owed.rows.size > 0 ? this.scheduler.plan.lanes : [];
    return lanes.some(
      (lane) =>
        lane.namespace === namespace && [...lane.due].some((step) => !step.revert && this.#owed.get(owedKey(step))),
    );
  }

  /** Drops what is owed to any but these. */
  keepOnly(steps: () => Step[]): void {
    const staying = new Set(this.#owed.rows.size > 0 ? steps().map(owedKey) : []);
    for (const key of this.#owed.rows.keys()) if (!staying.has(key)) this.#forget(key);
  }

  #forget(key: string): void {
    this.#owed.delete(key);
    this.#restarts.delete(key);
  }
}

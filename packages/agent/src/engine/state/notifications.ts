import { groupBy } from '@trueup/shared/group-by';
import { isAtLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import type { ResourceRef } from '@trueup/shared/protocol/report';
import { traitsOfId } from '@trueup/shared/resources/traits';
import { type Journal, scratchTable, type Table } from '../../journal/journal.ts';
import type { Intent } from '../../journal/records.ts';
import type { Notified } from '../../providers/provider.ts';
import type { Notifier, Plan } from '../plan/plan.ts';
import type { Step } from '../plan/step.ts';

/** Two namespaces may each have a target of one id, and neither may take the other's notifications. */
export const owedKey = ({ lane, id }: Step): string => `${lane.namespace} ${id}`;

/** Owes this target another run. It has no id, because no resource notifies itself. */
export const repeatOf = ({ namespace, resource }: ResourceRef): Notifier => ({
  id: '',
  isRevert: false,
  notifies: [[namespace, resource]],
});

export const notifiersIn = (intents: Intent[]): Notifier[] =>
  intents.flatMap(({ operation, path, notifies, repeats }) => [
    ...(notifies ? [{ id: operation.resource, isRevert: operation.cause === 'revert', path, notifies }] : []),
    ...(repeats ? [repeatOf(operation)] : []),
  ]);

export const readsNotifiers = ({ provider, resource }: Step): boolean =>
  provider?.readsNotifiers === true && isAtLevel(resource, 2);

/** Who must run because something changed. It is kept by target, so several notifications make one run. */
export class Notifications {
  /** Without tables, it starts empty and journals nothing. */
  constructor(
    private readonly owed: Table<number> = scratchTable(),
    private readonly restarts: Table<true> = scratchTable(),
    private readonly paths: Table<string[]> = scratchTable(),
    private readonly owedUnder: Table<string> = scratchTable(),
    private readonly boot?: string,
  ) {}

  /** Any boot delivers what was owed to reboots, whoever caused it. So several notified reboots become one. */
  static in(journal: Journal, boot?: string): Notifications {
    const owedUnder = journal.table('owedUnder');
    const notifications = new Notifications(
      journal.table('owed'),
      journal.table('restarts'),
      journal.table('notifierPaths'),
      owedUnder,
      boot,
    );
    for (const [key, under] of owedUnder.rows) if (boot !== undefined && under !== boot) notifications.#forget(key);
    return notifications;
  }

  /** For a preview: the same notifications, with whatever is raised later kept out of the journal. */
  copy(): Notifications {
    return new Notifications(
      scratchTable(this.owed.rows),
      scratchTable(this.restarts.rows),
      scratchTable(this.paths.rows),
    );
  }

  /** A receipt for what the step is owed now, if anything. */
  owedTo(plan: Plan, step: Step): number | undefined {
    const receipt = this.owed.rows.size > 0 ? this.owed.get(owedKey(step)) : undefined;
    return receipt !== undefined && plan.takesNotifications(step) ? receipt : undefined;
  }

  kindOf(step: Step, receipt: number | undefined): Notified {
    if (receipt === undefined) return false;
    if (this.restarts.get(owedKey(step))) return 'restart';
    const paths = readsNotifiers(step) ? this.paths.get(owedKey(step)) : undefined;
    return paths ? { paths } : true;
  }

  /** Whether the target has been notified again since it got this receipt. */
  isOwedAgain({ namespace, resource }: ResourceRef, receipt: number): boolean {
    return (this.owed.get(`${namespace} ${resource}`) ?? receipt) !== receipt;
  }

  /** Notifications that were raised since the receipt was given stay owed. */
  delivered(step: Step, receipt: number | undefined): void {
    if (receipt !== undefined && this.owed.get(owedKey(step)) === receipt) this.#forget(owedKey(step));
  }

  /** These changes were made, or may have been. Gives the steps that are now owed a run. */
  raise(plan: Plan, changes: Notifier[]): Step[] {
    const restarting = plan.targetsOf(
      changes.filter((change) => traitsOfId(change.id).replacesCode && !plan.isCustom(change)),
    );
    const targets = [...plan.targetsOf(changes)].filter(({ revert }) => !revert?.done);
    for (const target of targets) {
      const key = owedKey(target);
      this.owed.set(key, (this.owed.get(key) ?? 0) + 1);
      if (restarting.has(target)) this.restarts.set(key, true);
      if (target.reboot) this.owedUnder.set(key, this.boot);
    }
    if (targets.some(readsNotifiers)) this.#notePaths(plan, changes);
    return targets;
  }

  /** Whether a step of this namespace is about to run because it was notified. */
  isAnyDue(plan: Plan, namespace: string): boolean {
    const lanes = this.owed.rows.size > 0 ? plan.lanes.filter((lane) => lane.namespace === namespace) : [];
    return lanes.some(({ due }) => [...due].some((step) => !step.revert && this.owed.get(owedKey(step))));
  }

  /** Drops what is owed to any but these. */
  keepOnly(steps: () => Step[]): void {
    const staying = new Set(this.owed.rows.size > 0 ? steps().map(owedKey) : []);
    for (const key of this.owed.rows.keys()) if (!staying.has(key)) this.#forget(key);
  }

  #notePaths(plan: Plan, changes: Notifier[]): void {
    const withPath = changes.filter(({ path }) => path !== undefined);
    for (const alike of groupBy(withPath, ({ isRevert, notifies }) => `${isRevert} ${notifies.join(' ')}`).values()) {
      for (const target of plan.targetsOf(alike)) {
        const key = owedKey(target);
        if (!readsNotifiers(target) || target.revert?.done || this.restarts.get(key)) continue;
        const paths = new Set([...(this.paths.get(key) ?? []), ...alike.flatMap(({ path }) => path ?? [])]);
        if (paths.size > limits.notifierPaths) this.restarts.set(key, true);
        this.paths.set(key, paths.size > limits.notifierPaths ? undefined : [...paths]);
      }
    }
  }

  #forget(key: string): void {
    this.paths.delete(key);
    this.owed.delete(key);
    this.restarts.delete(key);
    this.owedUnder.delete(key);
  }
}

// A journal of format 1 knew resources by their ids alone. Which namespace an id meant can be told only from the
// policies, so the journal's upgrade leaves that to the engine, once it has read them.
import { groupBy } from '@trueup/shared/group-by';
import type { Journal } from '../../journal/journal.ts';
import type { Plan } from '../plan/plan.ts';
import type { Step } from '../plan/step.ts';
import { owedKey } from './notifications.ts';

/** Where several namespaces could have notified the id, each is owed a run: once too often is better than never. */
function scopeNotifications(journal: Journal, plan: Plan): void {
  const unscoped = journal.table('unscopedOwed');
  const notified = plan.targetsOf(plan.order.map((step) => plan.notifierOf(step)));
  for (const [id, { restarts }] of unscoped.rows) {
    const steps = plan.order.filter((step) => step.id === id);
    for (const step of steps.some((each) => notified.has(each)) ? steps.filter((each) => notified.has(each)) : steps) {
      journal.table('owed').set(owedKey(step), 1);
      if (restarts) journal.table('restarts').set(owedKey(step), true);
    }
    unscoped.delete(id);
  }
}

/** One record that served different resources may be of either, and a wrong revert is worse than none. */
function scopeRecords(journal: Journal, steps: readonly Step[]): void {
  const replaced = journal.table('replaced');
  const scoped = steps.filter(({ scope }) => scope !== '');
  const unscopedIdentity = ({ id, path, resource }: Step): string => {
    const file = path ?? (resource.pending === undefined ? undefined : resource.spec.path);
    return file === undefined ? id : `${id}\0${file}`;
  };
  for (const [identity, sharing] of groupBy(scoped, unscopedIdentity)) {
    const record = replaced.get(identity);
    replaced.delete(identity);
    if (!record || !sharing.every((step) => step === sharing[0] || step.sameAs(sharing[0]))) continue;
    for (const step of sharing) replaced.set(step.identity, record);
  }
}

export function finishUpgrade(journal: Journal, plan: Plan): void {
  if (!journal.table('numbers').get('unscoped')) return;
  scopeNotifications(journal, plan);
  scopeRecords(journal, plan.live.steps);
  journal.table('numbers').delete('unscoped');
}

import type { WaitsFor } from '@trueup/language/compile/compiler';
import { chunks } from './chunks.ts';
import { ticketOf } from './counters.ts';
import { insertNew } from './rows.ts';
import type { Transaction } from './store.ts';

/** One `waits_for` of one revision. All the entries that wait for it share it, so it is judged once for all. */
export interface Condition {
  /** Differs for each revision, so waking an entry that a newer one displaced finds nothing. */
  token: string;
  namespace: string;
  revision: number;
  waitsFor: WaitsFor;
  /** What its oldest entries say. Only waking them all changes it. */
  reason: string;
}

/** They are stored as stale, so a change that landed while their entries were being decided is not missed. */
export async function addConditions(tx: Transaction, conditions: Condition[]): Promise<void> {
  if (conditions.length === 0) return;
  const stale = await ticketOf(tx);
  const rows = conditions.map((condition) => ({
    token: condition.token,
    awaited: `${condition.namespace}/${condition.waitsFor.policy}`,
    stale,
    record: JSON.stringify(condition),
  }));
  await insertNew(tx.db, 'conditions', rows);
  for (const some of chunks(rows.map(({ token }) => token))) {
    await tx.db.updateTable('conditions').set({ stale }).where('token', 'in', some).execute();
  }
}

async function hasConditions(tx: Transaction): Promise<boolean> {
  return (await tx.db.selectFrom('conditions').select('token').limit(1).executeTakeFirst()) !== undefined;
}

/** `awaited` are policy keys. */
export async function markConditionsStale(tx: Transaction, awaited: string[]): Promise<void> {
  if (awaited.length === 0 || !(await hasConditions(tx))) return;
  const stale = await ticketOf(tx);
  for (const some of chunks(awaited)) {
    await tx.db.updateTable('conditions').set({ stale }).where('awaited', 'in', some).execute();
  }
}

export async function markAllConditionsStale(tx: Transaction): Promise<void> {
  if (!(await hasConditions(tx))) return;
  const stale = await ticketOf(tx);
  await tx.db.updateTable('conditions').set({ stale }).execute();
}

export async function dropUnusedConditions(tx: Transaction): Promise<void> {
  await tx.db
    .deleteFrom('conditions')
    .where(({ not, exists, selectFrom }) =>
      not(exists(selectFrom('blocked').select('host').whereRef('blocked.token', '=', 'conditions.token'))),
    )
    .execute();
}

import { upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

/** `fleet` is the ticket of the newest change that `fleet()` can see. */
type Counter = 'ticket' | 'fleet' | 'rollout';

export async function readCounter(db: Database, name: Counter): Promise<number> {
  const row = await db.selectFrom('counters').select('value').where('name', '=', name).executeTakeFirst();
  return row?.value ?? 0;
}

export async function setCounter(tx: Transaction, name: Counter, value: number): Promise<void> {
  await upsert(tx.db, 'counters', ['name'], [{ name, value }]);
}

export async function advanceCounter(tx: Transaction, name: Counter): Promise<number> {
  const value = (await readCounter(tx.db, name)) + 1;
  await setCounter(tx, name, value);
  return value;
}

/** A number for this write, above that of every earlier one. It orders changes to what catalogs are made from. */
export async function ticketOf(tx: Transaction): Promise<number> {
  tx.ticket ??= await advanceCounter(tx, 'ticket');
  tx.hint({ type: 'work' });
  return tx.ticket;
}

import { upsert } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

/** `fleet` is the ticket of the newest change that `fleet()` can see. */
type Counter = 'ticket' | 'fleet' | 'rollout' | 'run' | 'beside-history';

export async function readCounter(db: Database, name: Counter): Promise<number> {
  const row = await db.selectFrom('counters').select('value').where('name', '=', name).executeTakeFirst();
  return row?.value ?? 0;
}

export async function setCounter({ db }: Write, name: Counter, value: number): Promise<number> {
  await upsert(db, 'counters', ['name'], [{ name, value }]);
  return value;
}

export async function advanceCounter(tx: Write, name: Counter): Promise<number> {
  return setCounter(tx, name, (await readCounter(tx.db, name)) + 1);
}

/** A number for this write, above that of every earlier one. It orders changes to what catalogs are made from. */
export async function ticketOf(tx: Write): Promise<number> {
  tx.ticket ??= await advanceCounter(tx, 'ticket');
  tx.hint({ type: 'work' });
  return tx.ticket;
}

/** The ticket of a write that changes what `fleet()` sees. */
export async function drawFleetTicket(tx: Write): Promise<number> {
  return setCounter(tx, 'fleet', await ticketOf(tx));
}

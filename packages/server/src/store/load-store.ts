import { TrueupError } from '@trueup/shared/errors';
import { sql } from 'kysely';
import type { Backend, TableRows } from './backends/backend.ts';
import { insertEvents } from './events.ts';
import { formatOf, migrate } from './migrations/migrations.ts';
import { type RepositoryName, Transaction, type Tx } from './repositories.ts';
import type { Database } from './tables.ts';

export interface StoreCopy {
  /** The same when a load that was killed is run again. */
  id: string;
  format: number;
  rows: AsyncIterable<TableRows>;
}

/** These describe the servers and the database that the rows came from. */
const leftBehind = new Set(['migrations', 'servers', 'addresses', 'parcels']);

async function insertRows(db: Database, { table, rows }: TableRows): Promise<void> {
  const columns = Object.keys(rows[0] ?? {});
  const values = rows.map((row) => sql`(${sql.join(columns.map((column) => row[column]))})`);
  const names = sql.join(columns.map((column) => sql.id(column)));
  await sql`insert into ${sql.id(table)} (${names}) values ${sql.join(values)}`.execute(db);
}

/** A format of 0 is stored from the start of a load until its commit, for servers that have another data folder. */
const markUnfinished = sql`insert into migrations (number) values (0) on conflict do nothing`;
const unmark = sql`delete from migrations where number = 0`;

/** The store's format, or 0 for an empty database. It refuses a database whose load was cut short. */
export async function loadedFormat(db: Database): Promise<number> {
  const format = await formatOf(db);
  if (format > 0 || (await sql`select number from migrations`.execute(db)).rows.length === 0) return format;
  throw new TrueupError(
    'unfinished-load',
    'A "trueup restore" or "trueup move-store" into this database did not finish. Run it again. To start with an empty ' +
      'fleet instead, name another database.',
  );
}

type Finish<Result> = (tx: Tx<RepositoryName>, isLoadedAlready: boolean) => Promise<Result>;

async function fill<Result>(
  backend: Backend,
  db: Database,
  copy: StoreCopy,
  now: number,
  finish: Finish<Result>,
): Promise<Result> {
  const tx = new Transaction(db, now);
  if ((await formatOf(db)) > 0) {
    if ((await tx.settings.get('loadId')) === copy.id) return finish(tx, true);
    throw new TrueupError('store-exists', 'That database already holds a store. Name an empty one with --database.');
  }
  await unmark.execute(db);
  await migrate(db, backend.columnTypes, copy.format);
  for await (const some of copy.rows) if (!leftBehind.has(some.table)) await insertRows(db, some);
  await backend.continueSerials?.(db);
  await migrate(db, backend.columnTypes);

  await tx.settings.set('loadId', copy.id);
  await tx.hosts.disconnect({ connected: true });
  const result = await finish(tx, false);
  await insertEvents(tx);
  return result;
}

/** Fills an empty database in one write, so that a failure leaves it empty. `finish` is part of that write. */
export async function loadStore<Result>(
  backend: Backend,
  copy: StoreCopy,
  now: number,
  finish: Finish<Result>,
): Promise<Result> {
  const hasMarked = await backend.write(
    async (db) => (await formatOf(db)) === 0 && (await markUnfinished.execute(db)).numAffectedRows === 1n,
    'long',
  );
  try {
    return await backend.write((db) => fill(backend, db, copy, now, finish), 'long');
  } catch (error) {
    // If this fails too, the mark stays, as after a kill.
    if (hasMarked) await backend.write((db) => unmark.execute(db)).catch(() => {});
    throw error;
  }
}

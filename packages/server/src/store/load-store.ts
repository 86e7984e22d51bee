import { TrueupError } from '@trueup/shared/errors';
import { sql } from 'kysely';
import type { Backend, TableRows } from './backends/backend.ts';
import { insertEvents } from './events.ts';
import { formatOf, migrate } from './migrations/migrations.ts';
import { type RepositoryName, Transaction, type Tx } from './repositories.ts';
import type { Database } from './tables.ts';

export interface StoreCopy {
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

/** Fills an empty database in one write, so that a failure leaves it empty. `finish` is part of that write. */
export function loadStore<Result>(
  backend: Backend,
  copy: StoreCopy,
  now: number,
  finish: (tx: Tx<RepositoryName>) => Promise<Result>,
): Promise<Result> {
  return backend.write(async (db) => {
    if ((await formatOf(db)) > 0) {
      throw new TrueupError('store-exists', 'That database already holds a store. Name an empty one with --database.');
    }
    await migrate(db, backend.columnTypes, copy.format);
    for await (const some of copy.rows) if (!leftBehind.has(some.table)) await insertRows(db, some);
    await backend.continueSerials?.(db);
    await migrate(db, backend.columnTypes);

    const tx = new Transaction(db, now);
    await tx.hosts.disconnect({ connected: true });
    const result = await finish(tx);
    await insertEvents(tx);
    return result;
  });
}

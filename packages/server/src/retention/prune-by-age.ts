import { limits } from '@trueup/shared/limits';
import { type SqlBool, sql } from 'kysely';
import type { Tables } from '../store/tables.ts';
import type { Sweep } from './sweep.ts';

interface Dated<Table extends keyof Tables> {
  table: Table;
  key: keyof Tables[Table] & string;
  time: keyof Tables[Table] & string;
}

type Key = string | number;

/** The condition is repeated in the write, since a row may have been renewed. */
function removeAll(
  sweep: Sweep,
  table: string,
  column: string,
  spare: ReturnType<typeof sql<SqlBool>>,
): Promise<number> {
  const [from, key] = [sql.id(table), sql.id(column)];
  return sweep.remove<{ key: Key }>(
    async (last) => {
      const after = last ? sql`and ${key} > ${last.key}` : sql``;
      const page = sql<{ key: Key }>`select ${key} as key from ${from} where ${spare} ${after}
        order by ${key} limit ${limits.prunedPerWrite}`;
      return (await page.execute(sweep.db)).rows;
    },
    () => true,
    async (tx, rows) => {
      const keys = sql.join(rows.map((row) => row.key));
      const deleted = await sql`delete from ${from} where ${key} in (${keys}) and ${spare}`.execute(tx.db);
      return Number(deleted.numAffectedRows);
    },
  );
}

export function pruneOlder<Table extends keyof Tables>(
  sweep: Sweep,
  dated: Dated<Table>,
  keepMs: number,
): Promise<number> {
  return removeAll(sweep, dated.table, dated.key, sql`${sql.id(dated.time)} < ${sweep.now - keepMs}`);
}

/**
 * For a table whose key counts up. Only its start is read, however long it is. The newest row always stays, so that
 * a copy of the store goes on counting from there.
 */
export async function pruneLog<Table extends keyof Tables>(
  sweep: Sweep,
  { table, key, time }: Dated<Table>,
  keepMs: number,
  mostRows: number,
): Promise<number> {
  const [from, id] = [sql.id(table), sql.id(key)];
  const { rows } = await sql<{ newest: number | null; young: number | null }>`select
    (select max(${id}) from ${from}) as newest,
    (select ${id} from ${from} where ${sql.id(time)} >= ${sweep.now - keepMs} order by ${id} limit 1) as young`.execute(
    sweep.db,
  );
  const newest = rows[0]?.newest ?? 0;
  const firstKept = Math.max(rows[0]?.young ?? newest, newest - mostRows + 1);
  return removeAll(sweep, table, key, sql`${id} < ${firstKept}`);
}

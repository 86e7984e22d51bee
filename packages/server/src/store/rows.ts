import { type Insertable, sql } from 'kysely';
import { statementChunks } from './chunks.ts';
import type { Database, Tables } from './tables.ts';

type Row<Table extends keyof Tables> = Insertable<Tables[Table]>;

/** Inserts rows. One whose key is there already is left as it was. */
export async function insertNew<Table extends keyof Tables>(
  db: Database,
  table: Table,
  rows: readonly Row<Table>[],
): Promise<void> {
  for (const chunk of statementChunks(rows)) {
    await db
      .insertInto(table)
      .values(chunk)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** Inserts rows, or replaces those with the same key. No two of them may share one. */
export async function upsert<Table extends keyof Tables>(
  db: Database,
  table: Table,
  key: (keyof Tables[Table] & string)[],
  rows: readonly Row<Table>[],
): Promise<void> {
  const others = Object.keys(rows[0] ?? {}).filter((column) => !(key as string[]).includes(column));
  const replace = Object.fromEntries(others.map((column) => [column, sql.ref(`excluded.${column}`)]));
  for (const chunk of statementChunks(rows)) {
    await db
      .insertInto(table)
      .values(chunk)
      .onConflict((conflict) => conflict.columns(key as never).doUpdateSet(replace as never))
      .execute();
  }
}

/** The store wrote this JSON itself, from a value of this type. */
export function parseRecord<Record>(row: { record: string }): Record {
  return JSON.parse(row.record) as Record;
}

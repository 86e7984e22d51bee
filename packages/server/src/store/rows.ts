import { type Expression, type Insertable, type RawBuilder, type SqlBool, sql } from 'kysely';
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
  if (others.length === 0) return insertNew(db, table, rows);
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

/** Deletes the rows that have the values of any of `keys`, which all name the same columns. */
export async function deleteRows<Table extends keyof Tables>(
  db: Database,
  table: Table,
  keys: readonly Partial<Row<Table>>[],
): Promise<void> {
  for (const chunk of statementChunks(keys)) {
    const each = chunk.map((key) => Object.entries(key).map(([column, value]) => sql`${sql.id(column)} = ${value}`));
    const any = sql.join(
      each.map((equals) => sql.join(equals, sql` and `)),
      sql` or `,
    );
    await sql`delete from ${sql.id(table)} where ${any}`.execute(db);
  }
}

/** Runs statements that are separated by semicolons. */
export async function runScript(db: Database, script: string): Promise<void> {
  for (const statement of script.split(';')) await sql.raw(statement).execute(db);
}

/** For a query on a table with a `namespace`. Undefined stands for all. */
export function rowsIn(namespaces: string[] | undefined): Expression<SqlBool> {
  return namespaces ? oneOf('namespace', namespaces) : sql<SqlBool>`1 = 1`;
}

/** Columns that must equal what a filter gives. One that it leaves out may be anything. */
export function matching(filter: Record<string, string | undefined>): Expression<SqlBool> {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  return sql<SqlBool>`${sql.join([sql`1 = 1`, ...given.map(([column, value]) => sql`${sql.ref(column)} = ${value}`)], sql` and `)}`;
}

export function oneOf(column: string, values: readonly string[]): RawBuilder<SqlBool> {
  return values.length > 0 ? sql`${sql.ref(column)} in (${sql.join(values)})` : sql`1 = 0`;
}

/** Unlike LIKE, this has no wildcards, and minds case on both databases. */
export function contains(column: string, text: string): RawBuilder<SqlBool> {
  return sql`replace(${sql.ref(column)}, ${text}, '') <> ${sql.ref(column)}`;
}

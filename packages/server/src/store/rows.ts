import { type Expression, type Insertable, type RawBuilder, type Selectable, type SqlBool, sql } from 'kysely';
import { statementChunks } from './chunks.ts';
import type { Database, Tables } from './tables.ts';

type Row<Table extends keyof Tables> = Insertable<Tables[Table]>;

/** All rows have the columns of the first. The text is put together here, since the query builder is slower at that. */
async function insert(db: Database, table: keyof Tables, rows: readonly object[], onConflict: string): Promise<void> {
  const columns = Object.keys(rows[0] ?? {});
  for (const chunk of statementChunks(rows as readonly Record<string, unknown>[])) {
    const values = chunk.flatMap((row) => columns.map((column) => row[column]));
    const before = values.map((_, index): string => (index % columns.length === 0 ? '), (' : ', '));
    before[0] = `insert into "${table}" ("${columns.join('", "')}") values (`;
    const texts = [...before, `) on conflict ${onConflict}`];
    await sql(Object.assign(texts, { raw: texts }), ...values).execute(db);
  }
}

/** Inserts rows. One whose key is there already is left as it was. */
export function insertNew<Table extends keyof Tables>(
  db: Database,
  table: Table,
  rows: readonly Row<Table>[],
): Promise<void> {
  return insert(db, table, rows, 'do nothing');
}

/** Inserts rows, or replaces those with the same key. No two of them may share one. */
export function upsert<Table extends keyof Tables>(
  db: Database,
  table: Table,
  key: readonly (keyof Tables[Table] & string)[],
  rows: readonly Row<Table>[],
): Promise<void> {
  const others = Object.keys(rows[0] ?? {}).filter((column) => !(key as readonly string[]).includes(column));
  const replace = others.map((column) => `"${column}" = excluded."${column}"`).join(', ');
  return insert(db, table, rows, replace ? `("${key.join('", "')}") do update set ${replace}` : 'do nothing');
}

/** The store wrote this JSON itself, from a value of this type. */
export function parseRecord<Record>(row: { record: string }): Record {
  return JSON.parse(row.record) as Record;
}

/** The row that has these values, which must make up a unique key. */
export async function findRow<Table extends keyof Tables>(
  db: Database,
  table: Table,
  key: Partial<Row<Table>>,
): Promise<Selectable<Tables[Table]> | undefined> {
  const query = sql<Selectable<Tables[Table]>>`select * from ${sql.id(table)} where ${equalTo(key)}`;
  return (await query.execute(db)).rows[0];
}

/** Deletes the rows that have the values of any of `keys`, which all name the same columns, and counts them. */
export async function deleteRows<Table extends keyof Tables>(
  db: Database,
  table: Table,
  keys: readonly Partial<Row<Table>>[],
): Promise<number> {
  let count = 0;
  for (const chunk of statementChunks(keys)) {
    const any = sql.join(chunk.map(equalTo), sql` or `);
    count += Number((await sql`delete from ${sql.id(table)} where ${any}`.execute(db)).numAffectedRows);
  }
  return count;
}

/** Runs statements that are separated by semicolons. */
export async function runScript(db: Database, script: string): Promise<void> {
  for (const statement of script.split(';')) await sql.raw(statement).execute(db);
}

/** For a query on a table with a `namespace`. Undefined stands for all. */
export function rowsIn(namespaces: string[] | undefined): Expression<SqlBool> {
  return namespaces ? oneOf('namespace', namespaces) : sql<SqlBool>`1 = 1`;
}

function equalTo(values: object): RawBuilder<SqlBool> {
  const each = Object.entries(values).map(([column, value]) => sql`${sql.ref(column)} = ${value}`);
  return sql`${sql.join(each, sql` and `)}`;
}

/** Columns that must equal what a filter gives. One that it leaves out may be anything. */
export function matching(filter: Record<string, string | undefined>): Expression<SqlBool> {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  return given.length > 0 ? equalTo(Object.fromEntries(given)) : sql`1 = 1`;
}

export function oneOf(column: string, values: readonly string[]): RawBuilder<SqlBool> {
  return values.length > 0 ? sql`${sql.ref(column)} in (${sql.join(values)})` : sql`1 = 0`;
}

/** Unlike LIKE, this has no wildcards, and minds case on both databases. */
export function contains(column: string, text: string): RawBuilder<SqlBool> {
  return sql`replace(${sql.ref(column)}, ${text}, '') <> ${sql.ref(column)}`;
}

import { type Expression, type SqlBool, sql } from 'kysely';
import { everyHost, hasMark, marks } from './hosts.ts';

/** The namespaces that a caller is limited to. Undefined stands for all. */
export type Scope = string[] | undefined;

/** For a query on `hosts`. */
export function hostsIn(scope: Scope): Expression<SqlBool> {
  if (!scope) return everyHost;
  return sql<SqlBool>`(${sql.join([sql`1 = 0`, ...scope.map((name) => hasMark(marks.namespace(name)))], sql` or `)})`;
}

/** For a query on a table with a `namespace`. */
export function rowsIn(scope: Scope): Expression<SqlBool> {
  return scope ? sql<SqlBool>`namespace in (${sql.join(['', ...scope])})` : sql<SqlBool>`1 = 1`;
}

/** Columns that must equal what a filter gives. One that it leaves out may be anything. */
export function matching(filter: Record<string, string | undefined>): Expression<SqlBool> {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  return sql<SqlBool>`${sql.join([sql`1 = 1`, ...given.map(([column, value]) => sql`${sql.ref(column)} = ${value}`)], sql` and `)}`;
}

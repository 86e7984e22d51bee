import type { Blocked } from '@trueup/shared/api/activity';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { type SqlBool, sql } from 'kysely';
import { pageOf, pageSize } from '../common/page.ts';
import { parseRecord } from '../store/rows.ts';
import { matching, rowsIn, type Scope } from '../store/scope.ts';
import type { Database } from '../store/tables.ts';

export async function listBlocked(
  db: Database,
  query: QueryOf<'GET /blocked'>,
  scope: Scope,
): Promise<ReplyOf<'GET /blocked'>> {
  const { host, namespace, policy } = query;
  const [afterNamespace = '', afterPolicy = '', afterHost = ''] = query.cursor?.split('/') ?? [];
  const found = await db
    .selectFrom('blocked')
    .selectAll()
    .where(matching({ host, namespace, policy }))
    .where(rowsIn(scope))
    .where(sql<SqlBool>`(namespace, policy, host) > (${afterNamespace}, ${afterPolicy}, ${afterHost})`)
    .orderBy('namespace')
    .orderBy('policy')
    .orderBy('host')
    .limit(pageSize(query) + 1)
    .execute();
  const { rows, nextCursor } = pageOf(found, query, (row) => `${row.namespace}/${row.policy}/${row.host}`);
  return { blocked: rows.map(parseRecord<Blocked>), nextCursor };
}

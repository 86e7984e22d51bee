import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { numberIn, pageOf, pageSize } from '../common/page.ts';
import { operationOf } from '../store/operations.ts';
import { matching, rowsIn, type Scope } from '../store/scope.ts';
import type { Database } from '../store/tables.ts';

export async function listOperations(
  db: Database,
  query: QueryOf<'GET /operations'>,
  scope: Scope,
): Promise<ReplyOf<'GET /operations'>> {
  const { host, namespace, resource, cause, outcome } = query;
  const found = await db
    .selectFrom('operations')
    .selectAll()
    .where(matching({ host, namespace, resource, cause, outcome }))
    .where(rowsIn(scope))
    .where('position', '<', numberIn(query.cursor) ?? Number.MAX_SAFE_INTEGER)
    .orderBy('position', 'desc')
    .limit(pageSize(query) + 1)
    .execute();
  const { rows, nextCursor } = pageOf(found, query, ({ position }) => position);
  return { operations: rows.map(operationOf), nextCursor };
}

import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { numberIn, pageOf, pageSize } from '../common/page.ts';
import type { Scope } from '../store/scope.ts';
import type { Reads } from '../store/store.ts';

export async function listOperations(
  store: Reads<'operations'>,
  query: QueryOf<'GET /operations'>,
  scope: Scope,
): Promise<ReplyOf<'GET /operations'>> {
  const found = await store.operations.list(query, scope, pageSize(query) + 1, numberIn(query.cursor));
  const { rows, nextCursor } = pageOf(found, query, ({ position }) => position);
  return { operations: rows.map(({ operation }) => operation), nextCursor };
}

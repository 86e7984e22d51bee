import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { pageOf, pageSize } from '../common/page.ts';
import type { Scope } from '../model/reach.ts';
import type { Reads } from '../store/store.ts';

export async function listBlocked(
  store: Reads<'blocked'>,
  query: QueryOf<'GET /blocked'>,
  scope: Scope,
): Promise<ReplyOf<'GET /blocked'>> {
  const { host, namespace, policy } = query;
  const [afterNamespace = '', afterPolicy = '', afterHost = ''] = query.cursor?.split('/') ?? [];
  const after = { namespace: afterNamespace, policy: afterPolicy, host: afterHost };
  const found = await store.blocked.list({ host, namespace, policy }, scope, after, pageSize(query) + 1);
  const { rows, nextCursor } = pageOf(found, query, (row) => `${row.namespace}/${row.policy}/${row.host}`);
  return { blocked: rows, nextCursor };
}

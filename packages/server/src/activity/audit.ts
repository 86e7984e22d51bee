import { quote } from '@trueup/language/site/wording';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { durationPattern, parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { numberIn, pageOf, pageSize } from '../page.ts';
import { matching, rowsIn, type Scope } from '../scope.ts';
import { auditEntryOf } from '../store/audit.ts';
import { contains } from '../store/hosts.ts';
import type { Database } from '../store/tables.ts';

/** A time with no zone is refused, since it would be read in the server's. */
function momentIn(text: string, now: number): number {
  if (new RegExp(durationPattern).test(text)) return Math.round(now) - parseDuration(text);
  const isDate = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(text);
  if (isDate && !Number.isNaN(Date.parse(text))) return Date.parse(text);
  throw new TrueupError(
    'invalid-request',
    `${quote(text)} is not a time. Write it like 24h, 2026-03-01 or 2026-03-01T14:00:00Z.`,
  );
}

export async function listAudit(
  db: Database,
  now: number,
  filter: QueryOf<'GET /audit'>,
  scope: Scope,
): Promise<ReplyOf<'GET /audit'>> {
  const { actor, action, namespace, host, outcome, since, until } = filter;
  let query = db
    .selectFrom('audit')
    .selectAll()
    .where(matching({ namespace, host, outcome }))
    .where(rowsIn(scope))
    .where('id', '<', numberIn(filter.cursor) ?? Number.MAX_SAFE_INTEGER);
  if (actor !== undefined) query = query.where((eb) => eb.or({ actor, token_id: actor }));
  if (action) query = query.where(contains('action', action));
  if (since !== undefined) query = query.where('at', '>=', momentIn(since, now));
  if (until !== undefined) query = query.where('at', '<', momentIn(until, now));
  const found = await query
    .orderBy('id', 'desc')
    .limit(pageSize(filter) + 1)
    .execute();
  const { rows, nextCursor } = pageOf(found, filter, ({ id }) => id);
  return { entries: rows.map(auditEntryOf), nextCursor };
}

import { quote } from '@trueup/language/site/wording';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { durationPattern, parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { pageOf, pageSize, pageStart } from '../common/page.ts';
import type { Scope } from '../store/scope.ts';
import type { Reads } from '../store/store.ts';

/** A time with no zone is refused, since it would be read in the server's. */
function timeIn(text: string | undefined, now: number): number | undefined {
  if (text === undefined) return undefined;
  if (new RegExp(durationPattern).test(text)) return Math.round(now) - parseDuration(text);
  const isDate = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(text);
  if (isDate && !Number.isNaN(Date.parse(text))) return Date.parse(text);
  throw new TrueupError(
    'invalid-request',
    `${quote(text)} is not a time. Write it like 24h, 2026-03-01 or 2026-03-01T14:00:00Z.`,
  );
}

export async function listAudit(
  store: Reads<'audit'>,
  now: number,
  filter: QueryOf<'GET /audit'>,
  scope: Scope,
): Promise<ReplyOf<'GET /audit'>> {
  const start = pageStart(filter);
  const times = { since: timeIn(filter.since, now), until: timeIn(filter.until, now) };
  const found = await store.audit.before({ ...filter, ...times }, scope, start, pageSize(filter) + 1);
  const { rows, nextCursor } = pageOf(found, filter, ({ id }) => id);
  return { entries: rows, nextCursor };
}

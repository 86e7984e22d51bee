// The store keeps three logs. Events say what happened in the fleet, and are stored in the same commit as their cause.
// Operations are the changes that agents made or tried. The audit has the requests that operators sent. Each is read a
// page at a time, newest first, and only as far as the caller's namespaces reach. event-feed.ts follows events.
// The list of blocked work is paged and limited in the same way.

import { quote } from '@trueup/language/site/wording';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { durationPattern, parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { pageStart, readPage } from '../common/page.ts';
import type { Scope } from '../model/reach.ts';
import type { Reads } from '../store/store.ts';

export async function listEvents(
  store: Reads<'eventLog'>,
  query: QueryOf<'GET /event-log'>,
  scope: Scope,
): Promise<ReplyOf<'GET /event-log'>> {
  const read = (limit: number) => store.eventLog.before(query, scope, pageStart(query), limit);
  const { rows, nextCursor } = await readPage(query, read, ({ id }) => id);
  return { events: rows, nextCursor };
}

export async function listOperations(
  store: Reads<'operations'>,
  query: QueryOf<'GET /operations'>,
  scope: Scope,
): Promise<ReplyOf<'GET /operations'>> {
  const read = (limit: number) => store.operations.list(query, scope, pageStart(query), limit);
  const { rows, nextCursor } = await readPage(query, read, ({ position }) => position);
  return { operations: rows.map(({ operation }) => operation), nextCursor };
}

export async function listBlocked(
  store: Reads<'blocked'>,
  query: QueryOf<'GET /blocked'>,
  scope: Scope,
): Promise<ReplyOf<'GET /blocked'>> {
  const { host, namespace, policy } = query;
  const [afterNamespace = '', afterPolicy = '', afterHost = ''] = query.cursor?.split('/') ?? [];
  const after = { namespace: afterNamespace, policy: afterPolicy, host: afterHost };
  const read = (limit: number) => store.blocked.list({ host, namespace, policy }, scope, after, limit);
  const { rows, nextCursor } = await readPage(query, read, (row) => `${row.namespace}/${row.policy}/${row.host}`);
  return { blocked: rows, nextCursor };
}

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
  const read = (limit: number) => store.audit.before({ ...filter, ...times }, scope, start, limit);
  const { rows, nextCursor } = await readPage(filter, read, ({ id }) => id);
  return { entries: rows, nextCursor };
}

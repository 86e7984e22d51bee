import type { FleetEvent } from '@trueup/shared/api/activity';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { sleep } from '@trueup/shared/clock';
import { type Expression, type SqlBool, sql } from 'kysely';
import type { Core } from '../core.ts';
import { numberIn, pageOf, pageSize } from '../page.ts';
import { hostsIn, matching, rowsIn, type Scope } from '../scope.ts';
import { eventOf, lastEventId } from '../store/events.ts';
import type { Database } from '../store/tables.ts';

type Filter = Pick<QueryOf<'GET /event-log'>, 'host' | 'namespace' | 'type'>;

const eventsPerRead = 1000;
/** Also how late an event can be whose hint was lost. */
const keepAliveMs = 5000;

/** An event without a namespace is about a host, and is seen by whoever sees that host. A refusal can quote any. */
function wanted({ host, namespace, type }: Filter, scope: Scope): Expression<SqlBool> {
  const ofHosts = sql`namespace is null and type <> 'host.refusal' and exists (select 1 from hosts where hosts.name = events.host and ${hostsIn(scope)})`;
  const conditions = [
    matching({ host, namespace }),
    ...(type === undefined ? [] : [sql`substr(type, 1, ${sql.lit(type.length)}) = ${type}`]),
    ...(scope ? [sql`(${rowsIn(scope)} or ${ofHosts})`] : []),
  ];
  return sql<SqlBool>`${sql.join(conditions, sql` and `)}`;
}

export async function listEvents(
  db: Database,
  query: QueryOf<'GET /event-log'>,
  scope: Scope,
): Promise<ReplyOf<'GET /event-log'>> {
  const found = await db
    .selectFrom('events')
    .selectAll()
    .where(wanted(query, scope))
    .where('id', '<', numberIn(query.cursor) ?? Number.MAX_SAFE_INTEGER)
    .orderBy('id', 'desc')
    .limit(pageSize(query) + 1)
    .execute();
  const { rows, nextCursor } = pageOf(found, query, ({ id }) => id);
  return { events: rows.map(eventOf), nextCursor };
}

/** Yields events in batches, and an empty batch after a quiet while. It reads only as fast as it is read. */
export async function* followEvents(
  { store, clock }: Core,
  query: Filter & { after: number; follow?: boolean },
  scope: Scope,
  signal: AbortSignal,
): AsyncGenerator<FleetEvent[]> {
  let news = new AbortController();
  const wake = (): void => news.abort();
  const unsubscribe = store.onHint(({ type }) => type === 'events' && wake());
  signal.addEventListener('abort', wake);
  try {
    // After a restore, a client can come back with an id that the store has not reached.
    let after = Math.min(query.after, await lastEventId(store.db));
    while (!signal.aborted) {
      news = new AbortController();
      const newest = await lastEventId(store.db);
      const rows = await store.db
        .selectFrom('events')
        .selectAll()
        .where(wanted(query, scope))
        .where((eb) => eb.between('id', after + 1, newest))
        .orderBy('id')
        .limit(eventsPerRead)
        .execute();
      after = rows[eventsPerRead - 1]?.id ?? newest;
      if (rows.length > 0) yield rows.map(eventOf);
      if (after < newest) continue;
      if (query.follow === false) return;
      await sleep(clock, keepAliveMs, news.signal);
      if (!news.signal.aborted) yield [];
    }
  } finally {
    unsubscribe();
  }
}

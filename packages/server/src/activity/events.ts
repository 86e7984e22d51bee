import type { FleetEvent } from '@trueup/shared/api/activity';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import type { Clock } from '@trueup/shared/clock';
import { sleep } from '@trueup/shared/clock';
import { pageOf, pageSize, pageStart } from '../common/page.ts';
import type { EventFilter } from '../store/events.ts';
import type { Scope } from '../store/scope.ts';
import type { Hints, Reads } from '../store/store.ts';

const eventsPerRead = 1000;
/** Also how late an event can be whose hint was lost. */
const keepAliveMs = 5000;

export async function listEvents(
  store: Reads<'eventLog'>,
  query: QueryOf<'GET /event-log'>,
  scope: Scope,
): Promise<ReplyOf<'GET /event-log'>> {
  const found = await store.eventLog.before(query, scope, pageStart(query), pageSize(query) + 1);
  const { rows, nextCursor } = pageOf(found, query, ({ id }) => id);
  return { events: rows, nextCursor };
}

/** Yields events in batches, and an empty batch after a quiet while. It reads only as fast as it is read. */
export async function* followEvents(
  store: Reads<'eventLog'> & Hints,
  clock: Clock,
  query: EventFilter & { after: number; follow?: boolean },
  scope: Scope,
  signal: AbortSignal,
): AsyncGenerator<FleetEvent[]> {
  let news = new AbortController();
  const wake = (): void => news.abort();
  const unsubscribe = store.onHint(({ type }) => type === 'events' && wake());
  signal.addEventListener('abort', wake);
  try {
    // After a restore, a client can come back with an id that the store has not reached.
    let after = Math.min(query.after, await store.eventLog.lastId());
    while (!signal.aborted) {
      news = new AbortController();
      const { events, newest } = await store.eventLog.after(query, scope, after, eventsPerRead);
      after = events[eventsPerRead - 1]?.id ?? newest;
      if (events.length > 0) yield events;
      if (after < newest) continue;
      if (query.follow === false) return;
      await sleep(clock, keepAliveMs, news.signal);
      if (!news.signal.aborted) yield [];
    }
  } finally {
    unsubscribe();
  }
}

import { Readable } from 'node:stream';
import type { activityRoutes } from '@trueup/shared/api/activity';
import type { Clock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import { listBlocked, listEvents, listOperations } from '../activity/activity.ts';
import { EventFeed } from '../activity/event-feed.ts';
import { numberIn } from '../common/page.ts';
import { driftHistory, listDrift } from '../hosts/drift.ts';
import { whenClosed } from '../http/deadlines.ts';
import type { Hints, Reads } from '../store/store.ts';
import type { Handlers } from './call.ts';
import { TokenQuota } from './token-quota.ts';

type ActivityDeps = { store: Reads<'eventLog' | 'operations' | 'hosts' | 'blocked'> & Hints; clock: Clock };

export function activityHandlers({ store, clock }: ActivityDeps): Handlers<keyof typeof activityRoutes> {
  const feed = new EventFeed(store, clock);
  const streams = new TokenQuota('event streams', { perToken: limits.tokenEventStreams, inAll: limits.eventStreams });
  return {
    'GET /operations': ({ caller, query }) => listOperations(store, query, caller.namespaces),

    'GET /drift': ({ caller, query }) => listDrift(store, query, caller.namespaces),

    'GET /drift/history': ({ caller, query }) =>
      driftHistory(store, clock.now(), parseDuration(query.over ?? '24h'), caller.namespaces),

    'GET /blocked': ({ caller, query }) => listBlocked(store, query, caller.namespaces),

    'GET /event-log': ({ caller, query }) => listEvents(store, query, caller.namespaces),

    'GET /events': async ({ caller, query, request, reply, signal }) => {
      whenClosed(reply, streams.take({ caller, reply }));
      reply.raw.setTimeout(limits.unreadEventsMs);
      const resumed = numberIn(request.headers['last-event-id']?.toString());
      const after = resumed ?? query.after ?? (await store.eventLog.lastId());
      const events = feed.follow({ ...query, after }, caller.namespaces, signal);
      return reply
        .headers({ 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' })
        .send(Readable.from(events, { objectMode: false }));
    },
  };
}

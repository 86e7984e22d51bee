import { Readable } from 'node:stream';
import type { activityRoutes } from '@trueup/shared/api/activity';
import type { Clock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { followEvents, listBlocked, listEvents, listOperations } from '../activity/activity.ts';
import { numberIn } from '../common/page.ts';
import { driftHistory, listDrift } from '../hosts/drift.ts';
import type { Hints, Reads } from '../store/store.ts';
import type { Handlers } from './call.ts';

async function* asServerSentEvents(batches: ReturnType<typeof followEvents>): AsyncGenerator<string> {
  yield 'retry: 1000\n\n';
  for await (const events of batches) {
    // An empty batch becomes a comment, by which a client knows that the server is still there.
    yield events.map((event) => `id: ${event.id}\ndata: ${JSON.stringify(event)}\n\n`).join('') || ':\n\n';
  }
}

type ActivityDeps = { store: Reads<'eventLog' | 'operations' | 'hosts' | 'blocked'> & Hints; clock: Clock };

export const activityHandlers = ({ store, clock }: ActivityDeps): Handlers<keyof typeof activityRoutes> => ({
  'GET /operations': ({ caller, query }) => listOperations(store, query, caller.namespaces),

  'GET /drift': ({ caller, query }) => listDrift(store, query, caller.namespaces),

  'GET /drift/history': ({ caller, query }) =>
    driftHistory(store, clock.now(), parseDuration(query.over ?? '24h'), caller.namespaces),

  'GET /blocked': ({ caller, query }) => listBlocked(store, query, caller.namespaces),

  'GET /event-log': ({ caller, query }) => listEvents(store, query, caller.namespaces),

  'GET /events': async ({ caller, query, request, reply, signal }) => {
    const resumed = numberIn(request.headers['last-event-id']?.toString());
    const after = resumed ?? query.after ?? (await store.eventLog.lastId());
    const events = followEvents(store, clock, { ...query, after }, caller.namespaces, signal);
    return reply
      .headers({ 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' })
      .send(Readable.from(asServerSentEvents(events), { objectMode: false }));
  },
});

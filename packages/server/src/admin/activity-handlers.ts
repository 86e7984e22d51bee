import { Readable } from 'node:stream';
import type { activityRoutes } from '@trueup/shared/api/activity';
import { parseDuration } from '@trueup/shared/duration';
import { followEvents, listEvents } from '../activity/events.ts';
import { listOperations } from '../activity/operations.ts';
import { numberIn } from '../common/page.ts';
import { listBlocked } from '../hosts/blocked.ts';
import { driftHistory, listDrift } from '../hosts/drift.ts';
import type { Handlers } from './call.ts';

async function* asServerSentEvents(batches: ReturnType<typeof followEvents>): AsyncGenerator<string> {
  yield 'retry: 1000\n\n';
  for await (const events of batches) {
    // An empty batch becomes a comment, by which a client knows that the server is still there.
    yield events.map((event) => `id: ${event.id}\ndata: ${JSON.stringify(event)}\n\n`).join('') || ':\n\n';
  }
}

export const activityHandlers: Handlers<keyof typeof activityRoutes> = {
  'GET /operations': ({ core, caller, query }) => listOperations(core.store, query, caller.namespaces),

  'GET /drift': ({ core, caller, query }) => listDrift(core.store, query, caller.namespaces),

  'GET /drift/history': ({ core, caller, query }) =>
    driftHistory(core.store, core.clock.now(), parseDuration(query.over ?? '24h'), caller.namespaces),

  'GET /blocked': ({ core, caller, query }) => listBlocked(core.store, query, caller.namespaces),

  'GET /event-log': ({ core, caller, query }) => listEvents(core.store, query, caller.namespaces),

  'GET /events': async ({ core, caller, query, request, reply, signal }) => {
    const resumed = numberIn(request.headers['last-event-id']?.toString());
    const after = resumed ?? query.after ?? (await core.store.eventLog.lastId());
    const events = followEvents(core.store, core.clock, { ...query, after }, caller.namespaces, signal);
    return reply
      .headers({ 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' })
      .send(Readable.from(asServerSentEvents(events), { objectMode: false }));
  },
};

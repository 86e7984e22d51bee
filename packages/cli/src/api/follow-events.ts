import type { FleetEvent } from '@trueup/shared/api/activity';
import { eventData, missedEventsLine } from '@trueup/shared/api/http';
import type { QueryOf } from '@trueup/shared/api/routes';
import { backoff, sleep, systemClock } from '@trueup/shared/clock';
import { isTransient } from './api-errors.ts';
import type { Client } from './client.ts';
import { parseAnswer } from './exchange.ts';

export interface FollowListener {
  /** The stream could not be opened again at once. `cause` is absent if the server merely ended it. */
  onLost?(cause: unknown): void;
  /** The server no longer has some of the events that came meanwhile. */
  onMissed?(): void;
}

async function* noticingGaps(lines: AsyncIterable<string>, listener: FollowListener): AsyncGenerator<string> {
  for await (const line of lines) {
    if (line === missedEventsLine) listener.onMissed?.();
    yield line;
  }
}

/** Every event after `query.after`, once each, across broken connections and restarts, until the signal aborts. */
export async function* followEvents(
  client: Client,
  query: QueryOf<'GET /events'> & { after: number },
  signal: AbortSignal,
  listener: FollowListener = {},
): AsyncGenerator<FleetEvent> {
  let after = query.after;
  let failures = 0;
  while (!signal.aborted) {
    let cause: unknown;
    try {
      const lines = client.lines('GET /events', { query: { ...query, after }, signal });
      for await (const data of eventData(noticingGaps(lines, listener))) {
        const event = parseAnswer<FleetEvent>(client.config, data);
        after = event.id;
        failures = 0;
        yield event;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!isTransient(error)) throw error;
      cause = error;
    }
    if (failures === 1) listener.onLost?.(cause);
    await sleep(systemClock, backoff(systemClock, failures++, 200, 5000), signal);
  }
}

import type { FleetEvent } from '@trueup/shared/api/activity';
import { eventData } from '@trueup/shared/api/http';
import type { QueryOf } from '@trueup/shared/api/routes';
import { backoff, sleep, systemClock } from '@trueup/shared/clock';
import { isTransient } from './api-errors.ts';
import type { Client } from './client.ts';
import { parseAnswer } from './exchange.ts';

/** Every event after `query.after`, once each, across broken connections and restarts, until the signal aborts. */
export async function* followEvents(
  client: Client,
  query: QueryOf<'GET /events'> & { after: number },
  signal: AbortSignal,
  onLost: () => void = () => {},
): AsyncGenerator<FleetEvent> {
  let after = query.after;
  let failures = 0;
  while (!signal.aborted) {
    try {
      for await (const data of eventData(client.lines('GET /events', { query: { ...query, after }, signal }))) {
        const event = parseAnswer<FleetEvent>(client.config, data);
        after = event.id;
        failures = 0;
        yield event;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!isTransient(error)) throw error;
    }
    if (failures === 1) onLost();
    await sleep(systemClock, backoff(systemClock, failures++, 200, 5000), signal);
  }
}

// Events can be followed, as server-sent events. A stream holds only its position, and reads the next page from the
// store when its client has taken the last one. So a client that doesn't read costs two pages, however much happens.

import type { FleetEvent } from '@trueup/shared/api/activity';
import { missedEventsLine } from '@trueup/shared/api/http';
import { type Clock, sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import pLimit from 'p-limit';
import type { Scope } from '../model/reach.ts';
import type { EventFilter } from '../store/events.ts';
import type { Hints, Reads } from '../store/store.ts';

interface Page {
  text: Buffer;
  /** Where the next page starts. */
  after: number;
  isLast: boolean;
}

const eventsPerPage = 500;
/** Also how late an event can be whose hint was lost. */
const keepAliveMs = 5000;

const format = (event: FleetEvent): string => `id: ${event.id}\ndata: ${JSON.stringify(event)}\n\n`;

export class EventFeed {
  /** Reads that have not begun, by what they ask for. One that has begun may be too old for a newcomer. */
  readonly #queued = new Map<string, Promise<Page>>();
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly store: Reads<'eventLog'> & Hints,
    private readonly clock: Clock,
  ) {}

  /** The body of one stream. */
  async *follow(
    { after: start, follow, ...filter }: EventFilter & { after: number; follow?: boolean },
    scope: Scope,
    signal: AbortSignal,
  ): AsyncGenerator<string | Buffer> {
    let news = new AbortController();
    // Each call of abort() builds an error with a stack, and a stalled stream would pay for that at every event.
    const wake = (): void => void (news.signal.aborted || news.abort());
    const unsubscribe = this.store.onHint(({ type }) => type === 'events' && wake());
    signal.addEventListener('abort', wake);
    try {
      yield 'retry: 1000\n\n';
      // After a restore, a client can come back with an id that the store has not reached.
      let after = Math.min(start, await this.store.eventLog.lastId());
      const werePruned = start > 0 && start + 1 < (await this.store.eventLog.firstId());
      if (after < start || werePruned) yield `${missedEventsLine}\n\n`;
      let sentAt = this.clock.elapsed();
      while (!signal.aborted) {
        news = new AbortController();
        const page = await this.#page(filter, scope, after);
        after = page.after;
        // A comment shows a client that the server is still there, also while its filter lets no event through.
        if (page.text.length > 0 || this.clock.elapsed() - sentAt >= keepAliveMs) {
          yield page.text.length > 0 ? page.text : ':\n\n';
          sentAt = this.clock.elapsed();
        }
        if (!page.isLast) continue;
        if (follow === false) return;
        await sleep(this.clock, sentAt + keepAliveMs - this.clock.elapsed(), news.signal);
      }
    } finally {
      unsubscribe();
    }
  }

  /** Streams that ask for the same page share it. They all take turns, so they never crowd out other requests. */
  #page(filter: EventFilter, scope: Scope, after: number): Promise<Page> {
    const key = JSON.stringify([filter, scope, after]);
    const page =
      this.#queued.get(key) ??
      this.#oneAtATime(async () => {
        await sleep(this.clock, 0);
        this.#queued.delete(key);
        const most = { events: eventsPerPage, bytes: limits.eventPageBytes };
        const { events, ...position } = await this.store.eventLog.page(filter, scope, after, most);
        return { text: Buffer.from(events.map(format).join('')), ...position };
      });
    this.#queued.set(key, page);
    return page;
  }
}

import type { FleetEvent } from '@trueup/shared/api/activity';
import { eventData, splitLines } from '@trueup/shared/api/http';
import { backoff, type Cancel, type Clock, sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { Observable } from '../observable.ts';
import type { Client } from './client.ts';

/** `missed` means that the stream was disconnected for a while, so everything has to be read again. */
export interface EventBatch {
  events: FleetEvent[];
  missed: boolean;
}

/** Events are collected for this long, so that a burst causes one redraw. */
const batchMs = 100;

/** The one event stream of a page. */
export class LiveEvents {
  readonly batches = new Observable<EventBatch>({ events: [], missed: false });
  /** While the server is unreachable, the time at which it was last heard. */
  readonly lostSince = new Observable<number | undefined>(undefined);
  readonly #client: Pick<Client, 'send'>;
  readonly #clock: Clock;
  #after: number | undefined;
  #heardAt: number;
  #batch: FleetEvent[] = [];

  /** The stream starts after the event `after`, which must be older than any data that the page has read. */
  constructor(client: Pick<Client, 'send'>, clock: Clock, after: number) {
    this.#client = client;
    this.#clock = clock;
    this.#after = after;
    this.#heardAt = clock.now();
  }

  /** Reconnects until the signal aborts. It may be called again afterwards. */
  async follow(signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      const connected = await this.#readStream(signal);
      if (signal.aborted) return;
      // A proxy may end a stream at any time. Only a failure to get a new one is worth a notice.
      failures = connected ? 0 : failures + 1;
      if (!connected) this.lostSince.set(this.#heardAt);
      await sleep(this.#clock, backoff(this.#clock, failures, 250, 5000), signal);
    }
  }

  /** Resolves when the stream ends, with whether it had connected. */
  async #readStream(stop: AbortSignal): Promise<boolean> {
    const silence = new AbortController();
    let cancelWatch: Cancel | undefined;
    const watch = (): void => {
      cancelWatch?.();
      cancelWatch = this.#clock.after(limits.dashboardSilenceMs, () => {
        this.lostSince.set(this.#heardAt);
        silence.abort();
      });
    };
    // A later stream doesn't resume, because events may have been pruned or the store restored. The views read again.
    const after = this.#after;
    this.#after = undefined;
    let connected = false;
    try {
      watch();
      const signal = AbortSignal.any([stop, silence.signal]);
      const response = await this.#client.send('GET /events', { query: { after }, signal });
      connected = true;
      this.lostSince.set(undefined);
      if (after === undefined) this.batches.set({ events: [], missed: true });
      for await (const data of eventData(splitLines(this.#textOf(response, watch)))) this.#add(JSON.parse(data));
    } catch {
      // Whatever the error was, the caller opens a new stream.
    }
    cancelWatch?.();
    return connected;
  }

  async *#textOf(response: Response, onHeard: () => void): AsyncGenerator<string> {
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      this.#heardAt = this.#clock.now();
      onHeard();
      yield read.value;
    }
  }

  #add(event: FleetEvent): void {
    if (this.#batch.push(event) > 1) return;
    this.#clock.after(batchMs, () => this.batches.set({ events: this.#batch.splice(0), missed: false }));
  }
}

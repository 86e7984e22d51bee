import type { FleetEvent } from '@trueup/shared/api/activity';
import { systemClock } from '@trueup/shared/clock';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Client, QueryResult } from './client.ts';
import { useSession } from './session.ts';
import { throttled } from './throttled.ts';

export interface Freshness<Data> {
  /** The events after which the answer may differ. */
  on?: (event: FleetEvent) => boolean;
  /** For data that changes without an event: the milliseconds until it is read again. */
  everyMs?: (data: Data) => number | undefined;
}

const retryMs = 5000;

export const ofType =
  (...prefixes: string[]) =>
  ({ type }: FleetEvent): boolean =>
    prefixes.some((prefix) => type.startsWith(prefix));

/** Reads from the API, and keeps the answer fresh. `inputs` are all that `read` depends on, as JSON. */
export function useQuery<Data>(
  inputs: unknown[],
  read: (client: Client) => Promise<Data>,
  freshness: Freshness<Data> = {},
): QueryResult<Data> & { refresh: () => void } {
  const { client, live } = useSession();
  const key = JSON.stringify(inputs);
  const [answer, setAnswer] = useState<QueryResult<Data> & { key?: string }>({});
  const refresh = useRef(() => {});

  useEffect(() => {
    const stop = new AbortController();
    let data: Data | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    async function load(): Promise<void> {
      let error: string | undefined;
      try {
        data = await read(client);
      } catch (cause) {
        error = messageOf(cause);
        if (codeOf(cause) === 'not-found') data = undefined;
      }
      if (stop.signal.aborted) return;
      setAnswer({ key, data, error });
      const againMs = error === undefined && data !== undefined ? freshness.everyMs?.(data) : retryMs;
      clearTimeout(timer);
      // A hidden tab skips this. When it is shown again, the event stream reports `missed`, which causes a read.
      if (againMs !== undefined) timer = setTimeout(() => document.hidden || request(), againMs);
    }
    const request = throttled(systemClock, load, stop.signal);
    const unsubscribe = live.batches.subscribe(({ events, missed }) => {
      if (missed || (freshness.on && events.some(freshness.on))) request();
    });
    refresh.current = request;
    request();
    return () => {
      stop.abort();
      clearTimeout(timer);
      unsubscribe();
    };
  }, [key, client]);

  return { ...(answer.key === key && answer), refresh: () => refresh.current() };
}

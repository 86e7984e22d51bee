import type { ReplyOf } from '@trueup/shared/api/routes';
import { systemClock } from '@trueup/shared/clock';
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Client } from './client.ts';
import { FleetMirror } from './fleet-mirror.ts';
import { LiveEvents } from './live-events.ts';

/** What every view of a signed-in page shares. */
export interface Session {
  client: Client;
  caller: ReplyOf<'GET /whoami'>;
  live: LiveEvents;
  fleet: FleetMirror;
}

/** A browser opens six connections to a server at most, so tabs in the background must not each keep one open. */
function followWhileVisible(live: LiveEvents, signal: AbortSignal): void {
  let following: AbortController | undefined;
  const adjust = (): void => {
    following?.abort();
    following = new AbortController();
    if (!document.hidden) void live.follow(AbortSignal.any([signal, following.signal]));
  };
  document.addEventListener('visibilitychange', adjust, { signal });
  adjust();
}

/** A runner may not read events, so its views only poll. They skip that in a hidden tab, and catch up when it is shown. */
function refreshWhenShown(live: LiveEvents, signal: AbortSignal): void {
  const refresh = (): void => live.batches.set({ events: [], missed: !document.hidden });
  document.addEventListener('visibilitychange', refresh, { signal });
}

/** Reads who is signed in, and follows the server's events until the signal aborts. */
export async function openSession(client: Client, signal: AbortSignal): Promise<Session> {
  const caller = await client.call('GET /whoami');
  const isRunner = caller.role === 'runner';
  const live = new LiveEvents(client, systemClock, isRunner ? 0 : (await client.call('GET /summary')).lastEvent);
  const fleet = new FleetMirror(client, systemClock, signal);
  live.batches.subscribe((batch) => fleet.applyEvents(batch));
  if (isRunner) refreshWhenShown(live, signal);
  else followWhileVisible(live, signal);
  return { client, caller, live, fleet };
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error('A view was drawn before signing in.');
  return session;
}

/** Whether the token may rename and remove hosts, which belong to the whole fleet. */
export function useIsFleetAdmin(): boolean {
  const { role, limited } = useSession().caller;
  return role === 'admin' && !limited;
}

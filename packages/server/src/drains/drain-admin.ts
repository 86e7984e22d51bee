// What operators do with draining. A drain reaches every namespace that reads the host, so a limited token is checked for all.
import type { Drain } from '@trueup/shared/api/drains';
import { type Clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { HostRequest } from '../hosts/host-admin.ts';
import { askAnother, limitedTo } from '../hosts/shared-host.ts';
import { drainOf } from '../model/drain.ts';
import { type HostHead, placementOf } from '../model/host.ts';
import type { Scope } from '../model/reach.ts';
import type { Hints, Reads, StoreOf } from '../store/store.ts';
import { type DrainRepositories, drainHosts, undrainHosts } from './set-draining.ts';

export interface DrainAdminDeps {
  store: StoreOf<DrainRepositories | 'drains'> & Hints;
  clock: Clock;
}

/** A hint can be lost. */
const pollMs = 1000;

/** Refuses a caller that is limited to `scope`, if a policy of another namespace may read the host's `draining`. */
export async function requireMayDrain(store: Reads<'drains'>, host: HostHead, scope: Scope): Promise<void> {
  if (!scope) return;
  const reading = await store.drains.readingNamespaces(host.name);
  if (!reading.some((namespace) => !scope.includes(namespace) && placementOf(host, namespace))) return;
  const message = `A namespace that the token does not reach may read whether ${host.name} is draining. ${askAnother}`;
  throw new TrueupError('forbidden', message);
}

export function setDraining(
  { store }: DrainAdminDeps,
  { name, scope, check }: HostRequest,
  { draining, by }: { draining: boolean; by: string },
): Promise<Drain> {
  return store.write(async (tx) => {
    const host = await tx.hosts.get(name);
    check(host);
    await requireMayDrain(tx, host, scope);
    await (draining ? drainHosts : undrainHosts)(tx, [name], { by });
    return drainOf(name, limitedTo(await tx.hosts.get(name), scope).drain);
  });
}

/** Answers as soon as the host's latest change is complete, or else when the time is up. */
export async function awaitDrain(
  { store, clock }: DrainAdminDeps,
  { name, scope, check }: HostRequest,
  waitMs: number,
  signal: AbortSignal,
): Promise<Drain> {
  const deadline = clock.elapsed() + waitMs;
  let news = new AbortController();
  const wake = (): void => news.abort();
  const unsubscribe = store.onHint(({ type }) => type === 'drains' && wake());
  signal.addEventListener('abort', wake);
  try {
    for (;;) {
      news = new AbortController();
      const host = await store.hosts.get(name);
      check(host);
      const drain = drainOf(name, limitedTo(host, scope).drain);
      const left = deadline - clock.elapsed();
      if (drain.complete || left <= 0 || signal.aborted) return drain;
      await sleep(clock, Math.min(left, pollMs), news.signal);
    }
  } finally {
    unsubscribe();
    signal.removeEventListener('abort', wake);
  }
}

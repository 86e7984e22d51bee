import type { Cancel, Clock } from '@trueup/shared/clock';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import type { FastifyReply } from 'fastify';
import { authenticate } from '../access/api-tokens.ts';
import { whenClosed } from '../http/deadlines.ts';
import type { Hints, Reads } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';

interface SignalDeps {
  store: Reads<'apiTokens'> & Hints;
  clock: Clock;
  /** Aborts when the server shuts down. */
  signal: AbortSignal;
}

/** How late a revocation takes effect on an open request, if its hint was lost. */
const recheckMs = 5000;

/**
 * Aborts when the reply ends, the server shuts down, or the token is revoked or expires. In the last two cases the
 * reason is the refusal. AbortSignal.any would keep each request alive until the shutdown.
 */
export function requestSignal(
  { store, clock, signal: shutdown }: SignalDeps,
  caller: Caller,
  token: string | undefined,
  reply: FastifyReply,
): AbortSignal {
  const controller = new AbortController();
  const { signal } = controller;
  let cancel: Cancel | undefined;
  const schedule = (): void => {
    cancel?.();
    if (signal.aborted) return;
    const leftMs = (caller.expiresAt ?? Number.POSITIVE_INFINITY) - clock.now();
    cancel = clock.after(Math.max(10, Math.min(recheckMs, leftMs)), recheck);
  };
  // While the store is away, the request has nothing to read either.
  const recheck = (): void =>
    void authenticate(store, clock, token).then(schedule, (error: unknown) =>
      codeOf(error) === 'unauthenticated' ? controller.abort(error) : schedule(),
    );
  const unsubscribe = store.onHint(({ type }) => type === 'tokens' && recheck());
  signal.addEventListener('abort', () => {
    cancel?.();
    unsubscribe();
  });
  schedule();

  const abort = (): void => controller.abort();
  shutdown.addEventListener('abort', abort, { signal });
  whenClosed(reply, abort);
  if (shutdown.aborted) abort();
  return signal;
}

export const isRevoked = ({ reason }: AbortSignal): boolean => reason instanceof TrueupError;

export function throwIfRevoked(signal: AbortSignal): void {
  if (isRevoked(signal)) throw signal.reason;
}

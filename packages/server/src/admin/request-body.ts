import type { IncomingMessage } from 'node:http';
import { PassThrough } from 'node:stream';
import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isRevoked } from './request-signal.ts';

/** Passes the chunks on, and throws `refusal()` when they come to more than `most` bytes. */
export async function* atMost(
  chunks: AsyncIterable<Buffer>,
  most: number,
  refusal: () => Error,
): AsyncGenerator<Buffer> {
  let length = 0;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > most) throw refusal();
    yield chunk;
  }
}

/**
 * A request's body, as fast as the caller reads it. Whatever the caller leaves unread is discarded, and the connection
 * stays open: many clients look for the answer only when they have sent everything.
 */
export async function* bodyOf(request: IncomingMessage, clock: Clock, signal: AbortSignal): AsyncGenerator<Buffer> {
  const body = request.pipe(new PassThrough()).on('error', () => {});
  const brokenOff = new TrueupError('invalid-request', 'The upload was broken off. Nothing was changed.');
  const abort = (): void => void body.destroy(isRevoked(signal) ? signal.reason : brokenOff);
  const stall = (): void => {
    const message = `The upload was silent for ${limits.stalledClientMs / 1000}s. Nothing was changed.`;
    body.destroy(new TrueupError('request-timeout', message));
  };
  signal.addEventListener('abort', abort);
  if (signal.aborted) abort();
  let cancel = clock.after(limits.stalledClientMs, stall);
  try {
    for await (const chunk of body) {
      cancel();
      yield chunk;
      cancel = clock.after(limits.stalledClientMs, stall);
    }
  } finally {
    cancel();
    signal.removeEventListener('abort', abort);
    request.unpipe(body).resume();
  }
}

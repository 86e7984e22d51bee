// A write, a wait or a stream may rightly be silent for hours, so silence can't end it. But the kernel of a frozen
// server keeps its connections up for ever. So while such a request is open, the server is asked whether it still lives.
import type { IncomingMessage } from 'node:http';
import { sleep, systemClock } from '@trueup/shared/clock';
import { formatDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { ApiError } from './api-errors.ts';
import type { Config } from './config.ts';
import { exchange, type Request } from './exchange.ts';

const probesBeforeGivingUp = 4;

/** Any answer will do, since a proxy in front of the server may hide this route. */
function answers(config: Config, patienceMs: number, signal: AbortSignal): Promise<boolean> {
  return exchange(config, { method: 'GET', path: '/healthz', patienceMs, signal }).then(
    (response) => Boolean(response.resume()),
    (error: unknown) => error instanceof ApiError,
  );
}

/** True once the server has answered nothing for `deadMs`, and false if the signal aborts first. */
async function freezes(config: Config, deadMs: number, signal: AbortSignal): Promise<boolean> {
  const everyMs = deadMs / probesBeforeGivingUp;
  await sleep(systemClock, everyMs, signal);
  for (let missed = 0; !signal.aborted; ) {
    const [isAlive] = await Promise.all([answers(config, everyMs, signal), sleep(systemClock, everyMs, signal)]);
    missed = isAlive ? 0 : missed + 1;
    if (missed === probesBeforeGivingUp) return !signal.aborted;
  }
  return false;
}

/** As `exchange`. A request with no patience of its own lasts for as long as its server lives. */
export async function longExchange(
  config: Config,
  request: Request,
  deadMs: number = limits.cliAnswerMs,
): Promise<IncomingMessage> {
  if (request.patienceMs > 0) return exchange(config, request);
  const [ended, frozen] = [new AbortController(), new AbortController()];
  let response: IncomingMessage | undefined;
  void freezes(config, deadMs, ended.signal).then((hasFrozen) => {
    if (!hasFrozen) return;
    const doubt = request.method === 'GET' ? '' : ' It may have done what was asked: see "trueup audit".';
    const message = `The server at ${config.url} has answered nothing for ${formatDuration(deadMs)}.${doubt}`;
    const error = new TrueupError('unreachable', message);
    response?.destroy(error);
    frozen.abort(error);
  });
  try {
    const signal = AbortSignal.any([frozen.signal, ...(request.signal ? [request.signal] : [])]);
    response = await exchange(config, { ...request, signal });
    return response.once('close', () => ended.abort());
  } catch (error) {
    ended.abort();
    throw frozen.signal.reason ?? error;
  }
}

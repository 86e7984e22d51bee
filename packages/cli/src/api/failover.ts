// With several servers, a request goes to the first that answers. A read is simply tried on each. A write that got no
// answer may have been done all the same, so it is sent only once, to a server that has just answered a read.
import type { IncomingMessage } from 'node:http';
import { apiPrefix } from '@trueup/shared/api/http';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { allFailed, alternativesTo } from '@trueup/shared/protocol/server-addresses';
import { warn } from '../terminal/output.ts';
import { ApiError } from './api-errors.ts';
import type { Config } from './config.ts';
import { type Request, readText } from './exchange.ts';
import { longExchange } from './long-exchange.ts';

/** All servers share a store, so another would refuse the same. */
const isFinal = (error: TrueupError): boolean =>
  error instanceof ApiError && error.status < 500 && error.code !== 'bad-answer';

/** The server that answered becomes the config's `url`, so the command's further requests begin there. */
async function readFromAny(config: Config, request: Request): Promise<IncomingMessage> {
  const urls = [config.url, ...alternativesTo(config.url, config.otherUrls ?? [])];
  const failures: TrueupError[] = [];
  for (const url of urls) {
    try {
      const response = await longExchange({ ...config, url }, request);
      if (failures[0] && url !== config.url) {
        warn(`${failures[0].message} Using ${url}.`);
        Object.assign(config, { url, otherUrls: urls.filter((other) => other !== url) });
      }
      return response;
    } catch (error) {
      if (!(error instanceof TrueupError) || isFinal(error) || request.signal?.aborted) throw error;
      failures.push(error);
    }
  }
  throw allFailed(failures);
}

export async function exchangeWithAny(config: Config, request: Request): Promise<IncomingMessage> {
  if (request.method === 'GET') return readFromAny(config, request);
  if (config.otherUrls?.length) {
    const probe = { method: 'GET', path: `${apiPrefix}/whoami`, patienceMs: limits.cliConnectMs };
    await readText(config, await readFromAny(config, { ...probe, signal: request.signal }));
  }
  return longExchange(config, request);
}

import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { splitLines } from '@trueup/shared/api/http';
import { limits } from '@trueup/shared/limits';
import type { ProxyError } from '@trueup/shared/outbound/failures';
import { redirectOf } from '@trueup/shared/outbound/redirects';
import { ConnectionPool } from '@trueup/shared/outbound/route';
import { send } from '@trueup/shared/outbound/send';
import { warn } from '../terminal/output.ts';
import { connectionError, problemError, redirectError } from './api-errors.ts';
import type { Config } from './config.ts';

export interface Request {
  method: string;
  path: string;
  headers?: Record<string, string>;
  body?: Readable | string;
  /** How long the server may stay silent once connected. 0 is for as long as it likes. */
  patienceMs: number;
  signal?: AbortSignal;
}

/** Sends one request, and resolves with a successful answer whose body is still to be read. */
export async function exchange(config: Config, request: Request): Promise<IncomingMessage> {
  const response = await sendTo(config, request).catch((error) => {
    throw connectionError(config.url, error);
  });
  const status = response.statusCode ?? 0;
  if (status < 300) return response;
  const target = redirectOf(config.url, response);
  if (target) {
    response.destroy();
    throw redirectError(config.url, status, target);
  }
  throw problemError(config.url, status, parseOrNothing(await readText(config, response)));
}

const pool = new ConnectionPool();
/** The servers that were reached directly after their proxy had failed. The proxy is not waited for again. */
const bypassed = new Set<string>();

async function sendTo(
  { url, ca, token }: Config,
  { path, headers, patienceMs, ...request }: Request,
): Promise<IncomingMessage> {
  let failure: ProxyError | undefined;
  const response = await send(new URL(url.replace(/\/+$/, '') + path), {
    ...request,
    ca,
    allowsOptOut: true,
    // With `close`, a server that refuses an upload early would cut it off before its answer is read.
    headers: { authorization: `Bearer ${token}`, connection: 'keep-alive', ...headers },
    // Only a read shares a connection: a write can't be repeated if the server had just closed it.
    pool: request.method === 'GET' ? pool : undefined,
    connectMs: limits.cliConnectMs,
    silenceMs: patienceMs,
    direct: bypassed.has(url),
    onBypass: (error) => {
      failure = error;
    },
  });
  if (failure && !bypassed.has(url)) {
    bypassed.add(url);
    warn(`${url} was reached without the proxy. ${failure.message}`);
  }
  return response;
}

function parseOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function parseAnswer<Reply>(config: Config, text: string): Reply {
  const answer = parseOrNothing(text);
  if (typeof answer !== 'object' || answer === null) throw problemError(config.url, 200, undefined);
  return answer as Reply;
}

async function* chunksOf(config: Config, response: IncomingMessage): AsyncGenerator<string> {
  try {
    yield* response.setEncoding('utf8');
  } catch (error) {
    throw connectionError(config.url, error);
  }
}

export async function readText(config: Config, response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of chunksOf(config, response)) text += chunk;
  return text;
}

/** The body's whole lines, as they arrive. */
export function readLines(config: Config, response: IncomingMessage): AsyncGenerator<string> {
  return splitLines(chunksOf(config, response));
}

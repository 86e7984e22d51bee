import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { splitLines } from '@trueup/shared/api/http';
import { limits } from '@trueup/shared/limits';
import { connectionError, problemError } from './api-errors.ts';
import type { Config } from './config.ts';

export interface Request {
  method: string;
  path: string;
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  /** How long the server may stay silent once connected. 0 is for as long as it likes. */
  patienceMs: number;
  signal?: AbortSignal;
}

/** Sends one request, and resolves with a successful answer whose body is still to be read. */
export async function exchange(config: Config, request: Request): Promise<IncomingMessage> {
  const response = await send(config, request).catch((error) => {
    throw connectionError(config.url, error);
  });
  const status = response.statusCode ?? 0;
  if (status < 300) return response;
  throw problemError(config.url, status, parseOrNothing(await readText(config, response)));
}

function send(config: Config, { method, path, headers, body, patienceMs, signal }: Request): Promise<IncomingMessage> {
  const url = new URL(config.url.replace(/\/+$/, '') + path);
  return new Promise((resolve, reject) => {
    const outgoing = (url.protocol === 'https:' ? https : http).request(url, {
      method,
      signal,
      ca: config.ca || undefined,
      // Only a read shares a connection: a write can't be repeated if the server had just closed it.
      agent: method === 'GET' ? undefined : false,
      timeout: limits.cliConnectMs,
      // With `close`, a server that refuses an upload early would cut it off before its answer is read.
      headers: { authorization: `Bearer ${config.token}`, connection: 'keep-alive', ...headers },
    });
    outgoing.on('socket', (socket) => {
      const connected = (): void => void socket.setKeepAlive(true, limits.cliConnectMs).setTimeout(patienceMs);
      if (outgoing.reusedSocket) connected();
      else socket.once(url.protocol === 'https:' ? 'secureConnect' : 'connect', connected);
    });
    outgoing.on('timeout', () => outgoing.destroy(Object.assign(new Error('timed out'), { code: 'ETIMEDOUT' })));
    outgoing.on('error', reject).on('response', resolve).end(body);
  });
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

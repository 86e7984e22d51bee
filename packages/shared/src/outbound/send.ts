// Node's `fetch` would cost an idle agent memory, unpack bodies and refuse some ports, so requests use node:http.
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import { formatDuration } from '../duration.ts';
import { limits } from '../limits.ts';
import { timedOut } from './failures.ts';
import { basicLogin } from './login.ts';
import { proxyRefusal } from './proxy-failures.ts';
import { type Route, type RouteOptions, routeTo } from './route.ts';

export interface SendOptions extends RouteOptions {
  method?: string | undefined;
  headers?: Record<string, string> | undefined;
  body?: Uint8Array | string | Readable | undefined;
  /** How long the server may be silent once connected, before or during its answer. 0 is for as long as it likes. */
  silenceMs: number;
  /** For all of it, up to the end of the answer. */
  deadlineMs?: number | undefined;
  /** For each of a name's addresses but the last, if the process's own setting is too long. */
  addressAttemptMs?: number | undefined;
}

function requestOptions(url: URL, { proxy, isForwarded, options }: Route, asked: SendOptions): https.RequestOptions {
  const login = basicLogin(url);
  const proxyLogin = proxy && isForwarded ? basicLogin(proxy) : undefined;
  return {
    ...options,
    ...(isForwarded && { path: url.origin + url.pathname + url.search }),
    ...(asked.addressAttemptMs && { autoSelectFamilyAttemptTimeout: asked.addressAttemptMs }),
    agent: options.agent ?? false,
    method: asked.method,
    headers: {
      ...(login && { authorization: login }),
      ...(proxyLogin && { 'proxy-authorization': proxyLogin }),
      ...asked.headers,
    },
    timeout: asked.connectMs ?? limits.connectMs,
    signal: asked.signal,
  };
}

/**
 * Sends one request, and resolves with the answer, whatever its status. It follows no redirect. It rejects with a
 * `ProxyError` if the proxy is at fault, and otherwise with Node's own error, which `networkCause` words.
 */
export function send(url: URL, options: SendOptions): Promise<IncomingMessage> {
  const { body, signal, silenceMs, deadlineMs } = options;
  const isSecure = url.protocol === 'https:';
  return new Promise((resolve, reject) => {
    // A request that is destroyed doesn't stop the opening of its tunnel.
    const opening = new AbortController();
    const route = routeTo(url, { ...options, signal: opening.signal });
    const bare = Object.assign(new URL(url), { username: '', password: '' });
    const request = (isSecure ? https : http).request(bare, requestOptions(url, route, options));
    let response: IncomingMessage | undefined;
    const fail = (error: Error): void => {
      opening.abort(error);
      (response ?? request).destroy(error);
    };
    const abort = (): void => opening.abort(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    const late = (ms: number): void => fail(timedOut(`no answer within ${formatDuration(ms)}`));
    const timer = deadlineMs === undefined ? undefined : setTimeout(late, deadlineMs, deadlineMs);

    request.on('socket', (socket) => {
      const connected = (): void => void socket.setKeepAlive(true, limits.keepAliveMs).setTimeout(silenceMs);
      if (socket.connecting) socket.once(isSecure ? 'secureConnect' : 'connect', connected);
      else connected();
    });
    request.on('timeout', () => fail(timedOut('the server went silent')));
    request.on('error', reject);
    request.on('close', () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      if (body instanceof Readable) body.destroy();
    });
    request.on('response', (answer) => {
      if (route.proxy && route.isForwarded && answer.statusCode === 407) {
        return fail(proxyRefusal(route.proxy, url, answer.statusCode));
      }
      response = answer;
      resolve(answer);
    });
    if (body instanceof Readable) body.on('error', fail).pipe(request);
    else request.end(body);
  });
}

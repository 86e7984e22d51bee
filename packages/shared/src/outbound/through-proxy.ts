// Opens connections to and through a proxy. It is loaded only when one is used.
import { EventEmitter, once } from 'node:events';
import type { ClientRequest } from 'node:http';
import net, { type Socket } from 'node:net';
import tls, { type ConnectionOptions } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { codeOf } from '../errors.ts';
import { secureContextFor } from './authorities.ts';
import { isUntrusted, ProxyError, timedOut } from './failures.ts';
import { basicLogin } from './login.ts';
import { hostOf, portOf } from './no-proxy.ts';
import { failedThrough, proxyRefusal, proxyUnreachable, untrustedThrough } from './proxy-failures.ts';
import type { HttpProxy } from './proxy-settings.ts';

export interface Attempt {
  url: URL;
  /** For the destination. An https:// proxy is always verified by the system's authorities. */
  trust: ConnectionOptions;
  connectMs: number;
  signal?: AbortSignal | undefined;
  onBypass?: ((failure: ProxyError) => void) | undefined;
}

const isSecure = (url: URL): boolean => url.protocol === 'https:';

const trustForProxy = (url: URL): ConnectionOptions =>
  isSecure(url) ? { secureContext: secureContextFor(''), rejectUnauthorized: true } : {};

/** The signal that `open` gets is never aborted afterwards, since the socket may go on to serve other requests. */
async function inTime({ connectMs, signal }: Attempt, open: (signal: AbortSignal) => Promise<Socket>): Promise<Socket> {
  signal?.throwIfAborted();
  const opening = new AbortController();
  const timer = setTimeout(() => opening.abort(timedOut()), connectMs);
  const abort = (): void => opening.abort(signal?.reason);
  signal?.addEventListener('abort', abort);
  try {
    return await open(opening.signal);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  }
}

async function established(socket: Socket, url: URL, signal: AbortSignal): Promise<Socket> {
  try {
    // The request listens for errors only from the next tick on.
    socket.on('error', () => {});
    await once(socket, isSecure(url) ? 'secureConnect' : 'connect', { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw signal.aborted ? signal.reason : error;
  }
}

function connectTo(url: URL, trust: ConnectionOptions, signal: AbortSignal): Promise<Socket> {
  const place = { host: hostOf(url), port: portOf(url) };
  const servername = net.isIP(place.host) ? undefined : place.host;
  return established(isSecure(url) ? tls.connect({ ...place, ...trust, servername }) : net.connect(place), url, signal);
}

/** For a request in plain HTTP, which the proxy itself passes on. */
export function connectToProxy(proxy: HttpProxy, attempt: Attempt): Promise<Socket> {
  const url = new URL(proxy.address);
  return inTime(attempt, (signal) => connectTo(url, trustForProxy(url), signal)).catch((error: unknown) => {
    throw proxyUnreachable(proxy, error);
  });
}

async function tunnel(proxy: HttpProxy, { url, trust }: Attempt, signal: AbortSignal): Promise<Socket> {
  const address = new URL(proxy.address);
  const login = basicLogin(proxy);
  // The login goes in a header, because the library would write a URL to its debug log.
  const headers = login ? { 'Proxy-Authorization': login } : {};
  const library = new HttpsProxyAgent(address, { ...trustForProxy(address), headers, signal, keepAlive: true });
  // Given the real request, the library would replay a refusal to it as if the server had sent it.
  const listener = new EventEmitter() as ClientRequest;
  let status = 0;
  listener.once('proxyConnect', (answer: { statusCode: number }) => {
    status = answer.statusCode;
  });
  const destination = { ...trust, host: hostOf(url), port: portOf(url), secureEndpoint: isSecure(url) };
  const socket = await library.connect(listener, destination).catch((error: unknown) => {
    throw proxyUnreachable(proxy, signal.aborted ? signal.reason : error);
  });
  if (status !== 200) throw proxyRefusal(proxy, url, status);
  if (!isSecure(url)) return socket;
  return established(socket, url, signal).catch((error: unknown) => {
    if (isUntrusted(error)) throw untrustedThrough(proxy, url, Boolean(trust.ca), error);
    if (/CERT/.test(codeOf(error) ?? '')) throw error;
    throw failedThrough(proxy, error);
  });
}

/** A connection to the destination, with TLS from end to end. */
export async function connectThrough(proxy: HttpProxy, attempt: Attempt): Promise<Socket> {
  try {
    return await inTime(attempt, (signal) => tunnel(proxy, attempt, signal));
  } catch (failure) {
    const { url, trust, onBypass } = attempt;
    if (!onBypass) throw failure;
    const socket = await inTime(attempt, (signal) => connectTo(url, trust, signal)).catch(() => {
      throw failure;
    });
    // A certificate with the wrong name or dates could have been the server's fault, until the direct way worked.
    onBypass(failure instanceof ProxyError ? failure : failedThrough(proxy, failure));
    return socket;
  }
}

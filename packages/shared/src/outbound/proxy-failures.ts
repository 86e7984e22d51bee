import { codeOf } from '../errors.ts';
import { networkCause, ProxyError } from './failures.ts';
import { portOf } from './no-proxy.ts';
import { type HttpProxy, proxyFor } from './proxy-settings.ts';

export const describeProxy = ({ address, source }: HttpProxy): string => `the proxy ${address} (from ${source})`;

/** A proxy that passes on plain HTTP may answer in the server's place, and nothing tells the two apart. */
export function proxyThatMayAnswer(url: URL): string | undefined {
  const proxy = url.protocol === 'http:' ? proxyFor(url) : undefined;
  return proxy && describeProxy(proxy);
}

const placeOf = (url: URL): string => `${url.hostname}:${portOf(url)}`;

export function proxyUnreachable(proxy: HttpProxy, cause: unknown): ProxyError {
  // An error with no code is the library's, about an answer that it could not read.
  const why = codeOf(cause) ? networkCause(cause) : 'it did not answer like an HTTP proxy';
  return new ProxyError('proxy-unreachable', `${describeProxy(proxy)} can't be used: ${why}`, { cause });
}

/** For the status with which a proxy turned a request down. */
export function proxyRefusal(proxy: HttpProxy, url: URL, status: number): ProxyError {
  const subject = describeProxy(proxy);
  // Some proxies answer a wrong password with 401.
  if (status === 407 || status === 401) {
    const what = proxy.username ? 'refused the login' : 'wants a login, as in http://USER:PASSWORD@HOST:PORT';
    return new ProxyError('proxy-login', `${subject} ${what} (HTTP ${status})`);
  }
  const otherwise = `add ${url.hostname} to no_proxy`;
  if (status === 403) {
    const reason = `${subject} forbids ${placeOf(url)} (HTTP 403). Have it allow that host and port, or ${otherwise}`;
    return new ProxyError('proxy-refused', reason);
  }
  if (!(status >= 400)) return proxyUnreachable(proxy, undefined);
  const reason = `${subject} could not connect to ${placeOf(url)} (HTTP ${status}). If it needs no proxy, ${otherwise}`;
  return new ProxyError('proxy-gateway', reason);
}

/** The proxy gave a tunnel, and TLS failed in it. */
export function failedThrough(proxy: HttpProxy, cause: unknown): ProxyError {
  return new ProxyError('proxy-gateway', `through ${describeProxy(proxy)}, ${networkCause(cause)}`, { cause });
}

export function untrustedThrough(proxy: HttpProxy, url: URL, isPinned: boolean, cause: unknown): ProxyError {
  const cure = isPinned ? `have it pass ${placeOf(url)} untouched` : "add its CA to the system's trust store";
  const authority = isPinned ? "the server's own authority" : 'an authority that this machine trusts';
  const reason = `the certificate that came through ${describeProxy(proxy)} is not from ${authority}. If the proxy inspects TLS, ${cure}`;
  return new ProxyError('proxy-certificate', reason, { cause });
}

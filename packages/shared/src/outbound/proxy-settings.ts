// Reads the usual proxy variables. Nothing here touches the network, and no message repeats a variable's value.
import { ProxyError } from './failures.ts';
import { unescaped } from './login.ts';
import { isExempt, portOf } from './no-proxy.ts';

export type Variables = Record<string, string | undefined>;

export interface HttpProxy {
  /** Such as `http://proxy.example:3128`. It holds no login, so it can be shown. */
  address: string;
  /** Percent-encoded, and empty without a login. */
  username: string;
  password: string;
  /** The variable or option that named it. */
  source: string;
}

/** Every variable that decides on a proxy. */
export const proxyVariableNames = ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'].flatMap((name) => [
  name,
  name.toUpperCase(),
]);

/** Every program reads a login alike once all but letters and digits are escaped. */
function escaped(text: string): string {
  return unescaped(text)
    .toString('latin1')
    .replace(/[^\w.~-]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex').toUpperCase()}`);
}

/** The scheme may be missing, and the login may be escaped or not: it ends at the last `@`. */
export function parseProxy(text: string, source: string): HttpProxy {
  const bare = text.trim().replace(/^(["'])(.*)\1$/, '$2');
  const [, scheme = 'http', username = '', password = '', place = ''] =
    /^(?:([a-z][a-z0-9+]*):\/\/)?(?:([^:]*)(?::(.*))?@)?([^@]*)$/is.exec(bare) ?? [];
  if (!/^https?$/i.test(scheme)) {
    const kind = /^socks/i.test(scheme) ? 'a SOCKS proxy' : 'no HTTP proxy';
    throw new ProxyError('invalid-proxy', `${source} names ${kind}, and only http:// and https:// proxies work`);
  }
  const url = URL.parse(`${scheme}://${place}`);
  if (url?.pathname !== '/' || url.port === '0') {
    throw new ProxyError('invalid-proxy', `${source} is not an address like http://USER:PASSWORD@proxy.example:3128`);
  }
  const address = `${url.protocol}//${url.hostname}:${portOf(url)}`;
  return { address, username: escaped(username), password: escaped(password), source };
}

/** With its login, for another program. Never show it. */
export function urlWithLogin({ address, username, password }: HttpProxy): string {
  return username || password ? address.replace('//', `//${username}:${password}@`) : address;
}

/** As in curl, lower case wins, and an empty variable counts as unset. */
function firstSet(variables: Variables, ...names: string[]): string | undefined {
  return names.flatMap((name) => [name, name.toUpperCase()]).find((name) => variables[name]?.trim());
}

export function noProxyIn(variables: Variables): string {
  return variables[firstSet(variables, 'no_proxy') ?? 'no_proxy'] ?? '';
}

/** The proxy for a scheme, whatever `no_proxy` says. Throws a `ProxyError` if its variable can't be used. */
function proxyOfScheme(scheme: 'http' | 'https', variables: Variables): HttpProxy | undefined {
  const name = firstSet(variables, `${scheme}_proxy`, 'all_proxy');
  return name === undefined ? undefined : parseProxy(variables[name] ?? '', name);
}

/** As `proxyOfScheme`, but a variable that can't be used counts as unset. The request that needs it reports that. */
export function usableProxy(scheme: 'http' | 'https', variables: Variables): HttpProxy | undefined {
  try {
    return proxyOfScheme(scheme, variables);
  } catch {
    return undefined;
  }
}

/** The proxy that a request for `url` goes through, if any. Throws a `ProxyError` if its variable can't be used. */
export function proxyFor(url: URL, variables: Variables = process.env): HttpProxy | undefined {
  const scheme = url.protocol === 'http:' ? 'http' : 'https';
  if (!firstSet(variables, `${scheme}_proxy`, 'all_proxy') || isExempt(url, noProxyIn(variables))) return undefined;
  return proxyOfScheme(scheme, variables);
}

// The proxy of this host. It is always read from the process's variables. Where `install` has kept a proxy, that one
// replaces them at the start, in memory only, so that neither a unit nor /proc shows its password.
import { unescaped } from '@trueup/shared/outbound/login';
import { noProxyForPrograms } from '@trueup/shared/outbound/no-proxy-for-programs';
import {
  noProxyIn,
  proxyVariableNames,
  urlWithLogin,
  usableProxy,
  type Variables,
} from '@trueup/shared/outbound/proxy-settings';

/** The proxies without their logins, for the status. */
export interface ProxyStatus {
  http?: string | undefined;
  https?: string | undefined;
  noProxy: string;
  /** It comes from `install`, and not from the agent's environment. */
  kept: boolean;
}

let isKept = false;

export function useKeptProxy(kept: Variables): void {
  for (const name of proxyVariableNames) {
    if (kept[name] === undefined) delete process.env[name];
    else process.env[name] = kept[name];
  }
  isKept = true;
}

export function proxyStatus(): ProxyStatus | undefined {
  const [http, https] = [usableProxy('http', process.env)?.address, usableProxy('https', process.env)?.address];
  return http || https ? { http, https, noProxy: noProxyIn(process.env), kept: isKept } : undefined;
}

/** What to add to a command's `own` variables. Programs differ in the case that they read, so each comes in both. */
export function proxyVariablesFor(own: Variables, agents: Variables): Record<string, string> {
  const sets = (name: string): boolean => name in own || name.toUpperCase() in own;
  const [http, https] = [usableProxy('http', agents), usableProxy('https', agents)];
  if ((!http && !https) || ['http_proxy', 'https_proxy', 'all_proxy'].some(sets)) return {};
  const noProxy = noProxyForPrograms(noProxyIn(agents));
  // apt doesn't know `*`.
  if (noProxy === '*') return {};
  const values = {
    http_proxy: http && urlWithLogin(http),
    https_proxy: https && urlWithLogin(https),
    no_proxy: sets('no_proxy') ? undefined : noProxy,
  };
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) =>
      value === undefined ? [] : [name, name.toUpperCase()].map((spelling) => [spelling, value]),
    ),
  );
}

export function proxyEnvironment(own: Variables = {}, keptOnly = false): Record<string, string> {
  return keptOnly && !isKept ? {} : proxyVariablesFor(own, process.env);
}

/** Every command has the password in its environment, and may print it. */
export function withoutProxyPassword(text: string, variables: Variables = process.env): string {
  if (!text.includes('@')) return text;
  return [usableProxy('http', variables), usableProxy('https', variables)]
    .flatMap((proxy) => (proxy?.password ? [proxy.password, unescaped(proxy.password).toString()] : []))
    .reduce((shown, password) => shown.replaceAll(`:${password}@`, ':***@'), text);
}

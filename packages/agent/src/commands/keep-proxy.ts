// What `install` does with --proxy, --no-proxy and the proxy variables of its environment.
import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { entriesOf } from '@trueup/shared/outbound/no-proxy';
import {
  noProxyIn,
  parseProxy,
  urlWithLogin,
  usableProxy,
  type Variables,
} from '@trueup/shared/outbound/proxy-settings';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { useKeptProxy } from '../host/host-proxy.ts';
import { type Identity, isEnrolled, serverUrls } from '../identity/identity.ts';
import { identityFile } from '../identity/identity-file.ts';
import { type KeptProxy, readKeptProxy, writeKeptProxy } from '../identity/proxy-file.ts';
import { HttpRefusal, request, unreachable } from '../transport/http-request.ts';

export interface ProxyFlags {
  proxy?: string | undefined;
  noProxy?: string | undefined;
}

function proxiesIn(variables: Variables): KeptProxy | undefined {
  const [http, https] = [usableProxy('http', variables), usableProxy('https', variables)];
  if (!http && !https) return undefined;
  return { http_proxy: http && urlWithLogin(http), https_proxy: https && urlWithLogin(https) };
}

/**
 * What to keep. `environment` is given only while the host joins: later, a variable in the shell of whoever upgrades the
 * agent must not reroute it.
 */
export function chooseProxy(flags: ProxyFlags, kept?: KeptProxy, environment: Variables = {}): KeptProxy | undefined {
  if (flags.proxy !== undefined && /^(none)?$/i.test(flags.proxy.trim())) return {};
  const given = flags.proxy && urlWithLogin(parseProxy(flags.proxy, '--proxy'));
  const proxies = given ? { http_proxy: given, https_proxy: given } : (proxiesIn(environment) ?? kept);
  if (!proxies?.http_proxy && !proxies?.https_proxy) {
    if (flags.noProxy === undefined) return kept;
    throw new TrueupError('usage', 'This host has no proxy, so --no-proxy needs --proxy.');
  }
  const list = flags.noProxy ?? (noProxyIn(environment) || kept?.no_proxy);
  return { ...proxies, no_proxy: entriesOf(list ?? '').join(',') };
}

/** A wrong proxy would cut the host off, and then nobody could correct it through Trueup. */
async function requireServer(identity: Identity, clock: Clock): Promise<void> {
  const failures: string[] = [];
  for (const url of serverUrls(identity)) {
    try {
      const response = await request({ url, ca: identity.trust.ca }, agentPaths.trust, {});
      response.destroy();
      if (response.statusCode === 200) return;
      throw new HttpRefusal(url, response);
    } catch (error) {
      failures.push(unreachable(url, error, clock.now()).message);
    }
  }
  throw new TrueupError('not-connected', `The proxy setting was not changed. ${failures.join(' ')}`);
}

/** Has this process use the proxy that `install` would keep. Returns that, if it differs from what is kept now. */
export async function tryProxy(
  flags: ProxyFlags,
  stateDir: string,
  hasJoined: boolean,
): Promise<KeptProxy | undefined> {
  const kept = await readKeptProxy(stateDir);
  const chosen = chooseProxy(flags, kept, hasJoined ? undefined : process.env);
  if (!chosen) return undefined;
  useKeptProxy(chosen);
  return kept && canonicalJson(kept) === canonicalJson(chosen) ? undefined : chosen;
}

/** This process uses the proxy from then on. Returns whether the setting has changed. */
export async function keepProxy(flags: ProxyFlags, stateDir: string, clock: Clock): Promise<boolean> {
  const identity = await identityFile(stateDir).load();
  const changed = await tryProxy(flags, stateDir, isEnrolled(identity));
  if (!changed) return false;
  if (isEnrolled(identity)) await requireServer(identity, clock);
  await writeKeptProxy(stateDir, changed);
  return true;
}

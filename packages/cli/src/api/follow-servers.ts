import type { IncomingMessage } from 'node:http';
import { serversHeader, unheardServersHeader } from '@trueup/shared/api/http';
import { limits } from '@trueup/shared/limits';
import { alternativesTo } from '@trueup/shared/protocol/server-addresses';
import { type Config, updateStoredConfig } from './config.ts';

type Addresses = Pick<Config, 'url' | 'otherUrls'>;

/**
 * A login's addresses, once a server has `offered` its own and its peers'. Undefined if nothing changes. A login that
 * knows none of them goes through something of its own, such as a balancer or a tunnel, and is not led around that.
 * Of the `unheard` servers, it keeps those that it knows.
 */
export function followed(
  { url, otherUrls = [] }: Addresses,
  offered: string[],
  unheard: string[] = [],
): Addresses | undefined {
  const known = [url, ...alternativesTo(url, otherUrls)];
  const origins = known.map((each) => new URL(each).origin);
  if (!origins.some((origin) => offered.includes(origin))) return undefined;
  const listed = [...offered, ...unheard.filter((each) => origins.includes(each))];
  const kept = known.find((each) => listed.includes(new URL(each).origin)) ?? url;
  const others = alternativesTo(new URL(kept).origin, listed).sort();
  if (kept === url && others.join() === otherUrls.toSorted().join()) return undefined;
  return { url: kept, otherUrls: others.length > 0 ? others : undefined };
}

/** Keeps a login's addresses in step with the servers that share the store. */
export function followServers(config: Config, { headers }: IncomingMessage): void {
  const urlsIn = (header: string): string[] => String(headers[header]).split(' ', limits.serverAddresses + 1);
  const [offered, unheard] = [urlsIn(serversHeader), urlsIn(unheardServersHeader)];
  const next = followed(config, offered, unheard);
  if (!next) return;
  Object.assign(config, next);
  try {
    if (config.file) updateStoredConfig(config.file, (stored) => followed(stored, offered, unheard) ?? {});
  } catch {
    // A login that can't be written, as in CI, is no fault of the command.
  }
}

import type { IncomingMessage } from 'node:http';
import { serversHeader } from '@trueup/shared/api/http';
import { limits } from '@trueup/shared/limits';
import { alternativesTo } from '@trueup/shared/protocol/server-addresses';
import { type Config, updateStoredConfig } from './config.ts';

type Addresses = Pick<Config, 'url' | 'otherUrls'>;

/**
 * A login's addresses, once a server has `offered` its own and its peers'. Undefined if nothing changes. A login that
 * knows none of them goes through something of its own, such as a balancer or a tunnel, and is not led around that.
 */
export function followed({ url, otherUrls = [] }: Addresses, offered: string[]): Addresses | undefined {
  const kept = [url, ...alternativesTo(url, otherUrls)].find((known) => offered.includes(new URL(known).origin));
  if (kept === undefined) return undefined;
  const others = alternativesTo(new URL(kept).origin, offered).sort();
  if (kept === url && others.join() === otherUrls.toSorted().join()) return undefined;
  return { url: kept, otherUrls: others.length > 0 ? others : undefined };
}

/** Keeps a login's addresses in step with the servers that share the store. */
export function followServers(config: Config, { headers }: IncomingMessage): void {
  const offered = String(headers[serversHeader]).split(' ', limits.serverAddresses + 1);
  const next = followed(config, offered);
  if (!next) return;
  Object.assign(config, next);
  try {
    if (config.file) updateStoredConfig(config.file, (stored) => followed(stored, offered) ?? {});
  } catch {
    // A login that can't be written, as in CI, is no fault of the command.
  }
}

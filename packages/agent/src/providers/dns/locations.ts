import type { Clock } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { DnsRecordSpec, TsigSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName, parseServer, type ServerAddress } from '@trueup/shared/resources/dns-values';
import pLimit from 'p-limit';
import { Failure } from '../provider.ts';
import { DnsClient, mapQueries } from './client.ts';
import { caught, DnsError } from './dns-error.ts';
import { type Authority, findAddresses, findAuthority } from './find-authority.ts';
import { refused } from './refusals.ts';
import { TsigKey } from './tsig.ts';

export interface DnsNetwork {
  /** The machine's resolvers, as `ADDRESS[:PORT]`. Only resources without a `server` use them. */
  resolvers(): string[];
  /** The port of a server that was given, or found, without one. */
  port: number;
  timeoutMs: number;
}

export interface DnsContext {
  network: DnsNetwork;
  clock: Clock;
  signal: AbortSignal;
}

/** Whom to ask, and with which key. */
export interface Peer {
  /** For messages: the server as the site wrote it, or the primary's name. */
  server: string;
  addresses: ServerAddress[];
  tsig: TsigSpec | undefined;
}

/** Where record sets are kept. Those of one batch that are declared alike share one object. */
export interface ZoneLocation extends Peer {
  zone: string;
}

export interface Unlocated {
  owner: string;
  spec: DnsRecordSpec;
}

export async function withClient<Result>(
  { network, clock, signal }: DnsContext,
  { addresses, tsig }: Peer,
  work: (client: DnsClient) => Promise<Result>,
): Promise<Result> {
  const key = tsig && new TsigKey(tsig);
  const client = new DnsClient({ addresses, key, timeoutMs: network.timeoutMs, clock, signal });
  try {
    return await work(client);
  } finally {
    client.close();
  }
}

/** A DNS error names only owners and zones, which the resource's id shows anyway. */
export function failureAt(subject: string, { server, tsig }: Peer, { message }: DnsError): Failure {
  const key = tsig ? ` with the key "${tsig.name}"` : '';
  return new Failure(`${subject} on ${server}${key}: ${message}`, { harmless: message });
}

function declaredAlike({ server, zone, tsig }: DnsRecordSpec, other: DnsRecordSpec): boolean {
  const key = other.tsig;
  const sameKey = tsig?.name === key?.name && tsig?.algorithm === key?.algorithm && tsig?.secret === key?.secret;
  return sameKey && server === other.server && zone === other.zone;
}

/** Neighbours are nearly always alike, and comparing them is far cheaper than making a key for each. */
function groupAlike<Item extends Unlocated>(items: Item[]): [Item, ...Item[]][] {
  let last: { spec: DnsRecordSpec; key: string } | undefined;
  const groups = groupBy(items, ({ spec }) => {
    if (!last || !declaredAlike(spec, last.spec)) {
      const { server, zone, tsig } = spec;
      last = {
        spec,
        key: JSON.stringify([server, zone && canonicalName(zone), tsig?.name, tsig?.algorithm, tsig?.secret]),
      };
    }
    return last.key;
  });
  return [...groups.values()];
}

/** Asks the server for the SOA, or without one the resolvers, which don't know the key. */
function locateGroup(
  group: [Unlocated, ...Unlocated[]],
  context: DnsContext,
): Promise<(ZoneLocation | Failure)[]> | ZoneLocation[] {
  const { port, resolvers } = context.network;
  const { server, tsig, zone: written } = group[0].spec;
  const zone = written && (canonicalName(written) ?? written);
  const asked = server === undefined ? resolvers() : [server];
  const addresses = asked.flatMap((each) => parseServer(each, port) ?? []);
  const peer = server ? { server, addresses, tsig } : { server: `the resolver ${asked}`, addresses, tsig: undefined };
  if (server && zone) return Array(group.length).fill({ ...peer, zone });

  return withClient(context, peer, async (client) => {
    const byZone = new Map<string, Promise<ZoneLocation>>();
    const locationOf = async (authority: Authority): Promise<ZoneLocation> => {
      if (server) return { ...peer, zone: authority.zone };
      const hosts = await findAddresses(client, authority);
      return {
        zone: authority.zone,
        server: authority.primary,
        addresses: hosts.map((host) => ({ host, port })),
        tsig,
      };
    };
    const find = async (name: string): Promise<ZoneLocation> => {
      const authority = await findAuthority(client, name, !server);
      if (zone && authority.zone !== zone) throw refused(`${zone} is not a zone. It is part of ${authority.zone}.`);
      const location = byZone.get(authority.zone) ?? locationOf(authority);
      byZone.set(authority.zone, location);
      return location;
    };
    const attempt = async (name: string): Promise<ZoneLocation | Failure> => {
      const location = await find(name).catch(caught);
      return location instanceof DnsError ? failureAt('Looking for the SOA', peer, location) : location;
    };
    if (zone) return Array(group.length).fill(await attempt(zone));
    return mapQueries(group, ({ owner }) => attempt(owner));
  });
}

/** Finds each record set's zone and server, and groups the sets by them, or by why they weren't found. */
export async function findLocations<Item extends Unlocated>(
  items: Item[],
  context: DnsContext,
): Promise<[ZoneLocation | Failure, Item[]][]> {
  const located = await pLimit(limits.dnsZonesAtOnce).map(groupAlike(items), async (group) => {
    const locations = await locateGroup(group, context);
    return [...groupBy(group, (_item, index) => locations[index] as ZoneLocation | Failure)];
  });
  return located.flat();
}

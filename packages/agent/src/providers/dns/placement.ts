import type { Clock } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { DnsRecordSpec, TsigSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName, parseServer, type ServerAddress } from '@trueup/shared/resources/dns-values';
import { mapSideBySide } from '@trueup/shared/side-by-side';
import { DnsClient } from './client.ts';
import { caught, DnsError } from './dns-error.ts';
import { type Authority, findAddresses, findAuthority } from './locate.ts';
import { TsigKey } from './tsig.ts';

export interface DnsNetwork {
  /** The machine's resolvers, as `ADDRESS[:PORT]`. Only resources without a `server` use them. */
  resolvers(): string[];
  /** The port of a server that was given, or found, without one. */
  port: number;
  timeoutMs: number;
}

export interface Surroundings {
  network: DnsNetwork;
  clock: Clock;
  signal: AbortSignal;
}

/** Where a record set is kept. */
export interface Place {
  zone: string;
  /** As written in the site, or the primary's name. */
  server: string;
  addresses: ServerAddress[];
}

export interface Located {
  owner: string;
  spec: DnsRecordSpec;
}

export function keyIdentity(tsig: TsigSpec | undefined): string {
  return tsig ? `${tsig.name} ${tsig.algorithm} ${tsig.secret}` : '';
}

export async function withClient<Result>(
  { network, clock, signal }: Surroundings,
  addresses: ServerAddress[],
  tsig: TsigSpec | undefined,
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

/** Asks the server, or else the resolvers, and asks nothing twice. Equal places are one object. */
function placeFinder(client: DnsClient, server: string | undefined, addresses: ServerAddress[], port: number) {
  const byQuestion = new Map<string, Promise<Place>>();
  const byZone = new Map<string, Promise<Place>>();

  async function placeOf(authority: Authority): Promise<Place> {
    const { zone, primary } = authority;
    if (server !== undefined) return { zone, server, addresses };
    const hosts = await findAddresses(client, authority);
    return { zone, server: primary, addresses: hosts.map((host) => ({ host, port })) };
  }

  async function find(name: string, isZone: boolean): Promise<Place> {
    if (isZone && server !== undefined) return { zone: name, server, addresses };
    const authority = await findAuthority(client, name, server === undefined);
    if (isZone && authority.zone !== name) {
      throw new DnsError('dns-refused', `${name} is not a zone. It is part of ${authority.zone}.`);
    }
    return remembered(byZone, authority.zone, () => placeOf(authority));
  }

  return ({ owner, spec: { zone } }: Located): Promise<Place> =>
    zone === undefined
      ? remembered(byQuestion, owner, () => find(owner, false))
      : remembered(byQuestion, `zone ${zone}`, () => find(canonicalName(zone) ?? zone, true));
}

function remembered<Value>(memory: Map<string, Value>, key: string, make: () => Value): Value {
  const value = memory.get(key) ?? make();
  memory.set(key, value);
  return value;
}

/** Finds each record set's zone and server. An error names who was asked. */
export async function findPlaces<Item extends Located>(
  items: Item[],
  surroundings: Surroundings,
): Promise<Map<Item, Place | DnsError>> {
  const { network } = surroundings;
  const places = new Map<Item, Place | DnsError>();
  const groups = groupBy(items, ({ spec }) => `${spec.server} ${keyIdentity(spec.tsig)}`);
  await mapSideBySide([...groups.values()], limits.dnsZonesAtOnce, (group) => {
    const { server, tsig } = group[0].spec;
    const asked = server === undefined ? network.resolvers() : [server];
    const addresses = asked.flatMap((each) => parseServer(each, network.port) ?? []);
    const who = server ?? `the resolver at ${asked.join(', ')}`;
    // A resolver doesn't know the key.
    return withClient(surroundings, addresses, server === undefined ? undefined : tsig, (client) => {
      const find = placeFinder(client, server, addresses, network.port);
      return mapSideBySide(group, limits.dnsQueriesAtOnce, async (item) => {
        const place = await find(item).catch(caught);
        const failed = place instanceof DnsError;
        places.set(item, failed ? new DnsError(place.code, `Asking ${who} for the SOA: ${place.message}`) : place);
      });
    });
  });
  return places;
}

// Record sets are kept on a DNS server by dynamic updates (RFC 2136), signed with TSIG if the site gives a key. A batch
// is grouped by zone and server (`locations.ts`), each zone is read (`read-zone.ts`), and the sets that differ are
// replaced in as few messages as fit (`update-zone.ts`). `client.ts` and the files that it imports speak the protocol.
import { getServers } from 'node:dns';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { DnsRecordSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName, canonicalValues, ownerName } from '@trueup/shared/resources/dns-values';
import pLimit from 'p-limit';
import { type Applied, defineProvider, Failure, nothing, type Provider } from '../provider.ts';
import { compare, inverseOf, wantedTtl } from './compare.ts';
import { DnsError } from './dns-error.ts';
import {
  type DnsContext,
  type DnsNetwork,
  failureAt,
  findLocations,
  withClient,
  type ZoneLocation,
} from './locations.ts';
import { readZone } from './read-zone.ts';
import type { RecordSet } from './record-set.ts';
import { type Change, changeZone } from './update-zone.ts';

/** What the zone holds and where, beside what it should hold. */
export interface ObservedSet extends Change {
  location: ZoneLocation;
}

const machineNetwork: DnsNetwork = { resolvers: getServers, port: 53, timeoutMs: 10_000 };

function observedSet(location: ZoneLocation, owner: string, spec: DnsRecordSpec, current: RecordSet): ObservedSet {
  const { state, record, values = [] } = spec;
  const wanted = state === 'absent' ? [] : canonicalValues(record, values);
  return { location, owner, record, values: wanted, ttl: wantedTtl(spec, current), current };
}

async function observe(
  resources: Resource<DnsRecordSpec>[],
  context: DnsContext,
  log: Log,
): Promise<(ObservedSet | Failure)[]> {
  const outcomes = new Array<ObservedSet | Failure>(resources.length);
  const entries = resources.map(({ name, spec }, index) => {
    const { record } = spec;
    return { index, owner: ownerName(name, record) ?? name, record, spec };
  });
  await pLimit(limits.dnsZonesAtOnce).map(await findLocations(entries, context), async ([location, group]) => {
    if (location instanceof Failure) {
      for (const { index } of group) outcomes[index] = location;
      return;
    }
    const sets = await withClient(context, location, (client) => readZone(client, location.zone, group, log));
    group.forEach(({ index, owner, spec }, position) => {
      const set = sets[position] as RecordSet | DnsError;
      outcomes[index] = set instanceof DnsError ? failureIn(location, set) : observedSet(location, owner, spec, set);
    });
  });
  return outcomes;
}

async function apply(changes: ObservedSet[], context: DnsContext): Promise<(Applied | Failure)[]> {
  const zones = [...groupBy(changes, ({ location }) => location)];
  const failures = new Map(
    await pLimit(limits.dnsZonesAtOnce).map(zones, async ([location, group]) => {
      const failed = await withClient(context, location, (client) => changeZone(client, location.zone, group));
      return [location, failed] as const;
    }),
  );
  return changes.map((change) => {
    const error = failures.get(change.location)?.get(change);
    return error ? failureIn(change.location, error) : {};
  });
}

function failureIn(location: ZoneLocation, error: DnsError): Failure {
  return failureAt(`Zone ${location.zone}`, location, error);
}

export function createDnsRecordProvider(network: DnsNetwork = machineNetwork): Provider {
  return defineProvider<DnsRecordSpec, ObservedSet>({
    kind: 'state',
    type: 'dns_record',
    needsRealMachine: false,
    bulk: true,
    recheckMs: 60_000,
    observe: (resources, { clock, signal, log }) => observe(resources, { network, clock, signal }, log),
    diff: (_resource, observed) => compare(observed, observed.current),
    apply: (work, { clock, signal }) =>
      apply(
        work.map(({ observed }) => observed),
        { network, clock, signal },
      ),
    lock: ({ spec }) => `dns:${spec.server ?? ''}/${spec.zone === undefined ? '' : canonicalName(spec.zone)}`,
    inverse: async ({ spec }, { current }) => inverseOf(spec, current),
    needs: nothing,
    provides: nothing,
    watches: nothing,
  });
}

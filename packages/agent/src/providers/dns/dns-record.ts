import { getServers } from 'node:dns';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { DnsRecordSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName, canonicalValues, ownerName } from '@trueup/shared/resources/dns-values';
import pLimit from 'p-limit';
import { type Applied, defineProvider, Failure, nothing, type Provider } from '../provider.ts';
import { type Change, changeZone } from './change-zone.ts';
import type { DnsClient } from './client.ts';
import { compare, inverseOf, wantedTtl } from './compare.ts';
import { caught, DnsError } from './dns-error.ts';
import { type DnsNetwork, failureAt, findPlaces, type Place, type Surroundings, withClient } from './placement.ts';
import { readByQueries } from './read-by-queries.ts';
import { readByTransfer } from './read-by-transfer.ts';
import type { RecordSet, SetName } from './record-set.ts';

/** What the zone holds and where, beside what it should hold. */
export interface ObservedSet extends Change {
  place: Place;
}

const machineNetwork: DnsNetwork = { resolvers: getServers, port: 53, timeoutMs: 10_000 };
/** Fewer record sets are quicker to ask for than a zone of unknown size is to transfer. */
const fewestForTransfer = 16;

async function readZone(
  client: DnsClient,
  zone: string,
  names: SetName[],
  log: Log,
): Promise<(RecordSet | DnsError)[]> {
  if (names.length >= fewestForTransfer) {
    const sets = await readByTransfer(client, zone, names).catch(caught);
    if (!(sets instanceof DnsError)) return sets;
    log.debug({ zone, reason: sets.message }, 'The zone transfer failed, so the zone is read with queries.');
  }
  return readByQueries(client, zone, names);
}

function observedSet(place: Place, owner: string, spec: DnsRecordSpec, held: RecordSet): ObservedSet {
  const { state, record, values = [] } = spec;
  const wanted = state === 'absent' ? [] : canonicalValues(record, values);
  return { place, owner, record, values: wanted, ttl: wantedTtl(spec, held), held };
}

async function observe(
  resources: Resource<DnsRecordSpec>[],
  surroundings: Surroundings,
  log: Log,
): Promise<(ObservedSet | Failure)[]> {
  const outcomes = new Array<ObservedSet | Failure>(resources.length);
  const entries = resources.map(({ name, spec }, index) => {
    const { record } = spec;
    return { index, owner: ownerName(name, record) ?? name, record, spec };
  });
  await pLimit(limits.dnsZonesAtOnce).map(await findPlaces(entries, surroundings), async ([place, group]) => {
    if (place instanceof Failure) {
      for (const { index } of group) outcomes[index] = place;
      return;
    }
    const sets = await withClient(surroundings, place, (client) => readZone(client, place.zone, group, log));
    group.forEach(({ index, owner, spec }, position) => {
      const set = sets[position] as RecordSet | DnsError;
      outcomes[index] = set instanceof DnsError ? failureIn(place, set) : observedSet(place, owner, spec, set);
    });
  });
  return outcomes;
}

async function apply(changes: ObservedSet[], surroundings: Surroundings): Promise<(Applied | Failure)[]> {
  const zones = [...groupBy(changes, ({ place }) => place)];
  const failures = new Map(
    await pLimit(limits.dnsZonesAtOnce).map(zones, async ([place, group]) => {
      const failed = await withClient(surroundings, place, (client) => changeZone(client, place.zone, group));
      return [place, failed] as const;
    }),
  );
  return changes.map((change) => {
    const error = failures.get(change.place)?.get(change);
    return error ? failureIn(change.place, error) : {};
  });
}

function failureIn(place: Place, error: DnsError): Failure {
  return failureAt(`Zone ${place.zone}`, place, error);
}

export function createDnsRecordProvider(network: DnsNetwork = machineNetwork): Provider {
  return defineProvider<DnsRecordSpec, ObservedSet>({
    kind: 'state',
    type: 'dns_record',
    needsRealMachine: false,
    bulk: true,
    recheckMs: 60_000,
    observe: (resources, { clock, signal, log }) => observe(resources, { network, clock, signal }, log),
    diff: (_resource, observed) => compare(observed, observed.held),
    apply: (work, { clock, signal }) =>
      apply(
        work.map(({ observed }) => observed),
        { network, clock, signal },
      ),
    lock: ({ spec }) => `dns:${spec.server ?? ''}/${spec.zone === undefined ? '' : canonicalName(spec.zone)}`,
    inverse: async ({ spec }, { held }) => inverseOf(spec, held),
    needs: nothing,
    provides: nothing,
    watches: nothing,
  });
}

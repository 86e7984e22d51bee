import { getServers } from 'node:dns';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { DnsRecordSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName, canonicalValues, ownerName } from '@trueup/shared/resources/dns-values';
import { mapSideBySide } from '@trueup/shared/side-by-side';
import { type Applied, type Difference, Failure, type Provider, type Work } from '../provider.ts';
import type { DnsClient } from './client.ts';
import { caught, DnsError } from './dns-error.ts';
import type { Replacement } from './pack-updates.ts';
import { type DnsNetwork, findPlaces, keyIdentity, type Place, type Surroundings, withClient } from './placement.ts';
import { readByQueries } from './read-by-queries.ts';
import { readByTransfer } from './read-by-transfer.ts';
import { type RecordSet, type SetName, sameValues } from './record-set.ts';
import { refused } from './refusals.ts';
import { updateZone } from './update-zone.ts';

export interface ObservedSet {
  place: Place;
  set: RecordSet;
}

interface Entry extends SetName {
  /** Its position in the batch. */
  index: number;
  spec: DnsRecordSpec;
  place: Place;
}

type Change = Entry & Replacement & { needsProof: boolean };

const machineNetwork: DnsNetwork = { resolvers: getServers, port: 53, timeoutMs: 10_000 };
const defaultTtl = 300;
/** Fewer record sets are quicker to ask for than a zone of unknown size is to transfer. */
const fewestForTransfer = 16;

function ownerOf({ name, spec }: Resource<DnsRecordSpec>): string {
  return ownerName(name, spec.record) ?? name;
}

function wantedValues({ state, record, values = [] }: DnsRecordSpec): string[] {
  return state === 'absent' ? [] : canonicalValues(record, values);
}

/** Works on the zones side by side, each with its own connection, and puts the outcomes at their indexes. */
async function inEachZone<Item extends Entry, Outcome>(
  entries: Item[],
  surroundings: Surroundings,
  outcomes: (Outcome | Failure)[],
  work: (client: DnsClient, place: Place, entries: Item[]) => Promise<(Outcome | DnsError)[]>,
): Promise<void> {
  const zones = groupBy(entries, ({ place, spec }) => `${place.server} ${place.zone} ${keyIdentity(spec.tsig)}`);
  await mapSideBySide([...zones.values()], limits.dnsZonesAtOnce, async (group) => {
    const { place, spec } = group[0];
    const results = await withClient(surroundings, place.addresses, spec.tsig, (client) => work(client, place, group));
    for (const [position, { index }] of group.entries()) {
      const result = results[position] as Outcome | DnsError;
      outcomes[index] =
        result instanceof DnsError ? new Failure(`Zone ${place.zone} on ${place.server}: ${result.message}`) : result;
    }
  });
}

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

async function observe(
  resources: Resource<DnsRecordSpec>[],
  surroundings: Surroundings,
  log: Log,
): Promise<(ObservedSet | Failure)[]> {
  const outcomes = new Array<ObservedSet | Failure>(resources.length);
  const located = resources.map((resource, index) => ({ index, owner: ownerOf(resource), spec: resource.spec }));
  const entries: Entry[] = [];
  for (const [{ index, owner, spec }, place] of await findPlaces(located, surroundings)) {
    if (place instanceof DnsError) outcomes[index] = new Failure(place.message);
    else entries.push({ index, owner, record: spec.record, spec, place });
  }
  await inEachZone<Entry, ObservedSet>(entries, surroundings, outcomes, async (client, place, names) => {
    const sets = await readZone(client, place.zone, names, log);
    return sets.map((set) => (set instanceof DnsError ? set : { place, set }));
  });
  return outcomes;
}

function diff(resource: Resource<DnsRecordSpec>, { set }: ObservedSet): Difference | undefined {
  const { spec } = resource;
  const wanted = wantedValues(spec);
  const ttl = spec.ttl ?? set.ttl ?? defaultTtl;
  if (sameValues(wanted, set.values) && (wanted.length === 0 || ttl === set.ttl)) return undefined;
  const owner = ownerOf(resource);
  const lines = (sign: string, values: string[], seconds: number | undefined, others: string[]): string[] => {
    const unchanged = new Set(ttl === set.ttl ? others : []);
    return values
      .filter((value) => !unchanged.delete(value))
      .map(
        (value) =>
          `${sign}${owner}. ${seconds} ${spec.record} ${spec.record === 'TXT' ? JSON.stringify(value) : value}`,
      );
  };
  return {
    action: set.values.length === 0 ? 'create' : wanted.length === 0 ? 'delete' : 'update',
    diff: [...lines('-', set.values, set.ttl, wanted), ...lines('+', wanted, ttl, set.values)].join('\n'),
  };
}

function changeFor({ resource, observed: { place, set } }: Work<DnsRecordSpec, ObservedSet>, index: number): Change {
  const { spec } = resource;
  const values = wantedValues(spec);
  const ttl = spec.ttl ?? set.ttl ?? defaultTtl;
  const needsProof = values.length > 0 && set.values.length === 0 && (set.aliased || spec.record === 'CNAME');
  return { index, owner: ownerOf(resource), record: spec.record, spec, place, values, ttl, needsProof };
}

/** A server answers NOERROR and does nothing when a CNAME would share its name with other records (RFC 2136, 3.4.2.2). */
async function findIgnored(client: DnsClient, zone: string, changes: Change[]): Promise<Change[]> {
  const sets = await readByQueries(client, zone, changes);
  return changes.filter((_, index) => {
    const set = sets[index];
    return set && !(set instanceof DnsError) && set.values.length === 0;
  });
}

async function changeZone(client: DnsClient, { zone }: Place, changes: Change[]): Promise<(Applied | DnsError)[]> {
  // Removals go first, so that one batch can put a CNAME in the place of other records, or the reverse.
  const ordered = changes.toSorted((a, b) => Number(a.values.length > 0) - Number(b.values.length > 0));
  const failures = await updateZone(client, zone, ordered);
  const doubtful = changes.filter((change) => change.needsProof && !failures.has(change));
  for (const change of await findIgnored(client, zone, doubtful)) {
    const rival = change.record === 'CNAME' ? 'other records' : 'a CNAME';
    const rule = `${change.owner} has ${rival}, and a CNAME can't share its name`;
    failures.set(change, refused(`The server ignored the update: ${rule}. Remove ${rival} with "state: absent".`));
  }
  return changes.map((change) => failures.get(change) ?? {});
}

export function createDnsRecordProvider(network: DnsNetwork = machineNetwork): Provider<DnsRecordSpec, ObservedSet> {
  return {
    type: 'dns_record',
    version: 1,
    recheckMs: 60_000,
    observe: (resources, { clock, signal, log }) => observe(resources, { network, clock, signal }, log),
    diff,
    async apply(work, { clock, signal }) {
      const outcomes = new Array<Applied | Failure>(work.length);
      await inEachZone<Change, Applied>(work.map(changeFor), { network, clock, signal }, outcomes, changeZone);
      return outcomes;
    },
    lock: ({ spec }) => `dns:${spec.server ?? ''}/${spec.zone === undefined ? '' : canonicalName(spec.zone)}`,
    async inverse({ spec: { values: _values, ttl: _ttl, ...spec } }, { set: { values, ttl } }) {
      if (values.length === 0) return { ...spec, state: 'absent' };
      // Bytes that aren't UTF-8, and names with escapes, can't be written as values.
      const unwritable = spec.record === 'TXT' ? '\uFFFD' : '\\';
      return values.some((value) => value.includes(unwritable))
        ? undefined
        : { ...spec, state: 'present', values, ttl };
    },
  };
}

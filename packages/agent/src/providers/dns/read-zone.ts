import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { parentOf, type RecordKind } from '@trueup/shared/resources/dns-values';
import { type DnsClient, mapQueries } from './client.ts';
import { caught, DnsError, malformed } from './dns-error.ts';
import { addRecord, emptySet, type RecordSet, type SetName, sameValues, setInReply } from './record-set.ts';
import { delegated, isAnswer, refused, requireAuthority, requireUpdated } from './refusals.ts';
import type { Reply, WireRecord } from './reply.ts';
import { existenceTest, query } from './request.ts';
import { typeCodes } from './wire.ts';

async function ask(client: DnsClient, zone: string, name: SetName): Promise<RecordSet> {
  const reply = await client.ask(query(name.owner, typeCodes[name.record]));
  const set = setInReply(reply, name);
  // The rest of the reply is then about the alias's target.
  if (set.aliased) return set;
  requireAuthority(reply, name.owner);
  const soa = reply.authorities.find(({ type }) => type === typeCodes.SOA);
  if (!soa || soa.name === zone) return set;
  throw soa.name.length > zone.length
    ? delegated(name.owner, soa.name)
    : refused(`The server has no zone ${zone}. It keeps ${name.owner} in ${soa.name}.`);
}

/** Unlike a query, a prerequisite is never met by a wildcard (RFC 2136, 1.1.3). */
async function exists(client: DnsClient, zone: string, owner: string, record: RecordKind): Promise<boolean> {
  const reply = await client.ask(existenceTest(zone, owner, typeCodes[record]));
  if (reply.rcode === 'NXRRSET') return false;
  requireUpdated(reply);
  return true;
}

/**
 * A wildcard answers for names that don't exist. It would give the same answer for `*` beside the name, so one
 * more query for each parent shows which answers are in doubt.
 */
export function readByQueries(client: DnsClient, zone: string, names: SetName[]): Promise<(RecordSet | DnsError)[]> {
  const wildcards = new Map<string, Promise<RecordSet | undefined>>();

  /** Undefined if the server won't say, which is not the same as having none. */
  function wildcardBeside({ owner, record }: SetName): Promise<RecordSet | undefined> {
    const beside = { owner: `*.${parentOf(owner)}`, record };
    const key = `${beside.owner}/${record}`;
    const set =
      wildcards.get(key) ??
      client
        .ask(query(beside.owner, typeCodes[record]))
        .then((reply) => (isAnswer(reply) ? setInReply(reply, beside) : undefined));
    wildcards.set(key, set);
    return set;
  }

  async function read(name: SetName): Promise<RecordSet> {
    const set = await ask(client, zone, name);
    if (name.owner === zone || (set.values.length === 0 && !set.aliased)) return set;
    const wildcard = await wildcardBeside(name);
    if (wildcard && (wildcard.aliased !== set.aliased || !sameValues(wildcard.values, set.values))) return set;
    return (await exists(client, zone, name.owner, set.aliased ? 'CNAME' : name.record)) ? set : emptySet();
  }

  return mapQueries(names, (name) => read(name).catch(caught));
}

/** The name and those above it, up to but without the zone's own. */
function* namesUpTo(zone: string, owner: string): Generator<string> {
  for (let name = owner; name.length > zone.length; name = parentOf(name)) yield name;
}

/** Passes on each record of the zone. They lie between two copies of its SOA (RFC 5936, 2.2). */
async function transfer(
  client: DnsClient,
  zone: string,
  take: (reply: Reply, wire: WireRecord) => void,
): Promise<void> {
  let bytes = 0;
  let soas = 0;
  await client.stream(query(zone, typeCodes.AXFR), (reply) => {
    if (reply.rcode !== 'NOERROR') throw refused(`The server answered ${reply.rcode}.`);
    bytes += reply.bytes.length;
    if (bytes > limits.dnsTransferBytes) throw refused('The zone is too large.');
    for (const wire of reply.answers) {
      if (wire.type === typeCodes.SOA && wire.name === zone) soas++;
      else if (soas === 1) take(reply, wire);
      else throw malformed('a record lies outside its two SOAs');
    }
    if (soas === 0) throw malformed("it doesn't start with the SOA");
    return soas > 1;
  });
}

/** Keeps only what concerns the wanted names, so memory follows the batch and not the zone. */
async function readByTransfer(client: DnsClient, zone: string, names: SetName[]): Promise<(RecordSet | DnsError)[]> {
  const wanted = names.map(({ owner, record }) => ({ owner, record, set: emptySet() }));
  const byOwner = groupBy(wanted, ({ owner }) => owner);
  const cuts = new Set<string>();
  let possibleCuts: Set<string> | undefined;
  await transfer(client, zone, (reply, wire) => {
    if (wire.type === typeCodes.NS && wire.name !== zone) {
      possibleCuts ??= new Set(names.flatMap(({ owner }) => [...namesUpTo(zone, owner)]));
      if (possibleCuts.has(wire.name)) cuts.add(wire.name);
    }
    for (const { set, record } of byOwner.get(wire.name) ?? []) addRecord(set, record, reply, wire);
  });
  return wanted.map(({ owner, set }) => {
    const cut = cuts.size > 0 && [...namesUpTo(zone, owner)].findLast((name) => cuts.has(name));
    set.values.sort();
    return cut ? delegated(owner, cut) : set;
  });
}

/** Fewer record sets are quicker to ask for than a zone of unknown size is to transfer. */
const fewestForTransfer = 16;

export async function readZone(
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

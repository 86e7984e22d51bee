import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { parentOf } from '@trueup/shared/resources/dns-values';
import type { DnsClient } from './client.ts';
import { type DnsError, malformed } from './dns-error.ts';
import { absorb, emptySet, type RecordSet, type SetName } from './record-set.ts';
import { delegated, refused } from './refusals.ts';
import type { Reply, WireRecord } from './reply.ts';
import { query } from './request.ts';
import { typeCodes } from './wire.ts';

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
export async function readByTransfer(
  client: DnsClient,
  zone: string,
  names: SetName[],
): Promise<(RecordSet | DnsError)[]> {
  const wanted = names.map(({ owner, record }) => ({ owner, record, set: emptySet() }));
  const byOwner = groupBy(wanted, ({ owner }) => owner);
  const cuts = new Set<string>();
  let possibleCuts: Set<string> | undefined;
  await transfer(client, zone, (reply, wire) => {
    if (wire.type === typeCodes.NS && wire.name !== zone) {
      possibleCuts ??= new Set(names.flatMap(({ owner }) => [...namesUpTo(zone, owner)]));
      if (possibleCuts.has(wire.name)) cuts.add(wire.name);
    }
    for (const { set, record } of byOwner.get(wire.name) ?? []) absorb(set, record, reply, wire);
  });
  return wanted.map(({ owner, set }) => {
    const cut = cuts.size > 0 && [...namesUpTo(zone, owner)].findLast((name) => cuts.has(name));
    set.values.sort();
    return cut ? delegated(owner, cut) : set;
  });
}

// Finds a name's zone, and the zone's primary, from the SOA (RFC 2136, 4.3).
import { isWithin, parentOf } from '@trueup/shared/resources/dns-values';
import type { DnsClient } from './client.ts';
import { readValue } from './record-data.ts';
import { delegated, refused, requireAnswer } from './refusals.ts';
import { readName } from './reply.ts';
import { query } from './request.ts';
import { typeCodes } from './wire.ts';

export interface Authority {
  zone: string;
  primary: string;
}

/** A name that is not the top of a zone gets no SOA as its answer, but the SOA of its zone comes along. */
export async function findAuthority(client: DnsClient, owner: string, recurse: boolean): Promise<Authority> {
  for (let name = owner; name !== ''; name = parentOf(name)) {
    const reply = await client.ask(query(name, typeCodes.SOA, recurse));
    // The rest of the reply is then about the alias's target. An alias is never the top of a zone.
    if (reply.answers.some(({ type }) => type === typeCodes.CNAME)) continue;
    requireAnswer(reply, name);
    const above = [...reply.answers, ...reply.authorities].filter((each) => each.name && isWithin(name, each.name));
    const soa = above.find(({ type }) => type === typeCodes.SOA);
    if (soa) return { zone: soa.name, primary: readName(reply.bytes, soa.dataStart).name };
    const cut = above.find(({ type }) => type === typeCodes.NS);
    if (cut && !recurse) throw delegated(owner, cut.name);
  }
  throw refused(`No SOA was found for ${owner}. Give "zone" and "server".`);
}

export async function findAddresses(resolver: DnsClient, { zone, primary }: Authority): Promise<string[]> {
  const addresses: string[] = [];
  for (const record of ['A', 'AAAA'] as const) {
    // An escaped byte is in no host's name.
    if (primary.includes('\\')) break;
    const reply = await resolver.ask(query(primary, typeCodes[record], true));
    const found = reply.answers.filter(({ type }) => type === typeCodes[record]);
    addresses.push(...found.map((wire) => readValue(reply.bytes, wire, record)));
  }
  if (addresses.length > 0) return addresses;
  throw refused(`The SOA of ${zone} names the primary "${primary}", which has no address. Give "server".`);
}

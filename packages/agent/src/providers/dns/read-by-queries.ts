import { limits } from '@trueup/shared/limits';
import { parentOf, type RecordKind } from '@trueup/shared/resources/dns-values';
import pLimit from 'p-limit';
import type { DnsClient } from './client.ts';
import { caught, type DnsError } from './dns-error.ts';
import { emptySet, type RecordSet, type SetName, sameValues, setInReply } from './record-set.ts';
import { delegated, isAnswer, refused, requireAuthority, requireUpdated } from './refusals.ts';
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

  return pLimit(limits.dnsQueriesAtOnce).map(names, (name) => read(name).catch(caught));
}

import { limits } from '@trueup/shared/limits';
import type { RecordKind } from '@trueup/shared/resources/dns-values';
import { readValue } from './record-data.ts';
import { refused } from './refusals.ts';
import type { Reply, WireRecord } from './reply.ts';
import { classCodes, typeCodes } from './wire.ts';

export interface SetName {
  owner: string;
  record: RecordKind;
}

/** What a zone holds for one name and type. */
export interface RecordSet {
  /** Canonical and sorted. Empty when there is no such set. */
  values: string[];
  ttl: number | undefined;
  /** The name has a CNAME, which keeps out records of every other type. */
  aliased: boolean;
  /** The length of the values together, with one more for each. */
  chars: number;
}

export function emptySet(): RecordSet {
  return { values: [], ttl: undefined, aliased: false, chars: 0 };
}

/** Notes what a record of the set's owner says about the set. The caller sorts the values. */
export function addRecord(set: RecordSet, record: RecordKind, { bytes }: Reply, wire: WireRecord): void {
  if (wire.class !== classCodes.IN) return;
  if (wire.type === typeCodes[record]) {
    const value = readValue(bytes, wire, record);
    set.chars += value.length + 1;
    if (set.chars > limits.dnsRecordSetChars)
      throw refused(`The ${record} records of ${wire.name} are too many to read.`);
    set.values.push(value);
    set.ttl = Math.min(set.ttl ?? wire.ttl, wire.ttl);
  } else if (wire.type === typeCodes.CNAME) set.aliased = true;
}

/** Records of other names, where the reply follows a CNAME, are left out. */
export function setInReply(reply: Reply, { owner, record }: SetName): RecordSet {
  const set = emptySet();
  for (const wire of reply.answers) if (wire.name === owner) addRecord(set, record, reply, wire);
  set.values.sort();
  return set;
}

export function sameValues(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((value, index) => value === b[index]);
}

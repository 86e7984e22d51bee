import type { DnsRecordSpec } from '@trueup/shared/resources/dns-record';
import type { Difference } from '../provider.ts';
import type { Replacement } from './pack-updates.ts';
import { type RecordSet, sameValues } from './record-set.ts';

const defaultTtl = 300;

/** A TTL that is left out is left alone. */
export function wantedTtl(spec: DnsRecordSpec, held: RecordSet): number {
  return spec.ttl ?? held.ttl ?? defaultTtl;
}

function linesFor(sign: string, { owner, record }: Replacement, ttl: number | undefined, values: string[]): string[] {
  return values.map((value) => `${sign}${owner}. ${ttl} ${record} ${record === 'TXT' ? JSON.stringify(value) : value}`);
}

function without(values: string[], kept: string[]): string[] {
  if (values.length === 0 || kept.length === 0) return values;
  const unmatched = new Set(kept);
  return values.filter((value) => !unmatched.delete(value));
}

export function compare(wanted: Replacement, held: RecordSet): Difference | undefined {
  const { values, ttl } = wanted;
  const sameTtl = ttl === held.ttl;
  if (sameValues(values, held.values) && (values.length === 0 || sameTtl)) return undefined;
  const removed = linesFor('-', wanted, held.ttl, sameTtl ? without(held.values, values) : held.values);
  const added = linesFor('+', wanted, ttl, sameTtl ? without(values, held.values) : values);
  const action = held.values.length === 0 ? 'create' : values.length === 0 ? 'delete' : 'update';
  // A value that gives way to another is a change. Where the set shrinks, records are lost.
  const shrinks = action === 'update' && values.length < held.values.length;
  const removes = shrinks && linesFor('', wanted, held.ttl, without(held.values, values));
  return { action, diff: removed.concat(added).join('\n'), ...(removes && { removes }) };
}

/** Undefined where the set has what no value can say: text that isn't UTF-8, or a name with an escape. */
export function inverseOf({ record, zone, server, tsig }: DnsRecordSpec, held: RecordSet): DnsRecordSpec | undefined {
  const { values, ttl } = held;
  const unwritable = record === 'TXT' ? '\uFFFD' : '\\';
  if (values.some((value) => value.includes(unwritable))) return undefined;
  const spec: DnsRecordSpec = values.length === 0 ? { record, state: 'absent' } : { record, values, ttl };
  if (zone) spec.zone = zone;
  if (server) spec.server = server;
  if (tsig) spec.tsig = tsig;
  return spec;
}

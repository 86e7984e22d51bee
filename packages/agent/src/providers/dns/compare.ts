import type { DnsRecordSpec } from '@trueup/shared/resources/dns-record';
import type { Difference } from '../provider.ts';
import { type RecordSet, sameValues } from './record-set.ts';
import type { Replacement } from './update-zone.ts';

const defaultTtl = 300;

/** A TTL that is left out is left alone. */
export function wantedTtl(spec: DnsRecordSpec, current: RecordSet): number {
  return spec.ttl ?? current.ttl ?? defaultTtl;
}

function linesFor(sign: string, { owner, record }: Replacement, ttl: number | undefined, values: string[]): string[] {
  return values.map((value) => `${sign}${owner}. ${ttl} ${record} ${record === 'TXT' ? JSON.stringify(value) : value}`);
}

function without(values: string[], kept: string[]): string[] {
  if (values.length === 0 || kept.length === 0) return values;
  const unmatched = new Set(kept);
  return values.filter((value) => !unmatched.delete(value));
}

export function compare(wanted: Replacement, current: RecordSet): Difference | undefined {
  const { values, ttl } = wanted;
  const sameTtl = ttl === current.ttl;
  if (sameValues(values, current.values) && (values.length === 0 || sameTtl)) return undefined;
  const removed = linesFor('-', wanted, current.ttl, sameTtl ? without(current.values, values) : current.values);
  const added = linesFor('+', wanted, ttl, sameTtl ? without(values, current.values) : values);
  const action = current.values.length === 0 ? 'create' : values.length === 0 ? 'delete' : 'update';
  // A value that gives way to another is a change. Where the set shrinks, records are lost.
  const shrinks = action === 'update' && values.length < current.values.length;
  const removes = shrinks && linesFor('', wanted, current.ttl, without(current.values, values));
  return { action, diff: removed.concat(added).join('\n'), ...(removes && { removes }) };
}

/** Undefined where the set has what no value can say: text that isn't UTF-8, or a name with an escape. */
export function inverseOf(
  { record, zone, server, tsig }: DnsRecordSpec,
  current: RecordSet,
): DnsRecordSpec | undefined {
  const { values, ttl } = current;
  const unwritable = record === 'TXT' ? '\uFFFD' : '\\';
  if (values.some((value) => value.includes(unwritable))) return undefined;
  const spec: DnsRecordSpec = values.length === 0 ? { record, state: 'absent' } : { record, values, ttl };
  if (zone) spec.zone = zone;
  if (server) spec.server = server;
  if (tsig) spec.tsig = tsig;
  return spec;
}

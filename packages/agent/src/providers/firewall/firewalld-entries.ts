import type { FirewallSpec } from '@trueup/shared/resources/firewall';
import { formatRange, isCatchAll, isIpv6, parsePortRange, rankOf } from './rule.ts';

/** One thing that `firewall-cmd --add-KIND=VALUE` adds to a zone, written as firewalld lists it. */
export interface Entry {
  zone: string;
  kind: 'port' | 'service' | 'rich-rule';
  value: string;
}

export type Zone = Record<Entry['kind'], Set<string>>;

export const keyOf = ({ zone, kind, value }: Entry): string => `${zone}: ${kind} ${value}`;

/** Negative priorities come before a zone's ports and services, and positive ones after them. */
function priorityOf(spec: FirewallSpec): string {
  if (isCatchAll(spec)) return ` priority="${32_760 + rankOf(spec)}"`;
  return spec.from ? ` priority="${rankOf(spec) - 4}"` : '';
}

function element(port: string): string {
  const range = parsePortRange(port);
  return range ? ` port port="${formatRange(range)}" protocol="${range.protocol}"` : ` service name="${port}"`;
}

export function entriesOf(spec: FirewallSpec, zone: string): Entry[] {
  const { ports, from, action = 'accept' } = spec;
  if (ports && !from && action === 'accept') {
    return ports.map((port) => {
      const range = parsePortRange(port);
      return range
        ? { zone, kind: 'port', value: `${formatRange(range)}/${range.protocol}` }
        : { zone, kind: 'service', value: port };
    });
  }
  const sources = from?.map((each) => ` family="${isIpv6(each) ? 'ipv6' : 'ipv4'}" source address="${each}"`) ?? [''];
  return sources.flatMap((source) =>
    (ports?.map(element) ?? ['']).map(
      (port): Entry => ({ zone, kind: 'rich-rule', value: `rule${priorityOf(spec)}${source}${port} ${action}` }),
    ),
  );
}

/** firewalld merges ranges that overlap, so a port counts as there if the zone's ranges cover it. */
export function hasEntry(values: Zone, { kind, value }: Entry): boolean {
  const wanted = kind === 'port' ? parsePortRange(value) : undefined;
  if (!wanted || values.port.has(value)) return values[kind].has(value);
  const ranges = [...values.port].flatMap((each) => parsePortRange(each) ?? []).sort((a, b) => a.first - b.first);
  let next = wanted.first;
  for (const { first, last, protocol } of ranges) {
    if (protocol === wanted.protocol && first <= next) next = Math.max(next, last + 1);
  }
  return next > wanted.last;
}

/** Those of the entries that are ports within the ranges of `others`. */
export function coveredBy(others: Entry[], entries: Entry[]): Entry[] {
  const ranges = others.flatMap(({ zone, kind, value }) => {
    const range = kind === 'port' && value.includes('-') && parsePortRange(value);
    return range ? [{ zone, ...range }] : [];
  });
  return entries.filter(({ zone, kind, value }) => {
    const port = kind === 'port' && parsePortRange(value);
    return (
      port &&
      ranges.some(
        (range) =>
          range.zone === zone &&
          range.protocol === port.protocol &&
          range.first <= port.first &&
          port.last <= range.last,
      )
    );
  });
}

/** What is left of the entries without `others`. A range of ports may be left in pieces. */
export function outside(entries: Entry[], others: Entry[]): Entry[] {
  const cut = (entry: Entry, other: Entry): Entry[] => {
    if (entry.zone !== other.zone || entry.kind !== other.kind) return [entry];
    const [range, gap] = [entry, other].map(({ kind, value }) => (kind === 'port' ? parsePortRange(value) : undefined));
    if (!range || !gap) return entry.value === other.value ? [] : [entry];
    if (range.protocol !== gap.protocol) return [entry];
    const pieces = [
      { ...range, last: Math.min(range.last, gap.first - 1) },
      { ...range, first: Math.max(range.first, gap.last + 1) },
    ];
    return pieces.flatMap((each) =>
      each.first > each.last ? [] : [{ ...entry, value: `${formatRange(each)}/${each.protocol}` }],
    );
  };
  return others.reduce((left, other) => left.flatMap((entry) => cut(entry, other)), entries);
}

/** The parts of the entries that `others` have too. */
export const within = (entries: Entry[], others: Entry[]): Entry[] =>
  entries.flatMap((entry) => outside([entry], outside([entry], others)));

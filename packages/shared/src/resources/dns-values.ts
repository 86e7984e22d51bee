// One spelling for each DNS name and value, so that equal things are equal text. Undefined means "not valid".
import { isIPv4, isIPv6 } from 'node:net';

export const recordKinds = ['A', 'AAAA', 'PTR', 'CNAME', 'TXT', 'SRV', 'MX'] as const;
export type RecordKind = (typeof recordKinds)[number];

export interface ServerAddress {
  host: string;
  port: number;
}

const namePattern = /^(\*|[a-z0-9_/-]{1,63})(\.[a-z0-9_/-]{1,63})*$/;
const longestName = 253;

/** Lower case, without the final dot. */
export function canonicalName(text: string): string | undefined {
  const name = (text.endsWith('.') ? text.slice(0, -1) : text).toLowerCase();
  return name.length <= longestName && namePattern.test(name) ? name : undefined;
}

/** The root is the empty name, and its own parent. */
export function parentOf(name: string): string {
  const dot = name.indexOf('.');
  return dot < 0 ? '' : name.slice(dot + 1);
}

export function isWithin(name: string, zone: string): boolean {
  return name === zone || zone === '' || name.endsWith(`.${zone}`);
}

function canonicalIPv6(text: string): string | undefined {
  return isIPv6(text) && !text.includes('%') ? new URL(`http://[${text}]`).hostname.slice(1, -1) : undefined;
}

function reverseName(address: string): string | undefined {
  if (isIPv4(address)) return address.replace(/(\d+)\.(\d+)\.(\d+)\.(\d+)/, '$4.$3.$2.$1.in-addr.arpa');
  const halves = address.includes(':') ? canonicalIPv6(address)?.split('::') : undefined;
  if (!halves) return undefined;
  const [head = '', tail = ''] = halves.map((half) => half.replace(/([^:]+):?/g, (_, group) => group.padStart(4, '0')));
  return `${[...(head + tail.padStart(32 - head.length, '0'))].reverse().join('.')}.ip6.arpa`;
}

/** The name that owns a resource's records. A PTR may be named by its address. */
export function ownerName(name: string, record: RecordKind): string | undefined {
  return (record === 'PTR' ? reverseName(name) : undefined) ?? canonicalName(name);
}

/** 16-bit numbers, then a name. A lone dot says that there is no such service. */
function numbersAndTarget(text: string, count: number): string | undefined {
  const numbers = text.trim().split(/\s+/);
  const last = numbers.pop() ?? '';
  const target = last === '.' ? last : canonicalName(last);
  const valid = numbers.length === count && numbers.every((each) => /^\d{1,5}$/.test(each) && Number(each) <= 0xffff);
  return valid && target ? `${numbers.map(Number).join(' ')} ${target}` : undefined;
}

export function canonicalValue(record: RecordKind, text: string): string | undefined {
  switch (record) {
    case 'A':
      return isIPv4(text) ? text : undefined;
    case 'AAAA':
      return canonicalIPv6(text);
    case 'PTR':
    case 'CNAME':
      return canonicalName(text);
    case 'MX':
      return numbersAndTarget(text, 1);
    case 'SRV':
      return numbersAndTarget(text, 3);
    case 'TXT':
      return text;
  }
}

/** Sorted, each once. One that is not valid stays as it is. */
export function canonicalValues(record: RecordKind, values: readonly string[]): string[] {
  const canonical = values.map((value) => canonicalValue(record, value) ?? value);
  return canonical.length < 2 ? canonical : [...new Set(canonical)].sort();
}

/** `HOST`, `HOST:PORT`, an IPv6 address, or `[ADDRESS]:PORT`. */
export function parseServer(text: string, defaultPort = 53): ServerAddress | undefined {
  if (/^[^[]*:.*:/.test(text)) return isIPv6(text) ? { host: text, port: defaultPort } : undefined;
  const [, bracketed, plain = '', digits] = /^(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?$/.exec(text) ?? [];
  const port = digits === undefined ? defaultPort : Number(digits);
  const valid = bracketed === undefined ? canonicalName(plain) !== undefined : isIPv6(bracketed);
  return valid && port >= 1 && port <= 0xffff ? { host: bracketed ?? plain, port } : undefined;
}

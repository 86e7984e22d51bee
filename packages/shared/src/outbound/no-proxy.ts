// Which hosts are reached without a proxy. `no_proxy` has no standard, so this takes what curl, Go and Java each take.
import { BlockList, isIP } from 'node:net';

interface Entry {
  host: string;
  port?: number;
}

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** The host of a URL as a socket takes it, which for IPv6 is without brackets. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[(.*)\]$/, '$1');

export const portOf = (url: URL): number => Number(url.port) || (url.protocol === 'https:' ? 443 : 80);

export const entriesOf = (list: string): string[] => list.split(/[\s,;|"']+/).filter(Boolean);

function parseEntry(written: string): Entry {
  const text = written.toLowerCase().replace(/^\w+:\/\/|\/$/g, '');
  const [, host = text, port] = /^\[(.*)\](?::(\d+))?$/.exec(text) ?? /^([^:]*):(\d+)$/.exec(text) ?? [];
  return { host: host.replace(/[[\]]|\.$/g, ''), port: port === undefined ? undefined : Number(port) };
}

function isInRange(address: string, range: string): boolean {
  const [start = '', bits] = range.split('/');
  const most = isIP(start) === 6 ? 128 : 32;
  if (!isIP(start) || !/^\d+$/.test(bits ?? '0') || Number(bits) > most) return false;
  const list = new BlockList();
  list.addSubnet(start, Number(bits ?? most), familyOf(start));
  return list.check(address, familyOf(address));
}

function covers(pattern: string, host: string): boolean {
  if (pattern === '*') return true;
  if (isIP(host)) {
    const leadingOctets = /^((?:\d+\.)+)\*(?:\.\*)*$/.exec(pattern)?.[1];
    return leadingOctets ? host.startsWith(leadingOctets) : isInRange(host, pattern);
  }
  const domain = pattern.replace(/^\*?\.?/, '');
  return host === domain || host.endsWith(`.${domain}`);
}

/** To a proxy these would mean its own machine, or its own link. */
const alwaysDirect = 'localhost 127.0.0.0/8 0.0.0.0 169.254.0.0/16 ::1 :: fe80::/10';

/** Names are compared as they are written. None is looked up, so a range covers only URLs that hold an address. */
export function isExempt(url: URL, noProxy: string): boolean {
  const host = hostOf(url).replace(/\.$/, '');
  return entriesOf(`${alwaysDirect} ${noProxy}`)
    .map(parseEntry)
    .some((entry) => (entry.port ?? portOf(url)) === portOf(url) && covers(entry.host, host));
}

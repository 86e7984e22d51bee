import { append } from '@trueup/shared/group-by';
import { compareText, isJsonObject } from '@trueup/shared/json';
import type { FirewallSpec } from '@trueup/shared/resources/firewall';
import { formatRange, isCatchAll, isIpv6, type PortRange, parsePortRange, rankOf } from './rule.ts';

export interface NftRule {
  spec: FirewallSpec;
  /** Its ports, with each service looked up. */
  ranges?: PortRange[];
}

/** By label. */
export type NftRules = Map<string, NftRule>;

export const nftTable = 'inet trueup';

/** Names that firewalld has, and /etc/services lacks or gives another meaning. */
const firewalldServices: Record<string, string[]> = {
  dns: ['53/tcp', '53/udp'],
  dhcp: ['67/udp'],
  http: ['80/tcp'],
  https: ['443/tcp'],
  http3: ['443/udp'],
  mountd: ['20048/tcp', '20048/udp'],
  'rpc-bind': ['111/tcp', '111/udp'],
  'smtp-submission': ['587/tcp'],
  ssh: ['22/tcp'],
  wireguard: ['51820/udp'],
};

/** For a system that has no /etc/services: the ports that Debian's gives the commonest names. */
const commonServices: Record<string, string[]> = {
  amqp: ['5672/tcp', '5672/sctp'],
  domain: ['53/tcp', '53/udp'],
  ftp: ['21/tcp'],
  imap: ['143/tcp'],
  imaps: ['993/tcp'],
  kerberos: ['88/tcp', '88/udp'],
  ldap: ['389/tcp', '389/udp'],
  ldaps: ['636/tcp', '636/udp'],
  mysql: ['3306/tcp'],
  nfs: ['2049/tcp', '2049/udp'],
  ntp: ['123/udp'],
  openvpn: ['1194/tcp', '1194/udp'],
  pop3: ['110/tcp'],
  pop3s: ['995/tcp'],
  postgresql: ['5432/tcp'],
  redis: ['6379/tcp'],
  rsync: ['873/tcp'],
  smtp: ['25/tcp'],
  smtps: ['465/tcp'],
  snmp: ['161/tcp', '161/udp'],
  submission: ['587/tcp'],
  tftp: ['69/udp'],
};

/** The ports of each service, from the text of /etc/services. */
export function parseServices(text: string): Map<string, string[]> {
  const services = new Map<string, string[]>();
  for (const line of text.split('\n')) {
    const [name, port = '', ...aliases] = line.replace(/#.*/, '').trim().split(/\s+/);
    if (!name || !/^\d+\/(tcp|udp|sctp)$/.test(port)) continue;
    for (const each of [name, ...aliases]) append(services, each, port);
  }
  return new Map([...Object.entries(commonServices), ...services, ...Object.entries(firewalldServices)]);
}

export function resolveRule(spec: FirewallSpec, services: Map<string, string[]>): NftRule {
  const ports = spec.ports?.flatMap((port) => services.get(port) ?? port);
  return { spec, ranges: ports?.flatMap((port) => parsePortRange(port) ?? []) };
}

const setMatch = (subject: string, values: string[]): string[] =>
  values.length === 0 ? [] : [`${subject} { ${[...new Set(values)].join(', ')} } `];

function statementsOf({ spec: { from, action = 'accept' }, ranges }: NftRule): string[] {
  const ipv4 = from?.filter((source) => !isIpv6(source)) ?? [];
  const sources = from ? [...setMatch('ip saddr', ipv4), ...setMatch('ip6 saddr', from.filter(isIpv6))] : [''];
  const portsOf = (protocol: string): string[] =>
    setMatch(`${protocol} dport`, ranges?.filter((range) => range.protocol === protocol).map(formatRange) ?? []);
  const ports = ranges ? ['tcp', 'udp', 'sctp'].flatMap(portsOf) : [''];
  return sources.flatMap((source) => ports.map((port) => `${source}${port}${action}`));
}

/** Replies, and so the agent's own connection, always pass. */
const alwaysFirst = ['ct state established,related accept', 'iif "lo" accept'];
/**
 * Without these, closing the rest would take the machine off an IPv6 network. ICMP and ICMPv6 go by number, since nft
 * looks their names up in /etc/protocols, which a minimal system lacks.
 */
const beforeCatchAll = ['meta l4proto { 1, 58 } accept', 'ip6 daddr fe80::/64 udp dport 546 accept'];
const ruleMarker = '# rule ';

/** One transaction that replaces the table and touches no other. Each rule is kept in a comment above its lines. */
export function renderRuleset(rules: NftRules): string {
  const header = `#!/usr/sbin/nft -f\n# Managed by Trueup.\nadd table ${nftTable}\ndelete table ${nftTable}\n`;
  if (rules.size === 0) return header;
  const sorted = [...rules].sort(([a, one], [b, other]) => rankOf(one.spec) - rankOf(other.spec) || compareText(a, b));
  const linesOf = (catchAll: boolean): string[] =>
    sorted
      .filter(([, rule]) => isCatchAll(rule.spec) === catchAll)
      .flatMap(([label, rule]) => [`${ruleMarker}${JSON.stringify({ label, ...rule })}`, ...statementsOf(rule)]);
  const last = linesOf(true);
  const chain = [
    'type filter hook input priority filter; policy accept;',
    ...[...alwaysFirst, ...linesOf(false), ...(last.length > 0 ? beforeCatchAll : []), ...last],
  ];
  return `${header}table ${nftTable} {\n  chain input {\n${chain.map((line) => `    ${line}\n`).join('')}  }\n}\n`;
}

function parseComment(text: string): [string, NftRule][] {
  try {
    const { label, ...rule } = JSON.parse(text);
    return typeof label === 'string' && isJsonObject(rule.spec) && statementsOf(rule) ? [[label, rule]] : [];
  } catch {
    // Someone edited it. Its resource finds the rule missing, and puts it back.
    return [];
  }
}

export function parseRuleset(text: string): NftRules {
  const comments = text.split('\n').filter((line) => line.trimStart().startsWith(ruleMarker));
  return new Map(comments.flatMap((line) => parseComment(line.trimStart().slice(ruleMarker.length))));
}

import Type, { type Static } from 'typebox';
import { sha256 } from '../digest.ts';
import { canonicalJson } from '../json.ts';
import { fields, label, oneOrMore, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const port = Type.String({
  pattern: '^(\\d{1,5}(-\\d{1,5})?/(tcp|udp|sctp)|[A-Za-z][A-Za-z0-9_-]{0,63})$',
  'x-expected': 'a port such as 443/tcp, a range such as 60000-61000/udp, or a service such as https',
});
const source = Type.String({
  pattern: '^[0-9A-Fa-f.:]+(/(0|[1-9]\\d{0,2}))?$',
  'x-expected': 'an address, or a network such as 10.0.0.0/8',
});

const firewallFields = fields({
  state: presence,
  ports: Type.Optional(
    oneOrMore(port, 'Such as `443/tcp`, `60000-61000/udp` or `https`. Default: all traffic, of any protocol.'),
  ),
  from: Type.Optional(
    oneOrMore(source, 'IPv4 or IPv6 addresses and networks. An empty list matches nothing. Default: anywhere.'),
  ),
  action: Type.Optional(Type.Enum(['accept', 'drop', 'reject'], { description: 'Default: accept.' })),
  zone: Type.Optional(
    Type.String({
      pattern: '^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$',
      description: 'A zone of firewalld. Default: its default zone. nftables has only `public`, which is all traffic.',
      'x-expected': 'the name of a zone',
    }),
  ),
});

export type FirewallSpec = Static<typeof firewallFields>;

function isPortRange(text: string): boolean {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?\//.exec(text) ?? [];
  return first === undefined || (!/\b0/.test(text) && Number(first) <= Number(last) && Number(last) <= 65_535);
}

function isNetwork(text: string): boolean {
  const [address = '', prefix = '0'] = text.split('/');
  if (address.includes(':')) return URL.canParse(`http://[${address}]`) && Number(prefix) <= 128;
  const parts = address.split('.');
  const isByte = (part: string): boolean => /^(0|[1-9]\d*)$/.test(part) && Number(part) <= 255;
  return parts.length === 4 && parts.every(isByte) && Number(prefix) <= 32;
}

const quotedSourceChars = 200;

/** Each port's claim has this in it, so a long list is named by its digest. */
function nameOfSources(from: string[]): string {
  const list = from.toSorted().join(', ');
  return list.length <= quotedSourceChars ? list : `${from.length} sources (${sha256(list).slice(0, 16)})`;
}

export const firewall = defineResourceType({
  type: 'firewall',
  summary:
    'A rule for incoming traffic, in firewalld where that is in use, else in nftables. The most specific rule wins: ' +
    '`from` with `ports`, then `from`, then `ports`, then neither. With nftables, traffic that no rule matches is ' +
    'let in, so add a rule with only `action: drop` to close the rest.',
  name: label(),
  fields: firewallFields,
  problems(_name, { state, ports, from, action }) {
    // An empty list from a template must not turn into a rule for everything.
    if (ports?.length === 0) return ['has an empty "ports". Leave it out to mean all traffic.'];
    if (state !== 'absent' && !ports && !from && !action) return ['needs "ports", "from" or "action".'];
    return [
      ...(ports ?? [])
        .filter((each) => !isPortRange(each))
        .map((each) => `has "${each}", but ports go from 1 up to 65535.`),
      ...(from ?? [])
        .filter((each) => !isNetwork(each))
        .map((each) => `has "${each}", which is no address or network.`),
    ];
  },
  claims(name, { state = 'present', action = 'accept', ports, from, zone }) {
    const rule = { key: `the firewall rule "${name}"`, value: state };
    if (state === 'absent') return [rule];
    const sources = from ? nameOfSources(from) : 'anywhere';
    const verdicts = (ports ?? ['any port']).map((each) => ({
      key: `traffic to ${each} from ${sources}${zone ? ` in the zone ${zone}` : ''}`,
      value: action,
    }));
    return [{ ...rule, value: canonicalJson({ action, ports, from, zone }) }, ...verdicts];
  },
});

import { isIPv4, isIPv6 } from 'node:net';
import Type, { type Static } from 'typebox';
import {
  canonicalName,
  canonicalValue,
  canonicalValues,
  isWithin,
  ownerName,
  parseServer,
  type RecordKind,
  recordKinds,
} from './dns-values.ts';
import { fields, label, oneOrMore, presence } from './fields.ts';
import { type Claim, defineResourceType } from './resource-type.ts';

const tsigFields = Type.Object(
  {
    name: Type.String({ description: "The key's name." }),
    algorithm: Type.Optional(
      Type.Enum(['hmac-sha1', 'hmac-sha224', 'hmac-sha256', 'hmac-sha384', 'hmac-sha512'], {
        description: 'Default: hmac-sha256.',
      }),
    ),
    // No pattern here: the error for a value that misses one would quote the secret.
    secret: Type.String({ description: 'The key in base64.' }),
  },
  { additionalProperties: false, description: 'The key that signs requests and replies: name, algorithm, secret.' },
);

const dnsRecordFields = fields({
  state: presence,
  record: Type.Enum([...recordKinds], { description: 'The type of the records.' }),
  values: Type.Optional(oneOrMore(Type.String(), 'Every value of the record set, as in a zone file. TXT is unquoted.')),
  ttl: Type.Optional(
    Type.Integer({ minimum: 0, maximum: 2 ** 31 - 1, description: 'In seconds. A new record set gets 300.' }),
  ),
  zone: Type.Optional(Type.String({ description: "The zone. Default: found from the name's SOA." })),
  server: Type.Optional(Type.String({ description: "HOST[:PORT]. Default: the primary that the zone's SOA names." })),
  tsig: Type.Optional(tsigFields),
});

export type TsigSpec = Static<typeof tsigFields>;
export type DnsRecordSpec = Static<typeof dnsRecordFields>;

const expectedValue: Record<RecordKind, string> = {
  A: 'an IPv4 address',
  AAAA: 'an IPv6 address',
  PTR: 'a DNS name',
  CNAME: 'a DNS name',
  TXT: 'text',
  SRV: 'a priority, a weight, a port and a name, such as "0 5 5060 sip.example.org"',
  MX: 'a preference and a name, such as "10 mail.example.org"',
};

const base64 = /^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=?|[A-Za-z0-9+/]{2}(?:==)?)$/;

function nameProblems(name: string, { record, zone }: DnsRecordSpec): string[] {
  const isAddress = name.includes(':') ? isIPv6(name) : isIPv4(name);
  if (record !== 'PTR' && isAddress) return ['is named by an address, which only a PTR may be.'];
  const owner = ownerName(name, record);
  if (!owner) return ['has a name that is not a DNS name. Write an international name in its xn-- form.'];
  if (zone === undefined) return [];
  const apex = canonicalName(zone);
  if (!apex) return [`has the zone ${JSON.stringify(zone)}, which is not a DNS name.`];
  if (!isWithin(owner, apex)) return [`is outside the zone ${apex}: ${owner} doesn't end in it. Write names in full.`];
  return record === 'CNAME' && owner === apex ? ["can't be a CNAME, because it is the top of its zone."] : [];
}

function valueProblems({ state, record, values = [] }: DnsRecordSpec): string[] {
  if (state === 'absent') return [];
  if (values.length === 0) return ['needs "values". To remove the record set, use "state: absent".'];
  if (record === 'CNAME' && canonicalValues(record, values).length > 1) return ['can have only one value.'];
  return values
    .filter((value) => canonicalValue(record, value) === undefined)
    .map((value) => `has the value ${JSON.stringify(value)}, which is not ${expectedValue[record]}.`);
}

function accessProblems({ server, tsig }: DnsRecordSpec): string[] {
  if (server !== undefined && !parseServer(server)) {
    return [`has the server ${JSON.stringify(server)}, which is not HOST, HOST:PORT or [ADDRESS]:PORT.`];
  }
  if (tsig && !canonicalName(tsig.name)) return ['has a TSIG key whose name is not a DNS name.'];
  if (tsig && !base64.test(tsig.secret.replace(/\s/g, ''))) return ['has a TSIG secret that is not base64.'];
  return [];
}

function claims(name: string, { state, record, values = [], ttl }: DnsRecordSpec): Claim[] {
  const owner = ownerName(name, record) ?? name;
  const key = `the ${record} records of ${owner}`;
  if (state === 'absent') return [{ key, value: 'absent' }];
  return [
    { key, value: JSON.stringify(canonicalValues(record, values)) },
    { key: `whether ${owner} is a CNAME`, value: String(record === 'CNAME') },
    ...(ttl === undefined ? [] : [{ key: `the TTL of ${key}`, value: String(ttl) }]),
  ];
}

export const dnsRecord = defineResourceType({
  type: 'dns_record',
  summary: 'All records of one type at one name, kept by dynamic update. Its id is `dns_record:NAME/RECORD`.',
  name: label("The record's owner name, in full. A PTR may be named by its address."),
  fields: dnsRecordFields,
  identity: (name, spec) => `${name}/${spec.record}`,
  problems: (name, spec) => [...nameProblems(name, spec), ...valueProblems(spec), ...accessProblems(spec)],
  claims,
});

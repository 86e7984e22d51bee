import { expect, test } from 'vitest';
import { dnsRecord } from './dns-record.ts';
import { ownerName, parseServer } from './dns-values.ts';

const a = { record: 'A', values: ['192.0.2.1'] };

test.each([
  ['www.example.test.', { ...a, zone: 'Example.Test', server: '[::1]:5353' }],
  ['*.example.test', a],
  ['_sip._tcp.example.test', { record: 'SRV', values: ['0 0 0 .'] }],
  ['192.0.2.1', { record: 'PTR', values: ['www.example.test.'], zone: '2.0.192.in-addr.arpa' }],
  ['1.0/25.2.0.192.in-addr.arpa', { record: 'PTR', values: ['www.example.test'] }],
  ['www.example.test', { record: 'A', state: 'absent', tsig: { name: 'key.', secret: 'c2VjcmV0IQ==\n' } }],
])('%s is valid', (name, spec) => {
  expect(dnsRecord.problems(name, spec)).toEqual([]);
});

test.each([
  ['www.notexample.test', { ...a, zone: 'example.test' }, 'outside the zone example.test'],
  ['www..example.test', a, 'not a DNS name'],
  [`${'x'.repeat(64)}.test`, a, 'not a DNS name'],
  ['bücher.test', a, 'xn--'],
  ['192.0.2.1', a, 'only a PTR'],
  ['www.test', { record: 'A' }, 'needs "values"'],
  ['www.test', { record: 'A', values: ['192.0.2.01'] }, 'not an IPv4 address'],
  ['www.test', { record: 'AAAA', values: ['fe80::1%eth0'] }, 'not an IPv6 address'],
  ['www.test', { record: 'MX', values: ['mail.test'] }, 'a preference and a name'],
  ['www.test', { record: 'SRV', values: ['0 0 65536 sip.test'] }, 'a port'],
  ['www.test', { record: 'CNAME', values: ['a.test', 'b.test'] }, 'only one value'],
  ['www.test', { record: 'CNAME', values: ['a.test'], zone: 'www.test' }, 'top of its zone'],
  ['www.test', { ...a, server: 'ns.test:0' }, 'HOST:PORT'],
])('%s with %j is refused', (name, spec, problem) => {
  expect(dnsRecord.problems(name, spec)).toEqual([expect.stringContaining(problem)]);
});

test('a bad secret is not quoted', () => {
  const spec = { ...a, tsig: { name: 'key', secret: 'hunter2!' } };
  expect(dnsRecord.problems('www.test', spec)).toEqual(['has a TSIG secret that is not base64.']);
});

test('two spellings of one record set make equal claims, without the secret', () => {
  const tsig = { name: 'key', secret: 'c2VjcmV0' };
  const claims = dnsRecord.claims('WWW.test.', { record: 'AAAA', values: ['::2', '0::01'], tsig });
  expect(claims).toEqual(dnsRecord.claims('www.test', { record: 'AAAA', values: ['::1', '::2', '::2'] }));
});

test('a CNAME conflicts with other records of its name', () => {
  const [, alias] = dnsRecord.claims('www.test', { record: 'CNAME', values: ['a.test'] });
  const [, address] = dnsRecord.claims('www.test', a);
  expect([alias.key === address.key, alias.value === address.value]).toEqual([true, false]);
});

test.each([
  ['192.0.2.1', '1.2.0.192.in-addr.arpa'],
  ['::1', `1.${'0.'.repeat(31)}ip6.arpa`],
  ['2001:DB8::', `${'0.'.repeat(24)}8.b.d.0.1.0.0.2.ip6.arpa`],
  ['1:2:3:4:5:6:7:89', '9.8.0.0.7.0.0.0.6.0.0.0.5.0.0.0.4.0.0.0.3.0.0.0.2.0.0.0.1.0.0.0.ip6.arpa'],
])('the PTR of %s is at %s', (address, name) => {
  expect(ownerName(address, 'PTR')).toBe(name);
});

test('a server has port 53 unless it names one', () => {
  expect(['ns.test', '192.0.2.1:54', '::1', '[::1]:55'].map((text) => parseServer(text))).toEqual([
    { host: 'ns.test', port: 53 },
    { host: '192.0.2.1', port: 54 },
    { host: '::1', port: 53 },
    { host: '::1', port: 55 },
  ]);
});

import { describe, expect, test } from 'vitest';
import { coveredBy, entriesOf, hasEntry, outside, within } from './firewalld-entries.ts';
import { parseRuleset, parseServices, renderRuleset, resolveRule } from './nft-ruleset.ts';

describe('nftables', () => {
  const services = parseServices(
    '# ports\npostgresql\t5432/tcp\tpostgres # a database\nhttps 443/tcp\nhttps 443/udp\n',
  );
  const rulesOf = (specs) =>
    new Map(Object.entries(specs).map(([label, spec]) => [label, resolveRule(spec, services)]));
  const statements = (specs) =>
    renderRuleset(rulesOf(specs))
      .split('\n')
      .map((line) => line.trim())
      .filter((line) => /^(ip6? saddr|tcp|udp|drop)/.test(line));

  test('rules are ordered by how specific they are, not by how they came', () => {
    const specs = {
      rest: { action: 'drop' },
      web: { ports: ['https', 'postgres', '53/udp'] },
      foe: { from: ['192.0.2.9'], action: 'drop' },
      admin: { from: ['::1', '10.0.0.0/8'], ports: ['22/tcp'] },
    };

    expect(statements(specs)).toEqual([
      'ip saddr { 10.0.0.0/8 } tcp dport { 22 } accept',
      'ip6 saddr { ::1 } tcp dport { 22 } accept',
      'ip saddr { 192.0.2.9 } drop',
      'tcp dport { 443, 5432 } accept',
      'udp dport { 53 } accept',
      'drop',
    ]);
    expect(statements(Object.fromEntries(Object.entries(specs).reverse()))).toEqual(statements(specs));
  });

  test('nothing rests on /etc/protocols, and common names are known without /etc/services', () => {
    const rules = new Map([
      ['mail', resolveRule({ ports: ['ssh', 'smtp', 'ntp'] }, parseServices(''))],
      ['rest', { spec: { action: 'drop' } }],
    ]);

    expect(renderRuleset(rules)).toMatch(
      /tcp dport \{ 22, 25 \} accept\s+udp dport \{ 123 \} accept\s+meta l4proto \{ 1, 58 \}/,
    );
    expect(parseServices('smtp 2525/tcp').get('smtp')).toEqual(['2525/tcp']);
  });

  test('an empty list of sources matches nothing', () => {
    expect(statements({ none: { from: [], ports: ['22/tcp'] } })).toEqual([]);
  });

  test('rules are read back from the file, whatever their labels hold, and a damaged one is dropped', () => {
    const rules = rulesOf({ '"; flush ruleset # rule {': { ports: ['https'] }, rest: { action: 'drop' } });
    const damaged = '# rule {"label":"a"\n# rule {"label":"b","spec":{"from":1}}\n# rule null\n';

    expect(parseRuleset(renderRuleset(rules) + damaged)).toEqual(rules);
  });
});

describe('firewalld', () => {
  const port = (value) => ({ zone: 'public', kind: 'port', value });

  test.each([
    [{ ports: ['7-7/udp', 'https'] }, ['7/udp', 'https']],
    [{ ports: ['1-5/tcp'], action: 'drop' }, ['rule port port="1-5" protocol="tcp" drop']],
    [
      { ports: ['ssh'], from: ['::1'] },
      ['rule priority="-3" family="ipv6" source address="::1" service name="ssh" accept'],
    ],
    [{ from: ['10.0.0.1'], action: 'reject' }, ['rule priority="-2" family="ipv4" source address="10.0.0.1" reject']],
    [{ from: [], ports: ['ssh'] }, []],
    [{ action: 'drop' }, ['rule priority="32766" drop']],
  ])('the entries of %j', (spec, expected) => {
    expect(entriesOf(spec, 'public').map(({ value }) => value)).toEqual(expected);
  });

  test.each([
    ['150/tcp', true],
    ['100-301/tcp', true],
    ['100-302/tcp', false],
    ['150/udp', false],
  ])('merged ranges cover %s: %s', (value, expected) => {
    const zone = { port: new Set(['301/tcp', '100-300/tcp']), service: new Set(), 'rich-rule': new Set() };

    expect(hasEntry(zone, port(value))).toBe(expected);
  });

  test('ranges are cut where they overlap, within one protocol', () => {
    const [ranges, others] = [['1-9/tcp', '5/udp'].map(port), ['4-5/tcp', '9-20/tcp'].map(port)];

    expect(outside(ranges, others)).toEqual(['1-3/tcp', '6-8/tcp', '5/udp'].map(port));
    expect(within(ranges, others)).toEqual(['4-5/tcp', '9/tcp'].map(port));
  });

  test('a port within a range that Trueup added is its own', () => {
    expect(coveredBy([port('1-5/tcp')], ['5/tcp', '6/tcp', '5/udp'].map(port))).toEqual([port('5/tcp')]);
  });
});

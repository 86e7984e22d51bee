import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { errorsOf, meaningOf, siteOf, webTier } from '../check/site.fixture.ts';
import { Inventory } from './inventory.ts';
import { describeTarget, parseTarget } from './targets.ts';

const host = (name: string, labels = {}) => ({ name, labels });
const resolve = (written, identity) => new Inventory(siteOf(written)).resolve(identity);

describe('membership', () => {
  test.each([
    ['web-[01:20]', ['web-01', 'web-20'], ['web-1', 'web-21', 'web-001']],
    ['n[8:12:2]', ['n8', 'n10', 'n12'], ['n9', 'n08']],
    ['r[a:b]-[1:2]', ['ra-1', 'rb-2'], ['rc-1']],
    ['*.eu.*', ['a.eu.b', 'a.eu.eu.b'], ['a-eu.b', 'a.eu']],
    ['db-?', ['db-1'], ['db-', 'db-12']],
    ['db-[1-3x]', ['db-2', 'db-x'], ['db-4']],
    ['db-[!1]', ['db-2'], ['db-1']],
    ['r[1:2]-*', ['r2-a'], ['r3-a']],
    [`${'*a'.repeat(100)}b`, [`${'a'.repeat(200)}b`], ['a'.repeat(250)]],
  ])('by the pattern %s', (pattern, members, others) => {
    const inventory = new Inventory(siteOf(`groups: { g: { hosts: "${pattern}" } }`));
    expect([...members, ...others].filter((name) => inventory.groupsOf(host(name)).length > 0)).toEqual(members);
  });

  test('by labels, all of which must fit', () => {
    const site = 'groups: { g: { labels: { role: [web, db], rack: 07 } }, none: { labels: {} } }';
    expect(resolve(site, host('a', { role: 'db', rack: '07', more: 'x' })).groups).toEqual(['g']);
    expect(resolve(site, host('a', { role: 'db' })).groups).toEqual([]);
  });

  test('by nesting, with data from every layer', () => {
    expect(resolve(webTier, host('web-01'))).toMatchObject({
      groups: ['backend', 'web'],
      data: { domain: 'example.test', app: { port: 8081, workers: 8 } },
    });
  });
});

describe('targets', () => {
  const inventory = new Inventory(siteOf(webTier));
  const fleet = [host('web-01'), host('web-20'), host('pg', { role: 'db' }), host('web'), host('other')];
  const reached = (target) =>
    fleet.filter((each) => inventory.matches(parseTarget(target), inventory.resolve(each))).map(({ name }) => name);

  test.each([
    ['all', 'all', ['web-01', 'web-20', 'pg', 'web', 'other']],
    ['web', 'web', ['web-01', 'web-20']],
    [['db', 'oth*'], 'db or oth*', ['pg', 'other']],
    [{ any: ['web', 'db'], all: '*-*' }, '(web or db) and *-*', ['web-01', 'web-20']],
    [{ all: ['backend', 'web'], except: 'web-[10:30]' }, 'backend and web except web-[10:30]', ['web-01']],
    [{ except: 'backend' }, 'all except backend', ['web', 'other']],
  ])('%j', (target, words, names) => {
    expect(reached(target)).toEqual(names);
    expect(describeTarget(parseTarget(parseTarget(target)))).toBe(words);
  });
});

describe('merging', () => {
  const member = 'labels: { in: all }';
  const withGroups = (...groups: string[]) => `groups:\n${groups.map((group) => `  ${group}\n`).join('')}`;
  const group = (name: string, data: string, more = '') => `${name}: { ${member}, data: ${data}, ${more} }`;
  const merged = (text: string) => resolve(text, host('h', { in: 'all' }));

  test('maps merge, and lists, scalars and !replace replace', () => {
    const { data } = merged(`data: { m: { a: 1 }, l: [1], r: { a: 1 }, s: 1, n: { a: 1 } }
${withGroups(group('g', '{ m: { b: 2 }, l: [2], r: !replace { b: 2 }, s: { b: 2 }, n: null }'))}
hosts: { h: { data: { r: { c: 3 }, constructor: { a: 1 } } } }`);
    expect(data).toEqual({ m: { a: 1, b: 2 }, l: [2], r: { b: 2, c: 3 }, s: { b: 2 }, n: null, constructor: { a: 1 } });
  });

  test.each([
    ['a contained group wins', [group('z', '{ k: 1 }', 'groups: a'), group('a', '{ k: 2 }')]],
    [
      'whatever the priority of its container',
      [group('z', '{ k: 1 }', 'groups: a, priority: 9'), group('a', '{ k: 2 }')],
    ],
    ['a higher priority wins', [group('z', '{ k: 1 }'), group('a', '{ k: 2 }', 'priority: 1')]],
    [
      'however deep the other lies',
      ['p: { groups: z }', group('z', '{ k: 1 }'), group('a', '{ k: 2 }', 'priority: 1')],
    ],
    [
      'also between siblings',
      ['p: { groups: [a, z], priority: 9 }', group('z', '{ k: 1 }'), group('a', '{ k: 2 }', 'priority: 1')],
    ],
    [
      'and with a priority below the default',
      ['p: { groups: [a, z] }', group('z', '{ k: 1 }', 'priority: -1'), group('a', '{ k: 2 }')],
    ],
    ['equals may agree', [group('a', '{ k: 2, m: { a: 1 } }'), group('b', '{ k: 2, m: { b: 1 } }')]],
    ['or be overridden', [group('a', '{ k: 0 }'), group('b', '{ k: 1 }'), group('c', '{ k: 2 }', 'priority: 1')]],
    ['by what they contain', [group('a', '{ k: 1 }', 'groups: b'), group('b', '{ k: 2 }'), group('c', '{ k: 2 }')]],
  ])('%s', (_name, groups) => {
    expect(merged(withGroups(...groups))).toMatchObject({ data: { k: 2 }, conflicts: [] });
  });

  test.each([
    ['{ m: { k: 1 } }', '{ m: { k: 2 } }', 'm.k'],
    ['{ m: [1] }', '{ m: [2] }', 'm'],
    ['{ m: 1 }', '{ m: { k: 1 } }', 'm'],
    ['{ m: !replace { j: 1 } }', '{ m: { k: 1 } }', 'm'],
  ])('groups of equal rank that give %s and %s disagree, whichever comes first', (one, other, key) => {
    for (const [a, b] of [
      [one, other],
      [other, one],
    ]) {
      const [conflict, ...rest] = merged(withGroups(group('a', a), group('b', b), 'p: { groups: b }')).conflicts;
      expect(rest).toEqual([]);
      expect(conflict.message).toContain(`disagree on "${key}" for h`);
      expect(conflict.message).toMatch(/"a" gives .* at site.yaml:2:/);
      expect(conflict.message).toMatch(/"b" gives .* at site.yaml:3:/);
    }
  });

  test('a disagreement on hosts that the site names is an error of the site, unless something may settle it', () => {
    const site = withGroups('a: { hosts: "h[1:500]", data: { k: 1 } }', 'b: { hosts: "h*", data: { k: 2 } }');
    expect(errorsOf(site)).toEqual([expect.stringContaining('disagree on "k" for h1:')]);
    expect(errorsOf(`${site}hosts: { h1: { data: { k: 3 } } }`)).toEqual([expect.stringContaining('for h2:')]);
    expect(errorsOf(`${site}  ${group('c', '{ k: 3 }', 'priority: 1')}`)).toEqual([]);
  });

  test('each value knows what set it and what that overrode', () => {
    const inventory = new Inventory(
      siteOf(`data: { m: { a: 1, b: 1 }, e: {} }
${withGroups(group('g', '{ m: !replace { a: 2 } }'))}hosts: { h: { data: { m: { a: 3 } } } }`),
    );
    const from = (layer, line, value) => ({
      layer,
      value,
      place: expect.objectContaining({ file: 'site.yaml', line }),
    });
    expect(inventory.origins(inventory.resolve(host('h', { in: 'all' })))).toEqual([
      { key: 'e', value: {}, origin: from('data', 1, {}), overrode: [] },
      { key: 'm.a', value: 3, origin: from('host h', 4, 3), overrode: [from('group g', 3, 2), from('data', 1, 1)] },
    ]);
  });
});

describe('for any site', () => {
  const key = fc.constantFrom('a', 'b', 'c');
  const leaf = fc.constantFrom(1, 2, 'x', null, [1], [{ a: 1 }]);
  const data = fc.dictionary(key, fc.oneof(leaf, fc.dictionary(key, fc.oneof(leaf, fc.dictionary(key, leaf)))));
  const groupNames = ['g0', 'g1', 'g2', 'g3'];
  const group = (index: number) =>
    fc.record({
      labels: fc.record({ rack: fc.subarray(['0', '1', '2']) }),
      groups: fc.subarray(groupNames.slice(index + 1), { maxLength: Math.min(2, 3 - index) }),
      priority: fc.constantFrom(0, 0, 1, -1),
      data,
    });
  const sites = fc.record({
    data,
    groups: fc.record(Object.fromEntries(groupNames.map((name, index) => [name, group(index)]))),
    hosts: fc.record({ h0: fc.record({ data }), h1: fc.record({ data }) }),
    policies: fc.record({
      p: fc.record({ target: fc.constantFrom(...groupNames) }),
      q: fc.constant({ target: 'all' }),
    }),
  });
  const fleet = [0, 1, 2].map((n) => host(`h${n}`, { rack: `${n}` }));
  const settings = { seed: 1, numRuns: 100 };

  function tamper(value) {
    if (typeof value !== 'object' || value === null) return;
    for (const inner of Object.values(value)) tamper(inner);
    expect(Reflect.set(value, Array.isArray(value) ? 0 : 'a', 'tampered')).toBe(false);
  }

  test("a host's data can't be changed, and doesn't depend on the other hosts", () => {
    const property = fc.property(sites, (site) => {
      const shared = new Inventory(siteOf(JSON.stringify(site)));
      for (const each of fleet) tamper(shared.resolve(each).data);
      for (const each of fleet) {
        const alone = { ...site, hosts: { [each.name]: site.hosts[each.name] } };
        expect(shared.resolve(each).data).toEqual(resolve(JSON.stringify(alone), each).data);
      }
    });
    fc.assert(property, settings);
  });

  test('moving things between files changes nothing, not even the order of keys', () => {
    const paths = fc.infiniteStream(fc.constantFrom('a.yml', 'z.yaml', 'm/n.yml', '0/deep/b.yaml'));
    const property = fc.property(sites, paths, (site, path) => {
      const files: Record<string, string> = { 'empty.yml': '' };
      const put = (document) => {
        const { value: file } = path.next();
        files[file] = `---\n${JSON.stringify(document)}\n${files[file] ?? ''}`;
      };
      put({ data: {} });
      for (const [kind, things] of Object.entries(site)) {
        for (const [name, thing] of Object.entries(things)) put({ [kind]: { [name]: thing } });
      }
      const [whole, spread] = [siteOf(JSON.stringify(site)), siteOf(files)];
      const dataOf = (each) => JSON.stringify(fleet.map((one) => new Inventory(each).resolve(one).data));
      expect(meaningOf(spread)).toBe(meaningOf(whole));
      expect(dataOf(spread)).toBe(dataOf(whole));
    });
    fc.assert(property, settings);
  });

  test("a group's name never decides a value", () => {
    const property = fc.property(sites, (site) => {
      const text = JSON.stringify(site).replaceAll('"b":{', '"b": !replace {');
      const renamed = text.replace(/"g(\d)"/g, (_, digit) => `"g${9 - digit}"`);
      for (const each of fleet) {
        const [before, after] = [resolve(text, each), resolve(renamed, each)];
        expect(after.conflicts.length > 0).toBe(before.conflicts.length > 0);
        if (before.conflicts.length === 0) expect(after.data).toEqual(before.data);
      }
    });
    fc.assert(property, settings);
  });
});

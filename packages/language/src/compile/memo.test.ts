import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bodyOf, compileHost, filesOf, hostOf, loaded, requestFor, withResources } from './compiler.fixture.ts';
import type { Compiler } from './compiler.ts';
import { createCompiler } from './create-compiler.ts';
import { Runaways } from './runaways.ts';

async function rendersOf(compiler: Compiler, work: () => Promise<unknown>) {
  const before = (await compiler.counts()).rendered;
  await work();
  return (await compiler.counts()).rendered - before;
}

describe('what is rendered again', () => {
  test('only the policy that read a changed fact', async () => {
    const site = `policies:
  os: { target: all, resources: [{ type: file, name: /os, content: "{{ facts.os.family }}" }] }
  memory: { target: all, resources: [{ type: file, name: /memory, content: "{{ facts.memory }}" }] }
`;
    const facts = { os: { family: 'debian', version: '12' }, memory: 1 };
    const compiler = await loaded(site, [hostOf('a', { facts }), hostOf('b', { facts: structuredClone(facts) })]);
    const [memory, os] = await compileHost(compiler);
    expect((await compileHost(compiler, 'b'))[0]).toBe(memory);

    await compiler.updateFleet([hostOf('a', { facts: { os: { family: 'debian', version: '13' }, memory: 2 } })], []);
    expect(await rendersOf(compiler, () => compileHost(compiler))).toBe(1);
    expect((await compileHost(compiler))[1]).toBe(os);
  });

  test('1,000 readers of fleet() that join together are rendered once, and again only for what they read', async () => {
    const site = {
      'site.yaml': withResources('{ type: file, name: /etc/hosts, template: hosts.j2 }'),
      'templates/hosts.j2': '{% for h in fleet("all") %}\n{{ h.facts.ip }} {{ h.name }}\n{% endfor %}\n',
    };
    const hosts = Array.from({ length: 1000 }, (_, n) => hostOf(`h${1999 - n}`, { facts: { ip: `ip${n}` } }));
    const compiler = await loaded(site, [...hosts, hostOf('foreign', { namespaces: ['other'] })]);
    const compileAll = () => compiler.compile(hosts.slice(1).map(({ name }) => requestFor(name)));
    const lines = async () =>
      String(bodyOf((await compileAll())[0]?.[0]).resources[0]?.spec.content)
        .trim()
        .split('\n');

    expect(await rendersOf(compiler, compileAll)).toBe(1);
    expect(await lines()).toEqual(hosts.map(({ name, facts }) => `${facts.ip} ${name}`).reverse());

    await compiler.updateFleet([hostOf('h1999', { facts: { ip: 'ip0', uptime: 1 } })], []);
    expect(await rendersOf(compiler, compileAll)).toBe(0);

    await compiler.updateFleet([], ['h1999']);
    expect(await rendersOf(compiler, compileAll)).toBe(1);
    expect(await lines()).toHaveLength(999);
  });

  test("a host's own resource doesn't make it read the fleet's facts again", async () => {
    let reads = 0;
    const facts = {
      get ip() {
        reads++;
        return '10.0.0.1';
      },
    };
    const hosts = Array.from({ length: 200 }, (_, n) => hostOf(`h${n}`, { facts }));
    const content = '{{ host.name }}: {{ fleet(\\"all\\") | map(attribute=\\"facts.ip\\") | unique | join }}';
    const compiler = await loaded(withResources(`{ type: file, name: /a, content: "${content}" }`), hosts);
    const results = await compiler.compile(hosts.map(({ name }) => requestFor(name)));
    expect(bodyOf(results[7]?.[0]).resources[0]?.spec.content).toBe('h7: 10.0.0.1');
    expect(reads).toBe(hosts.length);
  });

  test('a policy that reads very many paths of the data still tells hosts apart by each', async () => {
    const ports = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`p${n}`, n]));
    const data = `data: ${JSON.stringify({ ports })}\nhosts: { c: { data: { ports: { p99: 0 } } } }\n`;
    const resource =
      '{ type: file, for_each: "{{ range(100) }}", name: "/{{ item }}", content: "{{ data.ports[\'p\' ~ item] }}" }';
    const compiler = await loaded(data + withResources(resource), [hostOf('a'), hostOf('b'), hostOf('c')]);
    const results = await compiler.compile(['a', 'b', 'c'].map((name) => requestFor(name)));
    expect(results.map(([app]) => bodyOf(app).resources[99]?.spec.content)).toEqual(['99', '99', '0']);
    expect(await compiler.counts()).toEqual({ rendered: 2, reused: 1 });
  });

  test('what the budget has no room for is forgotten, and what is in use is not', async () => {
    const site = `policies:
  own: { target: all, resources: [{ type: file, name: /own, content: "{{ host.name }}" }] }
  shared: { target: all, resources: [{ type: file, name: /shared }] }
`;
    const hosts = Array.from({ length: 200 }, (_, n) => hostOf(`h${n}`));
    const compiler = await loaded(site, hosts, createCompiler({ saltKey: 'key', memoBytes: 50_000 }));
    expect(await rendersOf(compiler, () => compiler.compile(hosts.map(({ name }) => requestFor(name))))).toBe(201);
    expect(await rendersOf(compiler, () => compileHost(compiler, 'h199'))).toBe(0);
    expect(await rendersOf(compiler, () => compileHost(compiler, 'h0'))).toBe(1);
  });

  test('hosts whose facts use up the fuel fail alone, and are tried again only later', async () => {
    const loop = '{{ host.name }}{% for a in range(facts.n) %}{% for b in range(9999) %}{% endfor %}{% endfor %}';
    const hosts = [9999, 9999, 1].map((n, index) => hostOf(`h${index}`, { facts: { n } }));
    let now = 0;
    const compiler = createCompiler({ saltKey: 'key', runaways: new Runaways({ now: () => now }) });
    await loaded(withResources(`{ type: file, name: /a, content: "${loop}" }`), hosts, compiler);
    const outOfFuel = [{ message: expect.stringContaining('steps, the limit') }];
    const results = await compiler.compile(hosts.map(({ name }) => requestFor(name)));
    expect(results).toMatchObject([outOfFuel, outOfFuel, [{ outcome: 'rendered' }]]);
    await compiler.updateFleet([hostOf('h0', { facts: { n: 1 } })], []);
    expect(await compileHost(compiler, 'h0')).toMatchObject(outOfFuel);
    now += 3_600_000;
    expect(await compileHost(compiler, 'h0')).toMatchObject([{ outcome: 'rendered' }]);
  });
});

const parts = {
  data: 'data: { list: [1], map: { b: 1, a: [2] }, who: nobody }',
  groups: 'groups: { web: { labels: { role: web }, data: { map: { c: 3 } } } }',
  hosts: 'hosts: { h0: { data: { who: only-h0, list: [0] } }, h1: { data: { who: only-h1 } } }',
  modules: `modules:
  m:
    params: { value: any }
    resources:
      - { type: file, name: /module, template: grow.j2, tag: conf }`,
  own: `policies:
  own:
    target: all
    when: facts.a != false
    vars: { mixed: { fact: "{{ facts.b | default(0) }}", hidden: "{{ secret('s') }}" }, facts_a: "{{ facts.a }}" }
    resources:
      - { type: module, name: m, use: m, params: { value: "{{ facts_a }}" } }
      - { type: file, name: "/each/{{ item.key }}", for_each: "{{ data.map }}", content: "{{ item.value }}{{ mixed.fact }} " }
      - { type: file, name: /branch, content: "{{ mixed.hidden if facts.a == 1 else store.k }} {{ data.who }}" }
      - { type: exec, name: env, command: x, when: facts.b | default(0) is mapping, env: "{{ facts.b }}", on_notify: true }`,
  other: `policies:
  other:
    target: web
    resources:
      - { type: file, name: /other, content: "{{ facts.b | default('') | to_json }}", after: conf, notify: "exec:env" }`,
};
const template = {
  'templates/grow.j2':
    '{% set l = data.list %}{% do l.append(params.value) %}{% set m = data.map %}{% do m.a.append(l) %}{{ m }}',
};
const fleetReader = `policies:
  peers:
    target: all
    resources:
      - { type: file, name: /peers, content: "{% for h in fleet('web') %}{{ h.name }}={{ h.facts.a | default('-') }} {% endfor %}" }`;
const asFiles = (texts: string[], names = texts.map((_, n) => `${n}.yaml`)) => ({
  ...template,
  ...Object.fromEntries(texts.map((text, n) => [names[n], text])),
});

// Few values, many of which print alike, so that hosts often have equal inputs and nearly equal ones.
const value = fc.constantFrom(
  1,
  '1',
  true,
  'true',
  false,
  null,
  '',
  [1],
  '[1]',
  { x: 'p', y: 'q' },
  { y: 'q', x: 'p' },
  'x'.repeat(200),
);
const hostArbitrary = fc
  .record({
    name: fc.constantFrom('h0', 'h1', 'h2', 'h3'),
    role: fc.constantFrom('web', 'db'),
    facts: fc.record({ a: value, b: value }, { requiredKeys: [], noNullPrototype: true }),
    store: fc.record({ k: fc.record({ value, sensitive: fc.boolean() }) }, { requiredKeys: [] }),
    secrets: fc.record({ s: fc.constantFrom('s1', 's2', null) }, { requiredKeys: [] }),
  })
  .map(({ name, role, facts, ...inputs }) => ({ host: hostOf(name, { labels: { role }, facts }), inputs }));

describe('properties', () => {
  test('nothing computed for one host reaches another', async () => {
    const site = asFiles(Object.values(parts));
    await fc.assert(
      fc.asyncProperty(
        fc.array(hostArbitrary, { minLength: 1, maxLength: 12 }),
        hostArbitrary,
        async (others, { host, inputs }) => {
          const [used, fresh] = [await loaded(site, []), await loaded(site, [host])];
          for (const other of others) {
            await used.updateFleet([other.host], []);
            await compileHost(used, other.host.name, other.inputs);
          }
          await used.updateFleet([host], []);
          const result = await compileHost(used, host.name, inputs);
          expect(result).toEqual(await compileHost(fresh, host.name, inputs));
          expect(JSON.stringify(result).replaceAll(`only-${host.name}`, '')).not.toContain('only-');
          await Promise.all([used.close(), fresh.close()]);
        },
      ),
      { numRuns: 20 },
    );
  });

  test.each([10_000, 10_000_000])(
    'remembered results equal fresh ones, with a budget of %i bytes',
    async (memoBytes) => {
      const site = asFiles([...Object.values(parts), fleetReader]);
      const remembering = await loaded(site, [], createCompiler({ saltKey: 'key', memoBytes }));
      const forgetful = await loaded(site, []);
      const outcomes = new Set<string>();
      await fc.assert(
        fc.asyncProperty(hostArbitrary, fc.subarray(['h0', 'h1']), async ({ host, inputs }, gone) => {
          for (const compiler of [remembering, forgetful]) {
            await compiler.updateFleet(
              [host],
              gone.filter((name) => name !== host.name),
            );
          }
          await forgetful.load('s', 'default', filesOf(site));
          const result = await compileHost(remembering, host.name, inputs);
          expect(result).toEqual(await compileHost(forgetful, host.name, inputs));
          for (const { policy, outcome } of result) outcomes.add(`${policy} ${outcome}`);
        }),
        { numRuns: 80 },
      );
      expect([...outcomes]).toEqual(
        expect.arrayContaining(['own rendered', 'own error', 'other rendered', 'peers rendered']),
      );
    },
  );

  test('moving, renaming or padding a file of the site never changes a catalog', async () => {
    const texts = [...Object.values(parts), fleetReader];
    const paths = fc.uniqueArray(fc.stringMatching(/^([a-c]\/){0,2}[a-z]{1,3}\.(yaml|yml)$/), {
      minLength: 7,
      maxLength: 7,
    });
    await fc.assert(
      fc.asyncProperty(paths, fc.nat(3), hostArbitrary, async (names, padding, { host, inputs }) => {
        const moved = asFiles(
          texts.map((text) => '\n'.repeat(padding) + text),
          names,
        );
        const [before, after] = await Promise.all(
          [asFiles(texts), moved].map(async (site) => {
            const compiled = await compileHost(await loaded(site, [host]), host.name, inputs);
            return compiled.map((policy) => (policy.outcome === 'rendered' ? policy.rendered.body : policy.outcome));
          }),
        );
        expect(after).toEqual(before);
      }),
      { numRuns: 20 },
    );
  });

  test('a site saved with a BOM, CRLF or as UTF-16 gives the same catalog', async () => {
    const site = { ...asFiles(Object.values(parts)), 'templates/grow.j2': '{% if true %}\né\n{% endif %}\nend\n' };
    const host = hostOf('h0', { facts: { a: 2 }, labels: { role: 'web' } });
    const bodiesOf = async (save: (text: string) => string | Buffer) => {
      const saved = Object.fromEntries(Object.entries(site).map(([path, text]) => [path, save(text)]));
      return (await compileHost(await loaded(saved, [host]), 'h0')).map(bodyOf);
    };
    const clean = await bodiesOf((text) => text);
    expect(await bodiesOf((text) => `\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(clean);
    expect(await bodiesOf((text) => Buffer.from(`\ufeff${text}`, 'utf16le'))).toEqual(clean);
  });
});

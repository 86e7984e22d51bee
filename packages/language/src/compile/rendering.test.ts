import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { webTier } from '../check/site.fixture.ts';
import {
  bodyOf,
  compileHost,
  filesOf,
  hostOf,
  loaded,
  requestFor,
  resourcesOf,
  withResources,
} from './compiler.fixture.ts';

const motd = (content: string) => withResources(`{ type: file, name: /motd, content: ${JSON.stringify(content)} }`);
const debian = { os: { family: 'debian' }, memory: { total: 2 ** 31 }, network: { ipv4: '10.0.0.1' } };

describe('a whole site', () => {
  const hosts = [
    hostOf('web-01', { facts: debian }),
    hostOf('web-02', { facts: { ...debian, memory: { total: 1 } } }),
    hostOf('web-03', { facts: { ...debian, os: { family: 'redhat' } } }),
    hostOf('web-05', { facts: debian, namespaces: ['other'] }),
    hostOf('web-20', { facts: debian }),
  ];

  test('renders to a body that the protocol takes', async () => {
    const [app] = await compileHost(await loaded(webTier, hosts), 'web-01');
    const body = bodyOf(app);
    expect(new Ajv().validate(RenderedPolicy, body)).toBe(true);
    expect(body).toMatchObject({ namespace: 'default', name: 'app', enforce: true, confirmWithinMs: 120_000 });
    expect(body.resources).toMatchObject([
      { id: 'file:/etc/motd', spec: { content: 'Grüße from web-01.example.test\n', mode: '0644' }, revert: true },
      { id: 'file:/etc/nginx/sites/shop', tags: ['module:shop'], notify: ['exec:reload'] },
      { id: 'exec:reload' },
      { id: 'directory:/home/deploy' },
      { id: 'directory:/home/backup' },
      { id: 'check:app-answers', spec: { http: 'http://127.0.0.1:8081/' }, after: ['exec:reload'] },
    ]);
    expect(app).toMatchObject({
      rendered: { digest: sha256(app.rendered.body), sensitive: false },
      outline: { types: { check: 1, directory: 1, exec: 1, file: 1 }, linked: [] },
      reads: {
        facts: [
          ['os', 'family'],
          ['memory', 'total'],
        ],
        fleet: false,
      },
      unmet: [],
    });
  });

  test('targets, when and requires decide what a host gets', async () => {
    const compiler = await loaded(webTier, hosts);
    expect(await compiler.compile(hosts.slice(1).map(({ name }) => requestFor(name)))).toMatchObject([
      [{ outcome: 'rendered', unmet: ['It requires facts.memory.total >= 1073741824, which is false.'] }],
      [{ outcome: 'absent' }],
      [],
      [],
    ]);
    expect(await compileHost(compiler, 'web-01', { only: ['database'] })).toEqual([]);
    expect(await compileHost(compiler, 'stranger')).toMatchObject([{ outcome: 'error' }, { outcome: 'error' }]);
    expect(await compiler.select('s', 'web')).toEqual(['web-01', 'web-02', 'web-03', 'web-20']);
  });

  test('outputs and the summary', async () => {
    const compiler = await loaded(webTier, hosts.slice(0, 2));
    const waitsFor = [{ policy: 'app', label: 'web', hosts: { any: ['web'], all: [], except: [] } }];
    expect(await compiler.outputs('s')).toEqual([
      { name: 'domain', waitsFor: [], value: 'example.test' },
      { name: 'web_addresses', waitsFor, value: ['10.0.0.1', '10.0.0.1'] },
    ]);
    await compiler.updateFleet([hostOf('web-03')], []);
    expect((await compiler.outputs('s'))[1]?.error).toContain('web-03 has no "facts.network.ipv4"');
    expect(await compiler.load('t', 'default', filesOf(webTier))).toMatchObject({
      summary: { policies: [{ name: 'app', waitsFor: [{ policy: 'database' }] }, { name: 'database' }], resources: 6 },
    });
  });

  test('explain says where things come from, and why a policy does not apply', async () => {
    const compiler = await loaded(webTier, hosts);
    const { groups, values, resources } = await compiler.explain(requestFor('web-01'));
    expect(groups).toEqual(['backend', 'web']);
    expect(values[0]).toMatchObject({ key: 'app.port', value: 8081, overrode: [{ layer: 'data', value: 8080 }] });
    expect(resources[0]).toMatchObject({ id: 'file:/etc/motd', policy: 'app', place: { file: 'site.yaml' } });
    for (const [host, reason] of Object.entries({
      'web-03': '"when" is false',
      'web-20': 'excepts',
    })) {
      const [app] = (await compiler.explain(requestFor(host))).policies;
      expect(app).toMatchObject({ applies: false, reason: expect.stringContaining(reason) });
    }
  });
});

describe('values', () => {
  test('are rendered as typed', async () => {
    const data = 'data: { country: NO, a: 2.10, b: 1:20.3, id: 007, big: 12345678901234567890, mode: 0644, m: 644 }\n';
    const resources = await resourcesOf(
      data +
        withResources(
          '{ type: file, name: /a, mode: "{{ data.mode }}", content: "{{ data.country }} {{ data.a }} {{ data.b }} {{ data.id }} {{ data.big }}" }',
          '{ type: file, name: /b, mode: "{{ data.m }}", content: "{{ data.m }}", owner: "{{ none }}" }',
          '{ type: file, name: /c, content: !raw "{{ kept }}" }',
        ),
    );
    expect(Object.values(resources).map(({ spec }) => spec)).toEqual([
      { mode: '0644', content: 'NO 2.10 1:20.3 007 12345678901234567890' },
      { mode: '0644', content: '644' },
      { content: '{{ kept }}' },
    ]);
  });

  test('facts, data and store values that look like templates stay text, also through vars and items', async () => {
    const site = `data: { d: "{{ 1 }}" }\n${withResources(
      '{ type: file, name: /a, for_each: ["{{ facts.f }}"], vars: { v: "{{ item }}" }, content: "{{ v }}{{ data.d }}{{ store.s }}" }',
    )}`;
    const host = hostOf('a', { facts: { f: '{{ secret("x") }}' } });
    const resources = await resourcesOf(site, { store: { s: { value: '{% if %}' } } }, host);
    expect(resources['file:/a']?.spec.content).toBe('{{ secret("x") }}{{ 1 }}{% if %}');
  });

  test.each([
    [motd('{{ "a" ~ facts.nope }}'), /^site.yaml:5:\d+ {2}facts.nope is undefined/],
    [motd('{{ facts.nope }}'), /^site.yaml:5:\d+ {2}facts.nope is undefined/],
    [withResources('{ type: file, name: /a, when: host.name }'), /site.yaml:5.*true or false, not text.*\| bool/],
    [withResources('{ type: file, name: /a, mode: "{{ host.name }}" }'), /site.yaml:5.*octal/],
    [withResources('{ type: file, name: "/{{ item }}", for_each: "{{ host.name }}" }'), 'a list or a map, not text'],
    [withResources('{ type: file, name: "/{{ item }}", for_each: "{{ range(50001) }}" }'), 'the limit is 50000'],
    [
      withResources(
        '{ type: file, name: "/{{ item }}", for_each: "{{ range(9) }}", content: "{{ \'x\' * 9000000 }}" }',
      ),
      'bytes when rendered',
    ],
    [withResources('{ type: file, name: /a, template: "{{ host.name }}.j2" }'), 'needs the template "a.j2"'],
    [withResources('{ type: file, name: /a, source: "../{{ host.name }}" }'), 'not under files/'],
  ])('%# is an error with its place', (site, message) => expect(resourcesOf(site)).rejects.toThrow(message));

  test('two groups of equal rank that disagree fail that host alone', async () => {
    const groups = 'groups: { x: { labels: { x: a }, data: { v: 1 } }, y: { labels: { y: a }, data: { v: 2 } } }\n';
    const hosts = [hostOf('a', { labels: { x: 'a', y: 'a' } }), hostOf('b', { labels: { x: 'a' } })];
    const compiler = await loaded(groups + motd('{{ data.v }}'), hosts);
    expect(await compiler.compile([requestFor('a'), requestFor('b')])).toMatchObject([
      [{ outcome: 'error', message: expect.stringMatching(/"x" gives 1.*"y" gives 2/) }],
      [{ outcome: 'rendered' }],
    ]);
  });

  test('an error under an unmet requirement says so', async () => {
    const site = `${motd('{{ facts.gpu.model }}')}    requires: [facts.gpu is defined, facts.gpu.count > 0]\n`;
    expect(await compileHost(await loaded(site))).toMatchObject([
      { outcome: 'error', unmet: ['It requires facts.gpu is defined, which is false.'] },
    ]);
  });
});

describe('vars, for_each and modules', () => {
  test('vars see those before them, and one that fails harms only its readers', async () => {
    const site = `${withResources(
      '{ type: file, name: "/{{ item.key }}", for_each: { b: 2, a: 1, c: 3 }, when: n < 3, vars: { n: "{{ item.value }}", y: "{{ y }}{{ n }}" }, content: "{{ y }}{{ broken | default(\'\') }}" }',
    )}    vars: { x: "{{ host.name }}", y: "{{ x }}-", broken: "{{ facts.nope }}" }\n`;
    const resources = Object.values(await resourcesOf(site));
    expect(resources.map(({ name, spec }) => `${name} ${spec.content}`)).toEqual(['/a a-1', '/b a-2']);
  });

  const modules = `modules:
  conf:
    params: { port: { type: integer, default: 80 }, path: string }
    vars: { next: "{{ params.port + 1 }}" }
    resources:
      - { type: file, name: "{{ params.path }}", content: "{{ next }}{{ item | default('') }}{{ v | default('') }}", on_remove: keep }
  app:
    params: { name: string, port: string }
    resources:
      - { type: directory, name: /srv }
      - { type: module, name: "{{ params.name }}-conf", use: conf, params: { path: "/srv/{{ params.name }}", port: "{{ params.port }}" } }
`;

  test("members get their instances' tags and edges, typed parameters, and nothing of the caller's", async () => {
    const resources = await resourcesOf(
      `${modules}${withResources(
        '{ type: exec, name: first, command: x }',
        '{ type: module, name: "{{ item }}", use: app, for_each: [p, q], params: { name: "{{ item }}", port: "8" }, after: "exec:first", tag: apps, on_remove: revert }',
        '{ type: module, name: plain, use: conf, params: { path: /plain }, notify: "module:p" }',
      )}    vars: { v: hidden }\n`,
    );
    expect(resources['file:/srv/q']).toEqual({
      id: 'file:/srv/q',
      type: 'file',
      name: '/srv/q',
      spec: { content: '9' },
      after: ['exec:first'],
      tags: ['apps', 'module:q', 'module:q-conf'],
    });
    expect(resources['directory:/srv']).toMatchObject({ tags: ['apps', 'module:p', 'module:q'], revert: true });
    expect(resources['file:/plain']).toMatchObject({ spec: { content: '81' }, notify: ['module:p'] });
  });

  test('a parameter of the wrong type is an error', async () => {
    const instance = '{ type: module, name: m, use: conf, params: { path: /a, port: "{{ host.name }}" } }';
    await expect(resourcesOf(modules + withResources(instance))).rejects.toThrow(/site.yaml:\d+.*"port"/);
  });

  test('duplicate ids that differ are an error with both places', async () => {
    const site = withResources(
      '{ type: file, name: /a, content: x }',
      '{ type: file, name: "/{{ host.name }}", content: y }',
    );
    await expect(resourcesOf(site)).rejects.toThrow(/^site.yaml:6:.*file:\/a is defined twice.*site.yaml:5:/);
  });
});

describe('content', () => {
  const [binary, large] = [new Uint8Array([0xff, 0xfe, 1]), 'x'.repeat(limits.inlineFileBytes + 1)];
  const blobOf = (content: string | Uint8Array) => ({ digest: sha256(content), size: content.length });

  test('small text travels inside the policy, and the rest by digest', async () => {
    const files = { 'files/text': '\ufeff{{ kept }}\r\n', 'files/binary': binary, 'files/large': large };
    const compiler = await loaded({
      ...files,
      'templates/t.j2': '{% for n in [1] %}\r\n{{ item }}\r\n{% endfor %}\r\nend\r\n',
      'site.yaml': withResources(
        '{ type: file, name: "/{{ item }}", source: "{{ item }}", for_each: [text, binary, large] }',
        '{ type: file, name: /t, template: t.j2, for_each: [i] }',
      ),
    });
    const body = bodyOf((await compileHost(compiler))[0]);
    expect(body.resources.map(({ spec }) => spec)).toEqual([
      { content: files['files/text'] },
      { blob: blobOf(binary) },
      { blob: blobOf(large) },
      { content: 'i\nend\n' },
    ]);
    expect(new Set(body.blobs)).toEqual(new Set([blobOf(binary), blobOf(large)]));
    expect(filesOf(files).map((file) => 'bytes' in file)).toEqual([true, true, false]);
  });

  test("a folder's source gives one resource per entry", async () => {
    const resources = await resourcesOf({
      'files/www/index.html': 'hi',
      'files/www/bin/run.sh': 'true',
      'files/www2/other': '',
      'site.yaml': withResources(
        '{ type: directory, name: /www, source: www, mode: 750, owner: web, purge: true, notify: "exec:reload" }',
        '{ type: exec, name: reload, command: x, on_notify: true }',
      ),
    });
    const entry = { tags: ['directory:/www'], notify: ['exec:reload'] };
    expect(Object.values(resources).slice(0, -1)).toMatchObject([
      { id: 'directory:/www' },
      { id: 'directory:/www/bin', spec: { mode: '0750', owner: 'web' }, ...entry },
      { id: 'file:/www/bin/run.sh', spec: { mode: '0750', owner: 'web', content: 'true' }, ...entry },
      { id: 'file:/www/index.html', spec: { mode: '0640' }, ...entry },
    ]);
    expect(resources['directory:/www']?.spec).toEqual({ mode: '0750', owner: 'web', purge: true });
  });

  test('a custom provider travels with the policies that use it, and keeps its own "source"', async () => {
    const compiler = await loaded({
      'files/queue.sh': '#!/bin/sh',
      'site.yaml': `providers: { queue: { program: queue.sh } }\n${withResources('{ type: queue, name: q, source: here }')}`,
    });
    const [app] = await compileHost(compiler);
    const program = blobOf('#!/bin/sh');
    expect(bodyOf(app)).toMatchObject({
      providers: [{ type: 'queue', program }],
      blobs: [program],
      resources: [{ spec: { source: 'here' } }],
    });
    expect(app).toMatchObject({ outline: { types: { custom: 1 } }, rendered: { blobs: [program.digest] } });
  });
});

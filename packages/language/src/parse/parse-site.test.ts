import { limits } from '@trueup/shared/limits';
import { describe, expect, test } from 'vitest';
import { errorsOf, filesOf, siteOf, warningsOf, webTier, withResources } from '../check/site.fixture.ts';
import { validateSite } from '../check/validate-site.ts';

const firstResource = (written) => siteOf(written).policies.get('app').resources[0];
const policy = (keys: string) => `policies:\n  app: { ${keys} }\n`;

test('a whole site is read, with its defaults', () => {
  const site = siteOf(webTier);

  expect(warningsOf(webTier)).toEqual([]);
  expect([...site.policies.keys()]).toEqual(['app', 'database']);
  expect(site.policies.get('database')).toMatchObject({ enforce: true, onRemove: 'keep', when: [], waitsFor: [] });
  expect(site.policies.get('app')).toMatchObject({
    target: { any: ['web'], all: [], except: ['web-20'] },
    when: [{ source: 'facts.os.family == "debian"', place: { file: 'site.yaml', line: 40, column: 11 } }],
    waitsFor: [{ policy: 'database', hosts: { any: ['db'] } }],
    enforce: true,
    onRemove: 'revert',
    confirmWithinMs: 120_000,
  });
  expect(site.outputs.get('domain').value).toMatchObject({ kind: 'template', source: '{{ data.domain }}' });
  expect(site.outputs.get('web_addresses').waitsFor).toMatchObject([{ policy: 'app' }]);
  expect(site.modules.get('vhost').params.get('port')).toMatchObject({ type: 'integer', default: 80 });
});

describe('resources', () => {
  test.each(['644', '0644', '"0644"', '0o644'])('mode: %s is rw-r--r--', (mode) => {
    const { checked } = firstResource(withResources(`{ type: file, name: /etc//motd/, mode: ${mode} }`));
    expect(checked).toEqual({ id: 'file:/etc/motd', name: '/etc/motd', spec: { mode: '0644' } });
  });

  test.each(['NO', 'True', '2.10', '1:20.3', '007', '1e3', '0x1F', '12345678901234567890'])('%s stays', (text) => {
    expect(firstResource(withResources(`{ type: file, name: /a, content: ${text} }`)).checked.spec.content).toBe(text);
  });

  test('!raw turns rendering off, for a text or for all below it', () => {
    const { checked } = firstResource(
      withResources('{ type: exec, name: a, command: !raw "{{ .Id }}", env: !raw { A: "{% b" } }'),
    );
    expect(checked.spec).toEqual({ command: '{{ .Id }}', env: { A: '{% b' } });
  });

  test('a resource with a template is left for the host, with its literal parts checked', () => {
    expect(firstResource(withResources('{ type: file, name: /a, content: "{{ 1 }}" }')).checked).toBeUndefined();
    expect(errorsOf(withResources('{ type: file, name: "{{ 1 }}", mode: 999 }'))).toEqual([
      'site.yaml:5:40  file:{{ 1 }} needs an octal mode such as 0644 for "mode", not 999.',
    ]);
  });

  test.each([
    '{ type: file, name: /a, content: "{{ none }}", url: "http://a", sha256: "{{ 1 }}" }',
    '{ type: symlink, name: /a, state: "{{ 1 }}" }',
    '{ type: dns_record, name: "{{ 1 }}", zone: a.test, record: A, values: 10.0.0.1 }',
    '{ type: dns_record, name: a.test, record: "A{{ 1 }}", values: 10.0.0.1 }',
  ])('%s may come out right, so it passes', (resource) => {
    expect(errorsOf(withResources(resource))).toEqual([]);
  });

  test('every error is reported in one run, each once', () => {
    const site = withResources(
      'type: file\n        name: /etc/app.conf\n        ownr: root',
      '{ type: flie, name: /b }',
      '{ type: exec, name: c, comand: ls }',
      '{ type: symlink, name: /d }',
      '{ type: file, name: /e, with_items: [1] }',
    );
    expect(errorsOf(site)).toEqual([
      'site.yaml:7:9  file:/etc/app.conf has no field "ownr". Did you mean "owner"?',
      'site.yaml:8:11  There is no resource type "flie". Did you mean "file"?',
      'site.yaml:9:32  exec:c has no field "comand". Did you mean "command"?',
      'site.yaml:10:9  symlink:/d needs "target".',
      'site.yaml:11:33  file:/e has no field "with_items". Did you mean "for_each"?',
    ]);
  });

  test('a field with no value is left out, with a warning', () => {
    const site = withResources('type: file\n        name: /a\n        content:');
    expect(firstResource(site).checked.spec).toEqual({});
    expect(warningsOf(site)).toEqual(['site.yaml:7:9  file:/a has no value for "content", so it counts as left out.']);
  });

  test.each([
    ['data.a > 1', ['data.a > 1']],
    ['"{{ data.a }}"', ['data.a']],
    ['[a, b]', ['a', 'b']],
    ['no', ['false']],
  ])('when: %s', (when, sources) => {
    const site = withResources(`{ type: file, name: /a, vars: { a: true, b: true }, when: ${when} }`);
    const resource = firstResource(`data: { a: 2 }\n${site}`);
    expect(resource.when.map(({ source }) => source)).toEqual(sources);
  });
});

test.each([
  ['polices: {}', 'site.yaml:1:1  A site has no key "polices". Did you mean "policies"?'],
  ['- hosts: all', 'A site must be a map'],
  [policy('resources: []'), 'The policy "app" needs "target".'],
  [policy('target: []'), 'The target is empty.'],
  [policy('target: ""'), 'The target is empty.'],
  [policy('target: { any: [], except: [a1] }'), 'The target is empty.'],
  [policy('target: { any: [], all: [a1] }'), `The target's "any" is empty.`],
  [policy('target: { anny: [a] }'), 'Did you mean "any"?'],
  [policy('target: "web:&db"'), 'To combine several, use a list'],
  [policy('target: "web-[01-20]"'), 'Write a range with a colon'],
  [policy('target: "web-[9:1]"'), 'from low to high'],
  [policy('target: "w[0:999][0:999]"'), `more than ${limits.rangeNames} names`],
  [policy('target: all, enforce: maybe'), 'needs true or false for "enforce", not "maybe".'],
  [policy('target: all, on_remove: revrt'), 'Did you mean "revert"?'],
  [policy('target: all, confirm_within: 30'), 'needs a duration such as'],
  [policy('target: all, when: "{{ a }} == {{ b }}"'), 'Remove the {{ and }}'],
  [policy('target: all, when: '), '"when" needs an expression'],
  [policy('target: all, vars: { data: 1 }'), 'Templates have "data" already.'],
  [policy('target: all, vars: { my-name: 1 }'), `"my-name" can't be a name here.`],
  [policy('target: all, waits_for: ap'), 'There is no policy "ap" to wait for. Did you mean "app"?'],
  [policy('target: all, resources: { type: file }'), '"resources" must be a list'],
  [withResources('nginx'), 'A resource needs "type" and "name"'],
  [withResources('{ type: symlink, name: "/{{ 1 }}" }'), 'symlink:/{{ 1 }} needs "target".'],
  [withResources('{ type: file, name: /a, content: "a{{ 1 }}", url: "http://a" }'), 'has both "content" and "url"'],
  [withResources('{ type: file }'), 'needs "name".'],
  [withResources('{ type: file, name: etc/motd }'), 'needs an absolute path for "name", not "etc/motd".'],
  [withResources('{ type: directory, name: /a/.., purge: yes }'), "directory:/ can't be removed or purged."],
  [withResources('{ type: file, name: /a, for_each: data.users }'), 'Did you mean "{{ data.users }}"?'],
  [withResources('{ type: file, name: /a, constructor: 1 }'), 'has no field "constructor"'],
  [withResources('{ type: file, name: /a, vars: { a: !replace { b: 1 } } }'), 'has a meaning only in data'],
  ['groups: { all: {} }', '"all" always means every host.'],
  ['groups: { web: {}, a: { groups: [wbe] } }', 'site.yaml:1:34  There is no group "wbe". Did you mean "web"?'],
  ['groups: { a: { groups: b }, b: { groups: a } }', 'Groups contain each other: a -> b -> a.'],
  ['hosts: { "web-*": {} }', 'a glob or a range goes in a group'],
  ['hosts: { a: { labels: { role: web } } }', 'Labels come from the join token'],
  ['outputs: { a: { value: 1, wait_for: b } }', 'Did you mean "waits_for"?'],
  ['modules: { m: { params: { a: { type: integer, default: x } } } }', 'needs a whole number for "default"'],
  ['rollout: { batch: 0% }', 'A batch of no hosts'],
  ['rollout: { canary: 120% }', 'a number of hosts, or a share such as 25%'],
  ['rollout: { windows: { days: funday, from: "1:00", to: "2:00" } }', '"funday" is not a day.'],
  ['rollout: { windows: { from: "1:00", to: "2:00", timezone: Mars } }', '"Mars" is not a time zone.'],
])('%s is refused', (site, message) => {
  expect(errorsOf(site)).toEqual([expect.stringContaining(message)]);
});

describe('several files', () => {
  test.each([
    ['groups: { web: {} }', 'b/c.yml:1:11  The group "web" is defined twice, here and at a.yaml:1:11. Keep one.'],
    ['data: { a: { b: 1 } }', 'b/c.yml:1:14  "data.a.b" is defined twice, here and at a.yaml:1:14. Keep one.'],
    ['rollout: {}', 'b/c.yml:1:1  "rollout" is defined twice, here and at a.yaml:1:1. Keep one.'],
  ])('%s in two places names both', (text, error) => {
    expect(errorsOf({ 'b/c.yml': text, 'a.yaml': text })).toEqual([error]);
  });

  test('hidden files, other files and content are not read as declarations', () => {
    const junk = 'not: [yaml';
    const site = siteOf({ 'a.yml': '', '.b.yml': junk, '.git/c.yml': junk, 'README.md': junk, 'files/d.yml': junk });
    expect([...site.files.keys()]).toEqual(['d.yml']);
  });

  test('a folder with no declarations is refused, not taken for an empty site', () => {
    expect(errorsOf({ 'README.md': '' })).toEqual([expect.stringContaining('has no .yaml, .yml or .json file')]);
  });

  test('content under files/ may be known by its digest alone', () => {
    const large = { path: 'files/big.iso', size: 1e8, digest: 'a'.repeat(64), executable: false };
    const result = validateSite([...filesOf(withResources('{ type: file, name: /a, source: big.iso }')), large]);
    expect(result.site.files.get('big.iso')).toEqual(large);
  });
});

test('a rollout takes counts, shares and windows', () => {
  expect(siteOf('data: {}').rollout).toBeUndefined();
  const { rollout } = siteOf(`rollout:
  canary: 5%
  max_failed: "2"
  on_failure: pause
  windows:
    - { days: [fri-mon, Wednesday], from: 22:00, to: 4:30, timezone: Europe/Berlin }
    - { from: "00:00", to: "24:00" }`);
  expect(rollout).toEqual({
    canary: { percent: 5 },
    batch: { percent: 25 },
    maxFailed: { count: 2 },
    soakMs: 0,
    stepTimeoutMs: 600_000,
    onFailure: 'pause',
    windows: [
      { days: [0, 1, 3, 5, 6], from: 1320, to: 270, timezone: 'Europe/Berlin' },
      { days: [0, 1, 2, 3, 4, 5, 6], from: 0, to: 0, timezone: 'UTC' },
    ],
  });
});

describe('custom providers', () => {
  const withProvider = (keys: string, ...resources: string[]) => ({
    'site.yaml': `${withResources(...resources)}providers:\n  pool: { program: pool.py, ${keys} }`,
    'files/pool.py': '#!/bin/sh',
  });
  const schema = `schema: { required: [size], properties: {
    size: { type: integer, multipleOf: 2 }, zone: { type: string, default: a } } }`;

  test('their resources are normalised by the schema', () => {
    const site = withProvider(`${schema}, lock: zone, timeout: 5s`, '{ type: pool, name: p, size: "04" }');
    expect(firstResource(site).checked).toEqual({ id: 'pool:p', name: 'p', spec: { size: 4, zone: 'a' } });
    expect(siteOf(site).providers.get('pool')).toMatchObject({
      program: { size: 9 },
      timeoutMs: 5000,
      lockField: 'zone',
    });
  });

  test.each([
    [schema, '{ type: pool, name: p, size: 2, zoen: b }', 'pool:p has no field "zoen". Did you mean "zone"?'],
    [schema, '{ type: pool, name: p }', 'pool:p needs "size".'],
    [schema, '{ type: pool, name: p, size: 3 }', `pool:p doesn't fit its schema: "size" must be multiple of 2.`],
    ['schema: { properties: { a: { type: text } } }', '{ type: pool, name: p }', 'has an invalid schema'],
    ['schema: { properties: { a: false } }', '{ type: pool, name: p, a: 1 }', "doesn't fit its schema"],
    ['schema: { properties: { when: {} } }', '{ type: pool, name: p }', 'Every resource has "when" already'],
    [`${schema}, lock: zon`, '{ type: pool, name: p, size: 2 }', 'Did you mean "zone"?'],
  ])('%#: a fault is refused', (keys, resource, message) => {
    expect(errorsOf(withProvider(keys, resource))).toEqual([expect.stringContaining(message)]);
  });
});

test('errors past the limit are not looked for', () => {
  const errors = errorsOf(withResources(...Array.from({ length: 500 }, (_, n) => `{ type: file, name: a${n} }`)));
  expect(errors).toHaveLength(limits.siteProblems + 1);
  expect(errors.at(-1)).toContain('Fix these to see the rest.');
});

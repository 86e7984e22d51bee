import { describe, expect, test } from 'vitest';
import { errorsOf, warningsOf } from '../check/site.fixture.ts';
import { nextFiring } from '../site/next-firing.ts';
import { filesOf, hostOf, loaded, requestFor } from './compiler.fixture.ts';
import { createCompiler } from './create-compiler.ts';

const step = '{ type: exec, name: a, command: "true" }';
const taskWith = (keys: string, ...steps: string[]) =>
  `tasks:\n  t:\n    ${keys}\n    steps:\n${(steps[0] ? steps : [step]).map((each) => `      - ${each}\n`).join('')}`;

async function compiled(site, params = {}, more = {}) {
  const [result] = await (await loaded(site)).compileTask([{ ...requestFor('a', more), task: 't', params }]);
  return result;
}
async function stepsOf(site, params = {}, more = {}) {
  const result = await compiled(site, params, more);
  if ('error' in result) throw new Error(result.error);
  return JSON.parse(result.rendered.body).resources;
}
async function summaryOf(site) {
  const result = await createCompiler({ saltKey: 'key' }).load('s', 'default', filesOf(site));
  return result.summary.tasks[0];
}

describe('reading a task', () => {
  test('a site may have nothing else', () => {
    expect([errorsOf(taskWith('')), warningsOf(taskWith(''))]).toEqual([[], []]);
  });

  test('it goes to all hosts at once, unless it drains them', async () => {
    expect(await summaryOf(taskWith(''))).toMatchObject({ batch: { percent: 100 }, maxFailed: { percent: 100 } });
    expect(await summaryOf(taskWith('drain: true'))).toMatchObject({ batch: { count: 1 }, maxFailed: { count: 0 } });
    expect(await summaryOf(taskWith('batch: 10%'))).toMatchObject({ batch: { percent: 10 }, maxFailed: { count: 0 } });
  });

  test('a task that reboots, also in a module, goes to one host at a time', async () => {
    const modules = 'modules: { m: { resources: [{ type: reboot, name: now }] } }';
    const site = taskWith('', '{ type: module, name: m, use: m }') + modules;
    expect(await summaryOf(site)).toMatchObject({ batch: { count: 1 }, maxFailed: { count: 0 } });
    expect(await compiled(site)).toMatchObject({ types: { reboot: 1 } });
  });

  test.each([
    ['timeout: 999d', 'at most'],
    ['batch: 0', 'A batch of no hosts'],
    ['timeout: 0s', 'time out at once'],
    ['drain_timeout: 1m', 'needs "drain: true"'],
    ['drian: true', 'Did you mean "drain"?'],
    ['params: { a: { pattern: "(?=a)" } }', 'no look-around'],
    ['params: { a: { pattern: "(a{999}b{999}c{999})" } }', 'too large'],
    ['params: { a: { type: map, pattern: a } }', 'must be string or list'],
    ['params: { a: { pattern: a, default: b } }', 'needs text that matches a for "default"'],
    ['schedule: { target: all, cron: "0 25 * * *" }', 'has "25" as the hour'],
    ['schedule: { target: all, cron: "* * * * * *" }', 'Give five fields'],
    ['schedule: { target: all, cron: "@reboot" }', 'Give a time'],
    ['schedule: { target: all, cron: "0 0 30 2 *" }', 'never comes'],
    ['schedule: { target: all, cron: "@daily", timezone: Berlin }', 'not a time zone'],
    ['schedule: { cron: "@daily" }', 'needs "target"'],
    ['schedule: { target: all, cron: "@daily", params: { a: 1 } }', 'has no parameter "a"'],
    ['schedule: { target: all, cron: "@daily" }\n    params: [a]', 'Add it under the schedule'],
  ])('%s is refused at its place', (keys, message) => {
    expect(errorsOf(taskWith(keys))).toEqual([expect.stringContaining(message)]);
    expect(errorsOf(taskWith(keys))[0]).toMatch(/^site\.yaml:3:/);
  });

  test.each([
    ['{ type: exec, name: b }', 'needs "command"'],
    ['{ type: file, name: /b, source: nope }', 'There is no file "nope"'],
    ['{ type: file, name: /b, content: "{{ params.nope }}" }', '"params.nope" is undefined'],
    ['{ type: file, name: /b, on_remove: revert }', 'never reverted'],
    ['{ type: file, name: /b, notify: exec:a }', 'no later step'],
    ['{ type: file, name: /b, after: exec:p }', 'no resource has that id'],
  ])('the step %s is refused', (second, message) => {
    const policy = 'policies: { p: { target: all, resources: [{ type: exec, name: p, command: "true" }] } }';
    expect(errorsOf(taskWith('', step, second) + policy)).toEqual([expect.stringContaining(message)]);
  });

  test("a policy can't reach a step", () => {
    const policy = 'policies: { p: { target: all, resources: [{ type: file, name: /p, notify: exec:a }] } }';
    expect(errorsOf(taskWith('') + policy)).toEqual([expect.stringContaining('no resource has that id')]);
  });
});

describe('parameters', () => {
  const site = taskWith(
    'params: { n: 1, force: true, names: { type: list, pattern: "[a-z]+", default: [] }, m: { default: {} }, text: "" }',
    '{ type: file, name: /a, content: "{{ params | to_json }}" }',
  );
  const valuesOf = async (given) => JSON.parse((await stepsOf(site, given))[0].spec.content);

  test('text is converted to their types, and never rendered', async () => {
    const text = '{{ secret("key") }}';
    expect(await valuesOf({ n: '5', force: 'no', names: 'a, b', m: '{"k":1}', text })).toEqual({
      n: 5,
      force: false,
      names: ['a', 'b'],
      m: { k: 1 },
      text,
    });
    expect(await valuesOf({ names: '["c"]' })).toMatchObject({ n: 1, force: true, names: ['c'] });
  });

  test.each([
    [{ n: '1; id' }, 'a whole number'],
    [{ names: ['a', 'b;c'] }, 'matches [a-z]+'],
    [{ names: ['a\n'] }, 'matches [a-z]+'],
    [{ names: [['a']] }, 'needs text'],
    [{ m: '{' }, 'needs a map'],
    [{ text: 'a\0' }, 'NUL'],
    [{ text: 'a'.repeat(70_000) }, 'the limit'],
    [{ m: `${'{"a":'.repeat(50)}1${'}'.repeat(50)}` }, 'nests'],
    [{ forse: true }, 'Did you mean "force"?'],
  ])('case %# is refused', async (given, message) => {
    expect(await compiled(site, given)).toEqual({ error: expect.stringContaining(message) });
  });

  test('a pattern that would backtrack for ever does not, and each alternative must match the whole', async () => {
    const strict = taskWith('params: { a: { pattern: "(a+)+|b" } }');
    for (const a of [`${'a'.repeat(5000)}!`, 'ab']) expect(await compiled(strict, { a })).toHaveProperty('error');
    expect(await compiled(strict, { a: 'b' })).toHaveProperty('rendered');
  });
});

describe('rendering a task', () => {
  test('steps keep their order, and one thing may come twice', async () => {
    const steps = await stepsOf(
      taskWith(
        '',
        '{ type: service, name: app, state: stopped }',
        '{ type: file, name: "/{{ item }}", for_each: [b, a, c], when: item != "c", after: service:app, notify: service:app }',
        '{ type: service, name: app, state: running }',
      ),
    );
    expect(steps.map(({ id, after, notify }) => [id, after, notify])).toEqual([
      ['service:app', undefined, undefined],
      ['file:/b', undefined, ['service:app (2)']],
      ['file:/a', undefined, ['service:app (2)']],
      ['service:app (2)', undefined, undefined],
    ]);
  });

  test('it has modules, templates, files, secrets and providers', async () => {
    const site = {
      'site.yaml': `${taskWith(
        'params: { who: string }\n    vars: { text: "hi {{ params.who }}" }',
        '{ type: module, name: m, use: note, params: { text: "{{ text }}" } }',
        '{ type: file, name: /b, source: b }',
        '{ type: own, name: c, key: "{{ secret(\'key\') }}" }',
      )}modules: { note: { params: [text], resources: [{ type: file, name: /a, template: a.j2 }] } }
providers: { own: { program: own.sh } }`,
      'templates/a.j2': '{{ params.text }} on {{ host.name }}',
      'files/b': 'b',
      'files/own.sh': '#!/bin/sh',
    };
    const { rendered, types } = await compiled(site, { who: 'you' }, { secrets: { key: 'hush' } });
    expect(types).toEqual({ file: 1, custom: 1 });
    expect(rendered).toMatchObject({ sensitive: true, blobs: [expect.any(String)] });
    expect(JSON.parse(rendered.body)).toMatchObject({
      name: 't',
      salt: expect.any(String),
      resources: [
        { spec: { content: 'hi you on a' } },
        { spec: { content: 'b' } },
        { spec: { key: 'hush' }, sensitive: true },
      ],
    });
  });

  test('each host and each set of parameters gets its own result, and an error fails one host', async () => {
    const site = taskWith('params: [a]', '{ type: file, name: /a, content: "{{ params.a }} {{ host.labels.zone }}" }');
    const compiler = await loaded(site, [hostOf('a', { labels: { zone: 'z' } }), hostOf('b')]);
    const asked = [
      ['a', '1'],
      ['b', '1'],
      ['a', '2'],
      ['gone', '1'],
    ];
    const results = await compiler.compileTask(
      asked.map(([host, a]) => ({ ...requestFor(host), task: 't', params: { a } })),
    );
    expect(results.map((each) => each.error ?? JSON.parse(each.rendered.body).resources[0].spec.content)).toEqual([
      '1 z',
      expect.stringMatching(/^site.yaml:5.*zone/),
      '2 z',
      'The facts of gone are not known.',
    ]);
  });

  test('an unset store key, and too many steps, are errors', async () => {
    const waiting = taskWith('', '{ type: file, name: /a, content: "{{ store.key }}" }');
    expect((await compiled(waiting)).error).toMatch(/"key" is not set.*before its first step/);
    const many = taskWith('', '{ type: file, name: "/{{ item }}", for_each: "{{ range(1001) | list }}" }');
    expect((await compiled(many)).error).toContain('limit of 1000 steps');
  });
});

test.each([
  ['30 2 * * *', '2026-03-28T12:00Z', ['03-29T01:00', '03-30T00:30']],
  ['30 2 * * *', '2026-10-24T12:00Z', ['10-25T00:30', '10-26T01:30']],
  ['30 2 * * *', '2026-10-25T01:15Z', ['10-26T01:30']],
  ['30 2,14 * * *', '2026-03-28T14:00Z', ['03-29T01:00', '03-29T12:30']],
  ['30 2,14 * * *', '2026-10-24T14:00Z', ['10-25T00:30', '10-25T13:30']],
  ['0,30 2 * * *', '2026-03-28T14:00Z', ['03-29T01:00', '03-30T00:00']],
  ['0,30 2 * * *', '2026-10-24T14:00Z', ['10-25T00:00', '10-25T00:30', '10-26T01:00']],
  ['@hourly', '2026-10-24T23:30Z', ['10-25T00:00', '10-25T01:00', '10-25T02:00']],
  ['0 * * * *', '2026-10-24T23:30Z', ['10-25T00:00', '10-25T01:00', '10-25T02:00']],
  ['0 3 * * tue', '2026-03-23T00:00Z', ['03-24T02:00', '03-31T01:00']],
  ['@midnight', '2026-01-01T00:00Z', ['01-01T23:00']],
])('"%s" in Berlin comes at the right times after %s', (cron, from, expected) => {
  let time = Date.parse(from);
  const times = expected.map(() => {
    time = nextFiring({ cron, timezone: 'Europe/Berlin' }, time);
    return new Date(time).toISOString().slice(5, 16);
  });
  expect(times).toEqual(expected);
});

test('a template among the values of a schedule gets a warning, and choices for the items of a list get their cure', () => {
  const scheduled = 'params: [v]\n    schedule: { target: all, cron: "@daily", params: { v: "{{ data.v }}" } }';
  expect(warningsOf(taskWith(scheduled))).toEqual([expect.stringContaining('stays text')]);
  expect(errorsOf(taskWith('params: { v: { type: list, choices: [a, b] } }'))).toEqual([
    expect.stringContaining('To limit each item, use a "pattern"'),
  ]);
});

test("a task's digest changes with what it uses, and with nothing else", async () => {
  const site = {
    'site.yaml': taskWith('', '{ type: module, name: m, use: m }', '{ type: file, name: /b, source: b }'),
    'more.yaml': 'modules: { m: { resources: [{ type: file, name: /a, template: a.j2 }] } }',
    'data.yaml': 'data: { app: { port: 1, other: 1 } }',
    'templates/a.j2': '{% include "inner.j2" %}',
    'templates/inner.j2': '{{ data.app.port }} {{ secret("key") }}',
    'files/b': 'b',
  };
  const before = await summaryOf(site);
  expect(before.secrets).toEqual(['key']);
  expect(JSON.parse(JSON.stringify(before))).toEqual(before);
  const changes = async (edit) => (await summaryOf({ ...site, ...edit })).digest !== before.digest;
  for (const edit of [
    { 'site.yaml': site['site.yaml'].replace('/b', '/c') },
    { 'more.yaml': site['more.yaml'].replace('/a', '/c') },
    { 'data.yaml': 'data: { app: { port: 2, other: 1 } }' },
    { 'hosts.yaml': 'hosts: { a1: { data: { app: { port: 2 } } } }' },
    { 'templates/inner.j2': '{{ data.app.port }}' },
    { 'files/b': 'c' },
  ])
    expect(await changes(edit), JSON.stringify(edit)).toBe(true);
  for (const edit of [
    { 'site.yaml': `# moved down\n${site['site.yaml']}` },
    { 'data.yaml': 'data: { app: { port: 1, other: 2 } }' },
    { 'files/c': 'c', 'templates/c.j2': 'c' },
  ])
    expect(await changes(edit), JSON.stringify(edit)).toBe(false);
});

test("a schedule's summary changes with the members of the groups that it targets", async () => {
  const scheduleWith = async (inner: string, other: string) => {
    const groups = `groups: { web: { groups: [inner] }, inner: { hosts: ${inner} }, other: { hosts: ${other} } }`;
    return (await summaryOf(taskWith('schedule: { target: web, cron: "@daily" }') + groups)).schedule;
  };
  expect(await scheduleWith('a1', 'b2')).toEqual(await scheduleWith('a1', 'b1'));
  expect(await scheduleWith('a2', 'b1')).not.toEqual(await scheduleWith('a1', 'b1'));
});

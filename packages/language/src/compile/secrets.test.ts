import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { bodyOf, compileHost, loaded, resourcesOf, withResources } from './compiler.fixture.ts';

const secrets = { pw: 'hunter2' };
const site = {
  'templates/outer.j2': '{% include "inner.j2" %}',
  'templates/inner.j2': '{{ secret("pw") | b64encode }}',
  'site.yaml': `modules:
  accounts:
    params: { users: list, word: string }
    resources:
      - { type: file, name: "/open/{{ item.name }}", for_each: "{{ params.users }}" }
      - { type: file, name: "/hidden/{{ item.name }}", for_each: "{{ params.users }}", content: "{{ item.password }}" }
      - { type: file, name: /hidden/param, content: "{{ params.word }}" }
${withResources(
  '{ type: file, name: /hidden/var, content: "x{{ word }}" }',
  '{ type: file, name: /hidden/include, template: outer.j2 }',
  '{ type: file, name: /hidden/when, when: word != "" }',
  '{ type: file, name: /hidden/item, for_each: "{{ [word] }}", content: "{{ item }}" }',
  '{ type: file, name: /open/branch, content: "{{ word if false else users[0].name }}" }',
  '{ type: module, name: m, use: accounts, params: { users: "{{ users }}", word: "{{ word }}" } }',
)}    vars:
      word: "{{ secret('pw') }}"
      users: [{ name: ann, password: "{{ word }}" }]
`,
};

test('exactly the readers of a secret are sensitive', async () => {
  const resources = Object.values(await resourcesOf(site, { secrets }));
  expect(resources).toHaveLength(8);
  for (const { name, sensitive = false } of resources)
    expect([name, sensitive]).toEqual([name, name.startsWith('/hidden')]);
});

test('a value that may not go out yet withholds exactly its readers', async () => {
  const resources = Object.values(await resourcesOf(site, { secrets: { pw: null } }));
  expect(resources.map(({ id }) => id)).toEqual(Object.keys(await resourcesOf(site, { secrets })));
  for (const resource of resources) {
    if (resource.name.startsWith('/open')) expect(resource).not.toHaveProperty('withheld');
    else expect([resource.withheld, resource.sensitive, resource.spec]).toEqual([true, true, {}]);
  }
});

test('a sensitive body is salted with the key', async () => {
  const [app] = await compileHost(await loaded(site), 'a', { secrets });
  const { salt } = bodyOf(app);
  const unsalted = app.rendered.body.replace(`,"salt":"${salt}"`, '');
  expect(salt).toBe(createHmac('sha256', 'key').update(unsalted).digest('hex'));
  expect(app).toMatchObject({ rendered: { sensitive: true }, reads: { secrets: ['pw'] } });
});

test('a sensitive store value marks its readers, even where an equal open one was compiled before', async () => {
  const compiler = await loaded(withResources('{ type: file, name: /a, content: "{{ store.k }}!" }'));
  for (const sensitive of [false, true, false]) {
    const compiled = await compileHost(compiler, 'a', { store: { k: { value: 'v', sensitive } } });
    expect(compiled).toMatchObject([{ rendered: { sensitive } }]);
  }
});

test('an unknown secret is an error that names it, also after another was read', async () => {
  const reader = withResources(
    "{ type: file, name: /a, content: \"{{ secret('pw') }}{{ secret('nope') | default(1) }}\" }",
  );
  await expect(resourcesOf(reader, { secrets })).rejects.toThrow(/site.yaml:5.*no secret "nope"/);
});

test.each([
  '{ type: file, name: "/{{ s }}" }',
  '{ type: file, name: "/{{ item }}", for_each: "{{ [s] }}" }',
  '{ type: file, name: "/{{ item.key }}", for_each: "{{ {s: 1} }}" }',
  '{ type: file, name: /a, tag: "{{ s }}" }',
  '{ type: file, name: /a, after: "{{ s }}" }',
  '{ type: file, name: /a, source: "{{ s }}" }',
  '{ type: file, name: /a, template: "{{ s }}" }',
  '{ type: file, name: /a, mode: "{{ s }}" }',
  '{ type: file, name: /a, when: s }',
  '{ type: file, name: /a, content: "{{ s | from_yaml | from_json }}" }',
  '{ type: file, name: /a, content: "{{ fleet({s: 1}) }}" }',
  '{ type: line, name: a, path: /a, line: a, match: "({{ s }}" }',
  '{ type: exec, name: a, command: a, remember: "{{ s }}" }',
  '{ type: dns_record, name: a.test, record: A, values: "{{ s }}", server: "127.0.0.1" }',
  '{ type: module, name: "{{ s }}", use: m, params: { n: 1 } }',
  '{ type: module, name: m, use: m, params: { n: "{{ s }}" } }',
])('%s fails without showing the secret', async (resource) => {
  const modules = 'modules: { m: { params: { n: integer }, resources: [{ type: file, name: /m }] } }\n';
  const compiler = await loaded(`${modules}${withResources(resource)}    vars: { s: "{{ secret('pw') }}" }\n`);
  const compiled = await compileHost(compiler, 'a', { secrets });
  expect(compiled).toMatchObject([{ outcome: 'error' }]);
  expect(JSON.stringify(compiled)).not.toContain('hunter2');
});

test('a store key that is named by a secret is not shown', async () => {
  const reader = withResources('{ type: file, name: /a, content: "{{ store[secret(\'pw\')] }}" }');
  expect((await resourcesOf(reader, { secrets }))['file:/a']?.pending).not.toContain('hunter2');
});

test("an output can't read a secret, even where validation can't see it try", async () => {
  const compiler = await loaded({
    'site.yaml': `outputs: { o: "{% include 'a' ~ '.j2' %}" }`,
    'templates/a.j2': '{{ secret("pw") }}',
  });
  expect(await compiler.outputs('s')).toMatchObject([{ error: "templates/a.j2:1:1  An output can't read a secret." }]);
});

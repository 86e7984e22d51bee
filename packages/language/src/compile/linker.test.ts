import { describe, expect, test } from 'vitest';
import { bodyOf, compileHost, hostOf, loaded, requestFor, resourcesOf, withResources } from './compiler.fixture.ts';

describe('references', () => {
  test('stay ids or tags, spelt as their resources are', async () => {
    const resources = await resourcesOf(
      withResources(
        '{ type: file, name: "/f/{{ item }}", for_each: [1, 2], tag: files }',
        '{ type: exec, name: x, command: x, after: [files, "file:/f//{{ 1 }}"] }',
      ),
    );
    expect(resources['exec:x']?.after).toEqual(['files', 'file:/f/1']);
  });

  test('to what when or an empty for_each left out are dropped', async () => {
    const modules = 'modules: { m: { resources: [{ type: exec, name: member, command: x }] } }\n';
    const resources = await resourcesOf(
      modules +
        withResources(
          '{ type: exec, name: off, command: x, when: false }',
          '{ type: file, name: "/f/{{ item }}", for_each: "{{ [] }}", tag: files }',
          '{ type: module, name: i, use: m, when: false }',
          '{ type: exec, name: x, command: x, after: [files, "file:/f/1", "module:i", "exec:member"], notify: "exec:off" }',
        ),
    );
    expect(Object.values(resources)).toEqual([{ id: 'exec:x', type: 'exec', name: 'x', spec: { command: 'x' } }]);
  });

  test('to nothing known are an error', async () => {
    const site = withResources(
      '{ type: file, name: "/{{ item }}", for_each: [deploy] }',
      '{ type: exec, name: x, command: x, after: "file:/deplyo" }',
    );
    await expect(resourcesOf(site)).rejects.toThrow(/site.yaml:6.*"file:\/deplyo".*Did you mean "file:\/deploy"/);
  });

  test('a cycle that only rendering shows is printed', async () => {
    const site = withResources(
      '{ type: exec, name: "{{ item[0] }}", command: x, for_each: [[a, b], [b, c], [c, a]], after: "exec:{{ item[1] }}" }',
    );
    await expect(resourcesOf(site)).rejects.toThrow('exec:a -> exec:b -> exec:c -> exec:a');
  });
});

describe('between policies', () => {
  const site = `policies:
  conf:
    target: all
    resources: [{ type: file, name: /conf, notify: "exec:reload", after: "{{ facts.after | default([]) }}" }]
  server:
    target: all
    when: facts.serves
    resources: [{ type: exec, name: reload, command: x, on_notify: true }]
`;
  const hosts = [
    hostOf('on', { facts: { serves: true } }),
    hostOf('off', { facts: { serves: false } }),
    hostOf('broken'),
    hostOf('cyclic', { facts: { serves: true, after: 'exec:reload' } }),
  ];

  test.each([
    ['on', ['server'], ['exec:reload']],
    ['off', [], undefined],
    ['broken', ['server'], ['exec:reload']],
  ])('on the host "%s"', async (host, linked, notify) => {
    const [conf] = await compileHost(await loaded(site, hosts), host, { only: ['conf'] });
    expect(conf).toMatchObject({ outline: { linked } });
    expect(bodyOf(conf).resources[0]?.notify).toEqual(notify);
  });

  test('hosts that share a policy still get links of their own', async () => {
    const compiler = await loaded(site, hosts);
    const results = await compiler.compile(['on', 'off', 'off', 'on'].map((name) => requestFor(name)));
    expect(results.map(([conf]) => bodyOf(conf).resources[0]?.notify?.length ?? 0)).toEqual([1, 0, 0, 1]);
    expect(results[3]?.[0]).toBe(results[0]?.[0]);
  });

  test('a cycle is an error of the policy that makes it', async () => {
    expect(await compileHost(await loaded(site, hosts), 'cyclic')).toMatchObject([
      { outcome: 'error', message: expect.stringContaining('file:/conf -> exec:reload -> file:/conf') },
      { outcome: 'rendered' },
    ]);
  });
});

describe('the store', () => {
  const site = withResources(
    '{ type: exec, name: make, command: uuidgen, remember: token }',
    '{ type: file, name: /token, vars: { t: "{{ store.token | trim }}" }, content: "{{ t }}\\n", after: "exec:make" }',
    "{ type: file, name: /guarded, content: \"{{ store.token | default('none') }} {{ store.get('token', 0) }} {{ 'token' in store }}\" }",
    '{ type: file, name: "/by/{{ store.token }}" }',
    '{ type: file, name: "/each/{{ item }}", for_each: "{{ store.token.split() }}" }',
    '{ type: file, name: /maybe, when: store.token == "abc" }',
  );

  test('a pending line keeps its path, as it is written if that waits too', async () => {
    const lines = withResources(
      '{ type: line, name: a, path: /a, line: "{{ store.token }}" }',
      '{ type: line, name: b, path: "/{{ store.token }}", line: b }',
    );
    const [app] = await compileHost(await loaded(lines));
    expect(bodyOf(app).resources.map(({ spec }) => spec)).toEqual([{ path: '/a' }, { path: '/{{ store.token }}' }]);
  });

  test('an unset key makes only its readers pending', async () => {
    const [app] = await compileHost(await loaded(site));
    const pending = { spec: {}, pending: 'It waits for a store key. "token" is not set.' };
    expect(app).toMatchObject({ reads: { store: ['token'] } });
    expect(bodyOf(app).resources.map(({ id, spec, pending }) => ({ id, spec, pending }))).toEqual([
      { id: 'exec:make', spec: { command: 'uuidgen', remember: 'token' } },
      { id: 'file:/token', ...pending },
      { id: 'file:/guarded', spec: { content: 'none 0 false' } },
      { id: 'file:/by/{{ store.token }}', ...pending },
      { id: 'file:/each/{{ item }}', ...pending },
      { id: 'file:/maybe', ...pending },
    ]);
  });

  test('once it is set, they are rendered', async () => {
    const resources = await resourcesOf(site, { store: { token: { value: 'abc' } } });
    expect(Object.keys(resources).slice(3)).toEqual(['file:/by/abc', 'file:/each/abc', 'file:/maybe']);
    expect(resources['file:/token']?.spec).toEqual({ content: 'abc\n' });
    expect(JSON.stringify(resources)).not.toContain('pending');
  });

  test('a policy whose when waits for a key keeps its resources, and leaves them alone', async () => {
    const waiting = `${withResources('{ type: file, name: /a, content: "{{ facts.only_there }}" }')}    when: store.role == "db"\n`;
    expect(await resourcesOf(waiting)).toMatchObject({ 'file:/a': { pending: expect.stringContaining('"role"') } });
  });

  test('a command that is made from the key it sets is not run', async () => {
    const loops = `${withResources(
      '{ type: exec, name: self, vars: { n: "{{ store.n | default(0) }}" }, command: "expr {{ n }} + 1", remember: n }',
      '{ type: exec, name: ping, command: "echo {{ store.pong | default(0) }}", remember: ping }',
      '{ type: exec, name: downstream, command: "echo {{ store.n | default(0) }}", remember: other }',
      '{ type: exec, name: once, command: x, when: store.once is not defined, remember: once }',
    )}  second:\n    target: all\n    resources: [{ type: exec, name: pong, command: "echo {{ store.ping | default(0) }}", remember: pong }]\n`;
    const resources = (await compileHost(await loaded(loops))).flatMap((policy) => bodyOf(policy).resources);
    expect(resources.filter(({ pending }) => pending?.startsWith('A loop')).map(({ name }) => name)).toEqual([
      'self',
      'ping',
      'pong',
    ]);
  });
});

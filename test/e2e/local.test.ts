import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';
import { everywhere, file } from './command-line.fixture.ts';

function machine(policies) {
  const cwd = temporaryFolder();
  const declare = (next) => writeFiles(cwd, { 'site/site.json': JSON.stringify({ policies: next }, null, 1) });
  declare(policies);
  const words = ['local', 'site', '--root', 'root'];
  let runs = 0;
  return {
    cwd,
    declare,
    read: (name) => readFileSync(`${cwd}/root${name}`, 'utf8'),
    has: (name) => existsSync(`${cwd}/root${name}`),
    run: (...flags) => trueupIn({ cwd }).run(...words, ...flags),
    async result(...flags) {
      const { code, stdout } = await trueupIn({ cwd }).run(...words, ...flags, '--json');
      return { code, ...JSON.parse(stdout) };
    },
    /** All the code that a run loaded. In the bundle, a file that loads late is a function with its path for a name. */
    async codeLoaded(...flags) {
      const NODE_V8_COVERAGE = `${cwd}/coverage-${runs++}`;
      await trueupIn({ cwd, env: { NODE_V8_COVERAGE } }).text(...words, ...flags);
      return readdirSync(NODE_V8_COVERAGE)
        .flatMap((name) => JSON.parse(readFileSync(`${NODE_V8_COVERAGE}/${name}`, 'utf8')).result)
        .filter(({ url }) => url.startsWith('file:'))
        .flatMap(({ functions }) => functions.filter(({ ranges }) => ranges[0].count > 0))
        .map(({ functionName }) => functionName)
        .join('\n');
    },
  };
}

const compiling = /node_modules\/(yaml|ajv|typebox)\//;

test('a check shows diffs and writes nothing; a run makes them; the next has nothing to do', async () => {
  const host = machine({ base: everywhere(file('/etc/motd', 'hello {{ host.name }}\n')) });
  const planned = await host.result('--name', 'web-1', '--check', '--detailed-exitcode');
  const change = { namespace: 'default', policy: 'base', resource: 'file:/etc/motd', action: 'create' };
  expect(planned).toEqual({
    code: 2,
    changes: [{ ...change, diff: expect.stringContaining('+hello web-1') }],
    failures: [],
    drift: [],
  });
  expect(host.has('')).toBe(false);

  expect(await host.result('--name', 'web-1')).toMatchObject({ code: 0, changes: [change], failures: [] });
  expect(await host.run('--name', 'web-1', '--detailed-exitcode')).toEqual({
    code: 0,
    stdout: 'No changes.\n',
    stderr: '',
  });

  writeFileSync(`${host.cwd}/root/etc/motd`, 'by \x1b[2Jhand\n');
  const snapshot = () =>
    readdirSync(host.cwd, { recursive: true }).map((name) => [name, statSync(`${host.cwd}/${name}`).mtimeMs]);
  const before = snapshot();
  const checked = await host.run('--name', 'web-2', '--check');
  expect(checked.stdout).toMatch(/~ update file:\/etc\/motd.*-by \S+hand\n +\+hello web-2\n\n1 change to make\./s);
  expect(checked.stdout).not.toContain('\x1b');
  expect(snapshot()).toEqual(before);
});

test('an unchanged site is not compiled again, and one that reads no facts gathers none', async () => {
  const host = machine({ base: everywhere(file('/a', '{{ host.labels | length }}')) });
  const first = await host.codeLoaded();
  expect(first).toMatch(compiling);
  expect(first).not.toMatch(/agent\/src\/facts|fastify/);
  expect(await host.codeLoaded()).not.toMatch(compiling);

  await host.run('--label', 'role=web');
  expect(host.read('/a')).toBe('1');
  const cache = `${host.cwd}/root/var/lib/trueup-local/compiled`;
  writeFileSync(cache, readFileSync(cache, 'utf8').replace('"content":"1"', '"content":"7"'));
  expect(await host.result('--label', 'role=web')).toEqual({ code: 0, changes: [], failures: [], drift: [] });
});

test('a fact or a secret that was read is compiled again when it changes, and only then', async () => {
  const host = machine({
    base: everywhere(file('/rack', '{{ facts.custom.rack | default("none") }}'), file('/key', '{{ secret("key") }}')),
  });
  const runWith = async (rack, key) => {
    writeFiles(host.cwd, { 'root/etc/trueup/facts.d/place.json': JSON.stringify({ rack }), key });
    const { stdout, stderr } = await host.run('--secret', 'key=key');
    expect(stdout + stderr).not.toContain('hunter');
    return [host.read('/rack'), host.read('/key')];
  };
  expect(await runWith('a', 'hunter2')).toEqual(['a', 'hunter2']);
  expect(await runWith('b', 'hunter2')).toEqual(['b', 'hunter2']);
  expect(await runWith('b', 'hunter3')).toEqual(['b', 'hunter3']);
  expect(await host.codeLoaded('--secret', 'key=key')).not.toMatch(compiling);
  expect((await host.run()).stdout).toContain('Set it with --secret NAME=FILE');
});

test('a policy that passed a limit is compiled again when what it read changes', async () => {
  const loop = '{% for i in range(secret("size") | int) %}';
  const host = machine({
    large: everywhere(file('/large', `${loop}${loop}{% endfor %}{% endfor %}done`)),
    // A second round compiles the site again.
    rounds: everywhere({ type: 'exec', name: 'e', command: 'echo 1', remember: 'k' }, file('/k', '{{ store.k }}')),
  });
  writeFiles(host.cwd, { size: '90000' });
  expect(await host.result('--secret', 'size=size')).toMatchObject({ code: 1, failures: [{ policy: 'large' }] });
  writeFiles(host.cwd, { size: '2' });
  expect(await host.result('--secret', 'size=size')).toMatchObject({ code: 0 });
  expect(host.read('/large')).toBe('done');
});

test('what a command remembers reaches later resources in the same run, and is kept', async () => {
  const host = machine({
    app: everywhere(
      { type: 'exec', name: 'token', command: 'echo $$ | tee made', remember: 'token' },
      { type: 'exec', name: 'derive', command: 'echo derived-{{ store.token }}', remember: 'derived' },
      file('/token', '{{ store.derived }}\n'),
    ),
  });
  expect(await host.result('--check')).toMatchObject({ code: 0, failures: [] });
  expect(await host.result()).toMatchObject({ code: 0, failures: [] });
  expect(host.read('/token')).toBe(`derived-${host.read('/made')}`);
  expect(await host.result()).toEqual({ code: 0, changes: [], failures: [], drift: [] });
});

test('a command whose guard stays open runs once, however many rounds a run takes', async () => {
  const stamp = { type: 'exec', name: 'stamp', command: 'echo $$ | tee -a runs', only_if: 'true', remember: 'stamp' };
  const host = machine({ app: everywhere(stamp, file('/stamp', '{{ store.stamp }}\n')) });
  expect(await host.result()).toMatchObject({ code: 0, failures: [] });
  expect(host.read('/runs')).toBe(host.read('/stamp'));

  const reader = file('/stamp', '{{ store.stamp }}', { notify: 'exec:stamp' });
  host.declare({ app: everywhere(stamp), reader: everywhere(reader) });
  expect(await host.result()).toMatchObject({
    code: 1,
    failures: [{ message: expect.stringContaining('never settles') }],
  });
});

test('a store value that nothing sets, or that feeds its own command, is a failure', async () => {
  const host = machine({ app: everywhere(file('/a', '{{ store.never }}')) });
  expect(await host.result()).toMatchObject({ code: 1, failures: [{ message: expect.stringContaining('never') }] });
  host.declare({
    app: everywhere({ type: 'exec', name: 'x', command: 'echo x{{ store.v | default("") }}', remember: 'v' }),
  });
  expect(await host.result()).toMatchObject({ code: 1, failures: [{ message: expect.stringContaining('A loop') }] });
});

test('waits_for orders policies, and a failure stops those that wait', async () => {
  const step = (name, command) => everywhere({ type: 'exec', name, command });
  const policies = (first) => ({
    a: { ...step('third', 'echo a >> order'), waits_for: { policy: 'b' } },
    b: { ...step('second', 'echo b >> order'), waits_for: { policy: 'c' } },
    c: step('first', first),
  });
  const host = machine(policies('false'));
  const { failures } = await host.result();
  expect(failures.map(({ resource }) => resource)).toEqual(['exec:first', 'policy:a', 'policy:b']);
  expect(host.has('/order')).toBe(false);

  host.declare(policies('sleep 0.2; echo c >> order'));
  expect(await host.result()).toMatchObject({ code: 0, failures: [] });
  expect(host.read('/order')).toBe('c\nb\na\n');
  expect(await host.result()).toEqual({ code: 0, changes: [], failures: [], drift: [] });
});

test("a policy that can't run fails by itself, and what it made before is not reverted", async () => {
  const kept = (content) => ({ ...everywhere(file('/kept', content)), on_remove: 'revert' });
  const host = machine({ typo: kept('good') });
  await host.run();
  host.declare({
    first: everywhere(file('/both', 'first')),
    second: everywhere(file('/both', 'second')),
    huge: { ...everywhere(file('/huge', '')), requires: ['facts.memory.total < 1'] },
    remote: { ...everywhere(file('/remote', '')), waits_for: { policy: 'first', hosts: 'db-*' } },
    typo: kept('{{ facts.nothing }}'),
  });
  const { code, failures } = await host.result('--name', 'web-1');
  expect(code).toBe(1);
  expect(Object.fromEntries(failures.map(({ policy, message }) => [policy, message]))).toEqual({
    second: expect.stringContaining('conflicts with file:/both of policy "first"'),
    huge: expect.stringContaining('facts.memory.total < 1'),
    remote: expect.stringContaining('db-*'),
    typo: expect.stringMatching(/site\/site\.json:\d+.*facts\.nothing/),
  });
  expect([host.read('/both'), host.read('/kept'), host.has('/huge'), host.has('/remote')]).toEqual([
    'first',
    'good',
    false,
    false,
  ]);

  host.declare({ first: everywhere(file('/both', 'first')) });
  await host.run();
  expect(host.has('/kept')).toBe(false);
});

test('a policy that fails stops a linked one only if that has changed', async () => {
  const site = (base, app) => ({
    base: everywhere(file('/base', base)),
    first: everywhere(file('/first', '')),
    app: { ...everywhere(file('/app', app, { after: 'file:/base' })), confirm_within: '1m', waits_for: 'first' },
  });
  const host = machine(site('1', '1'));
  expect(await host.result()).toMatchObject({ code: 0 });
  const typo = '{{ host.labels.none }}';
  host.declare(site(typo, '1'));
  writeFileSync(`${host.cwd}/root/app`, 'drift');
  expect(await host.result()).toMatchObject({ code: 1, changes: [{ policy: 'app' }], failures: [{ policy: 'base' }] });
  host.declare(site(typo, '2'));
  expect(await host.result()).toMatchObject({
    code: 1,
    changes: [],
    failures: [{ policy: 'base' }, { policy: 'app' }],
  });
});

test('a large file is copied by digest, and a state folder that cannot be made gets one sentence', async () => {
  const host = machine({ base: everywhere({ type: 'file', name: '/big', source: 'big' }) });
  const bytes = Buffer.alloc(300_000, 0xfe);
  writeFiles(host.cwd, { 'site/files/big': bytes, taken: '' });
  expect(await host.run('--state-dir', 'taken/state')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^error: The state folder .*--state-dir\.\n$/),
  });
  await host.run();
  expect(readFileSync(`${host.cwd}/root/big`).equals(bytes)).toBe(true);
});

test('a command that SIGTERM interrupted runs again only with --retry', async () => {
  const command = 'echo run >> runs; until [ -e go ] || [ ! -e runs ]; do sleep 0.1; done';
  const host = machine({ base: everywhere({ type: 'exec', name: 'migrate', command }) });
  const first = trueupIn({ cwd: host.cwd }).start('local', 'site', '--root', 'root');
  await expect.poll(() => host.has('/runs')).toBe(true);
  first.child.kill('SIGTERM');
  await first.ended;
  expect(first.child.signalCode).toBe('SIGTERM');

  writeFiles(host.cwd, { 'root/go': '' });
  expect(await host.result()).toMatchObject({ code: 1, failures: [{ message: expect.stringContaining('--retry') }] });
  expect(await host.result('--retry')).toMatchObject({ code: 0, failures: [] });
  expect(host.read('/runs')).toBe('run\nrun\n');
});

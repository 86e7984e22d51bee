// Real commands that hang until the test lets them go, and rollbacks that come meanwhile.
import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import type { JsonObject } from '@trueup/shared/json';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { describe, expect, onTestFinished, test } from 'vitest';
import { shellProvider } from '../providers/custom/custom.fixture.ts';
import { counted, file, policy, resource, startHost } from './engine.fixture.ts';

const hang = 'echo >> started; while [ -e hang ]; do sleep 0.05; done; echo >> ended';
const good = file('/conf', 'good');
const bad = file('/conf', 'bad');
const migrate = (spec: JsonObject = {}, extras = {}) => resource('exec', 'migrate', { command: hang, ...spec }, extras);
const app = (...resources: Resource[]) => [policy('app', resources)];

type Revision = RenderedPolicy[] | ((host: Awaited<ReturnType<typeof startHost>>) => Promise<RenderedPolicy[]>);

/** A host that has converged on `before`, and on which a command of `after` hangs. */
async function hanging(before: RenderedPolicy[], after: Revision) {
  const host = await startHost();
  const release = () => rmSync(host.real('/hang'), { force: true });
  onTestFinished(release);
  await host.apply(before);
  host.forgetOperations();
  host.write('/hang', '');
  const take = (...move: Parameters<typeof host.issue>) => host.engine.take(...host.issue(...move));
  await take(Array.isArray(after) ? after : await after(host));
  await host.reads('/started', '\n');
  return Object.assign(host, {
    release,
    take,
    running: () =>
      host.engine.runningCommands().map(({ resource, abandoned }) => resource + (abandoned ? ' abandoned' : '')),
    runs: (id = 'exec:migrate') =>
      host.engine.unacknowledged(1000).filter(({ resource, action }) => resource === id && action === 'run'),
    /** Resolves when all that can be done beside the hanging command has been done. */
    rest: () => host.engine.checkNow(),
  });
}

const isAlive = (pid: string | undefined) => readdirSync('/proc').includes(String(pid).trim());

describe('a command that left', () => {
  test('is named and runs on, while the host converges, and is then reported once', async () => {
    const host = await hanging(app(good), app(bad, migrate()));
    await host.apply(app(good), 'rollback');
    expect([host.read('/conf'), host.statuses(), host.read('/ended')]).toEqual([
      'good',
      { app: 'converged' },
      undefined,
    ]);
    expect(host.engine.runningCommands()).toMatchObject([{ policy: 'app', command: hang, abandoned: true }]);

    host.write('/conf', 'edited');
    await host.reads('/conf', 'good');
    expect((await host.preview(app(bad))).changes).toMatchObject([{ resource: 'file:/conf' }]);
    host.release();
    await expect.poll(host.runs).toMatchObject([{ outcome: 'succeeded', once: expect.any(String) }]);
    expect([host.running(), readdirSync(path.join(host.stateDir, 'running'))]).toEqual([[], []]);
  });

  test('is killed at its own timeout, which fails nothing', async () => {
    const host = await hanging(app(good), app(bad, migrate({ timeout: '1500ms' })));
    await host.take(app(good), 'rollback');
    await expect.poll(host.runs).toMatchObject([{ outcome: 'failed', message: expect.stringContaining('timeout') }]);
    await host.rest();
    expect([host.statuses(), host.read('/started')]).toEqual([{ app: 'converged' }, '\n']);
  });

  test('is stopped with its children if it is idempotent, and runs again if it returns', async () => {
    const command = `(while [ -e hang ]; do sleep 0.05; done) & echo $! > child; trap 'exit 0' TERM; ${hang}`;
    const revision = app(bad, migrate({ command, idempotent: true }));
    const host = await hanging(app(good), revision);
    await host.take(app(good), 'rollback');
    await expect.poll(host.runs).toMatchObject([{ outcome: 'failed', message: expect.stringContaining('stopped') }]);
    await expect.poll(() => isAlive(host.read('/child'))).toBe(false);
    host.release();
    await host.apply(revision);
    expect([host.read('/started'), host.read('/ended')]).toEqual(['\n\n', '\n']);
  });

  test('does not keep the earlier command of its id from running, and each has its own operation', async () => {
    const deploy = (version: string, more = '') =>
      migrate({ command: `echo ${version} > version; ${more}`, unless: `grep -qs ${version} version` });
    const host = await hanging(app(deploy('one')), app(deploy('two', hang)));
    await host.apply(app(deploy('one')), 'rollback');
    expect([host.read('/version'), host.statuses()]).toEqual(['one\n', { app: 'converged' }]);
    host.release();
    await expect.poll(() => new Set(host.runs().map(({ id }) => id)).size).toBe(2);
  });

  test.each<[string, JsonObject, JsonObject]>([
    ['run-once', {}, {}],
    ['run-once, with a longer timeout', {}, { timeout: '1h' }],
    ['guarded', { creates: '/ended' }, { creates: '/ended' }],
    ['with a new guard', {}, { creates: '/ended' }],
  ])('is not started beside itself when it is applied again: %s', async (_name, first, second) => {
    const host = await hanging(app(good), app(bad, migrate(first)));
    await host.apply(app(good), 'rollback');
    await host.take(app(bad, migrate(second), file('/later', '')));
    await host.rest();
    await expect.poll(host.running).toEqual(['exec:migrate']);
    expect([host.read('/conf'), host.read('/later'), host.statuses()]).toEqual([
      'bad',
      undefined,
      { app: 'converging' },
    ]);
    host.release();
    await expect.poll(host.statuses).toEqual({ app: 'converged' });
    expect([host.read('/started'), host.runs().length]).toEqual(['\n', 1]);
  });

  test('keeps its output out of the store until it returns, and notifies only what the host still has', async () => {
    const reload = counted('reload', { on_notify: true });
    const notify = ['exec:reload', 'exec:new'];
    const command = migrate({ command: `${hang}; echo two`, remember: 'schema' }, { notify });
    const revision = app(command, reload, counted('new', { on_notify: true }));
    const host = await hanging(app(reload), revision);
    await host.apply(app(reload), 'rollback');
    host.release();
    await expect.poll(() => host.runsOf('reload')).toBe(1);
    expect([host.runs().map(({ remember }) => remember), host.runsOf('new')]).toEqual([[undefined], 0]);

    await host.restart();
    expect((await host.preview(revision)).changes).toContainEqual(
      expect.objectContaining({ resource: 'exec:migrate', action: 'unknown' }),
    );
    await host.apply(revision);
    const remembered = () => host.engine.unacknowledged(1000).flatMap(({ remember }) => remember ?? []);
    await expect.poll(remembered).toMatchObject([{ key: 'schema', value: 'two' }]);
    expect(host.read('/started')).toBe('\n');
  });

  test('shows only its id if it is sensitive', async () => {
    const host = await hanging(app(good), app(migrate({}, { sensitive: true })));
    await expect.poll(host.running).toEqual(['exec:migrate']);
    expect(host.engine.runningCommands()[0]?.command).toBeUndefined();
  });

  test('is abandoned when confirm_within runs out', async () => {
    const host = await hanging(app(good), [policy('app', [bad, migrate()], { confirmWithinMs: 500 })]);
    await host.reads('/conf', 'good');
    await expect.poll(host.running).toEqual(['exec:migrate abandoned']);
    await expect.poll(() => host.engine.agentReport().appliedVersion).toBe(2);
    expect(host.statuses()).toEqual({ app: 'reverted' });
  });

  test('is waited for by an ordinary apply, and abandoned by a rollback after that', async () => {
    const host = await hanging(app(good), app(bad, migrate({ idempotent: true })));
    await host.take(app(file('/conf', 'next')));
    await expect.poll(host.running).toEqual(['exec:migrate']);
    expect(host.read('/conf')).toBe('bad');
    await host.apply(app(good), 'rollback');
    expect(host.read('/conf')).toBe('good');
  });
});

describe('a command that left, and that the revert notifies', () => {
  const revision = (spec: JsonObject) => app(bad, file('/new', '', { notify: ['exec:migrate'] }), migrate(spec));

  test.each<[string, JsonObject, number]>([
    ['a handler', { on_notify: true }, 2],
    ['an idempotent handler', { on_notify: true, idempotent: true }, 1],
  ])('has its last run, which is neither waited for nor stopped: %s', async (_name, spec, left) => {
    const host = await hanging(app(good), revision(spec));
    await host.apply(app(good), 'rollback');
    expect([host.read('/conf'), host.read('/new'), host.statuses()]).toEqual(['good', undefined, { app: 'converged' }]);
    expect(host.running()).toEqual(['exec:migrate abandoned']);
    host.release();
    await expect.poll(() => host.runs().length).toBe(2);
    await host.rest();
    expect([host.read('/started'), host.read('/ended')?.length]).toEqual(['\n\n', left]);
  });

  test.each<[string, JsonObject]>([
    ['run-once', {}],
    ['guarded', { unless: 'test -e ended' }],
  ])('is not started beside itself, nor waited for: %s', async (_name, spec) => {
    const host = await hanging(app(good), revision(spec));
    await host.apply(app(good), 'rollback');
    expect([host.read('/conf'), host.statuses()]).toEqual(['good', { app: 'converged' }]);
    host.release();
    await expect.poll(host.running).toEqual([]);
    await host.rest();
    expect(host.read('/started')).toBe('\n');
  });
});

describe('a command that stays', () => {
  test('is not started beside itself when the revert notifies it, if it is no mere handler', async () => {
    const command = migrate({ only_if: 'test -e hang' });
    const site = (content: string) => app(file('/conf', content, { notify: ['exec:migrate'] }), command);
    const host = await hanging(site('good'), site('bad'));
    await host.take(site('good'), 'rollback');
    await host.reads('/conf', 'good');
    await host.rest();
    expect([host.read('/started'), host.statuses()]).toEqual(['\n', { app: 'converging' }]);
    host.release();
    await expect.poll(host.statuses).toEqual({ app: 'converged' });
  });

  test('is neither stopped nor repeated, and the revert goes on beside it', async () => {
    const command = migrate({ only_if: 'test -e hang', idempotent: true });
    const host = await hanging(app(good, command), app(bad, command));
    await host.take(app(good, command), 'rollback');
    await host.reads('/conf', 'good');
    await expect.poll(host.running).toEqual(['exec:migrate']);
    expect(host.statuses()).toEqual({ app: 'converging' });
    host.release();
    await expect.poll(host.statuses).toEqual({ app: 'converged' });
    expect([host.read('/started'), host.read('/ended')]).toEqual(['\n', '\n']);
  });

  test('is left alone when only another policy is taken back', async () => {
    const db = policy('db', [migrate({ idempotent: true })]);
    const host = await hanging(app(good), [...app(bad), db]);
    await host.take([...app(good), db], { rollbacks: [{ namespace: 'default', version: 3, revision: 1 }] });
    await expect.poll(host.statuses).toEqual({ app: 'converged', db: 'converging' });
    await expect.poll(host.running).toEqual(['exec:migrate']);
    host.release();
    await expect.poll(host.runs).toMatchObject([{ outcome: 'succeeded' }]);
  });

  const command = `read=$(cat conf); if [ $read = bad ]; then ${hang}; fi; echo $read >> loaded`;
  const restart = resource('exec', 'restart', { command, on_notify: true });
  const conf = (content: string) => file('/conf', content, { notify: ['exec:restart'] });

  test.each<[string, (content: string) => RenderedPolicy[]]>([
    ['in the same policy', (content) => app(conf(content), restart)],
    ['in another policy', (content) => [...app(conf(content)), policy('service', [restart])]],
  ])('runs beside itself when the revert notifies it %s, and has the last word', async (_name, site) => {
    const host = await hanging(site('good'), site('bad'));
    await host.apply(site('good'), 'rollback');
    expect([host.read('/loaded'), host.running()]).toEqual(['good\ngood\n', ['exec:restart abandoned']]);
    host.release();
    await host.reads('/loaded', 'good\ngood\nbad\ngood\n');
    await expect.poll(() => host.runs('exec:restart').length).toBe(3);
  });
});

test.each<[string, Resource[]]>([
  ['exec:migrate', [bad, resource('exec', 'migrate', { command: 'true', unless: `echo $$ > pid; ${hang}` })]],
  ['check:up', [bad, resource('check', 'up', { command: `echo $$ > pid; ${hang}`, timeout: '1h', retries: 9 })]],
  ['file:/other', [bad, resource('file', '/other', { content: '', validate: `echo $$ > pid; ${hang} # %s` })]],
])('what changes nothing is named, and stopped by a rollback: %s', async (id, resources) => {
  const host = await hanging(app(good), app(...resources));
  await expect.poll(host.running).toEqual([id]);
  await host.apply(app(good), 'rollback');
  expect([host.read('/conf'), host.read('/other'), host.statuses()]).toEqual(['good', undefined, { app: 'converged' }]);
  await expect.poll(() => [isAlive(host.read('/pid')), host.running()]).toEqual([false, []]);
});

test('a hold that comes while a validator runs keeps the hand edits, also of the files behind it', async () => {
  const slow = resource('file', '/conf', { content: 'new', validate: `${hang} # %s` });
  const host = await hanging(app(good), app(slow, file('/next', 'new')));
  await host.engine.setHolds([{ by: 'kim', reason: '', until: Date.now() + 3_600_000 }]);
  for (const name of ['/conf', '/next']) host.write(name, 'by hand');
  host.release();
  await expect.poll(host.statuses).toEqual({ app: 'drifted' });
  expect([host.read('/conf'), host.read('/next'), host.operations()]).toEqual(['by hand', 'by hand', []]);
  await host.engine.setHolds([]);
  await expect.poll(() => [host.read('/conf'), host.read('/next')]).toEqual(['new', 'new']);
});

test("another policy's check that hangs on the abandoned revision starts over after the revert", async () => {
  const up = resource(
    'check',
    'up',
    { command: `grep -q good conf || { ${hang}; }`, timeout: '1h' },
    { after: ['file:/conf'] },
  );
  const site = (conf: Resource) => [...app(conf), policy('health', [up])];
  const host = await hanging(site(good), site(bad));
  await host.apply(site(good), 'rollback');
  expect([host.statuses(), host.read('/ended')]).toEqual([{ app: 'converged', health: 'converged' }, undefined]);
});

test("a custom provider's call is let finish, and only its own type waits for it", async () => {
  const body = `name=\${id#thing:}
  if [ $call = observe ]; then if [ -e $name ]; then echo "{\\"id\\":\\"$id\\",\\"current\\":{}}"; else missing; fi; continue; fi
  case $line in *'"delete"'*) rm $name;; *thing:slow*) ${hang}; touch $name;; *) touch $name;; esac
  echo "{\\"id\\":\\"$id\\",\\"done\\":true}"`;
  const host = await hanging(app(good), async ({ blobs, engine }) => {
    // The last catalog's garbage collection would take the program.
    await engine.checkNow();
    const program = await blobs.keep(Buffer.from(shellProvider(body)));
    const providers = [{ type: 'thing', program, protocol: 1, batchSize: 1, concurrency: 1, timeoutMs: 600_000 }];
    const resources = [bad, resource('thing', 'quick'), file('/between', ''), resource('thing', 'slow')];
    return [policy('app', resources, { providers, blobs: [program] })];
  });
  await host.take(app(good), 'rollback');
  await host.reads('/conf', 'good');
  await expect.poll(host.running).toEqual(['thing:slow']);
  expect([host.read('/between'), host.read('/quick')]).toEqual([undefined, '']);
  host.release();
  await expect.poll(host.statuses).toEqual({ app: 'converged' });
  expect([host.read('/ended'), host.read('/quick'), host.read('/slow')]).toEqual(['\n', undefined, undefined]);
});

describe('a command that outlives the agent', () => {
  const earlier = migrate({ command: 'touch made', creates: '/made' });

  test('stays abandoned and named, is reported once, and does not hold up the command that has its id', async () => {
    const host = await hanging(app(earlier), app(migrate()));
    await host.apply(app(earlier), 'rollback');
    await host.restart(() => rmSync(host.real('/made')));
    await host.reads('/made', '');
    await expect.poll(host.running).toEqual(['exec:migrate abandoned']);
    await expect.poll(() => host.runs().map(({ outcome }) => outcome)).toEqual(['unknown', 'succeeded']);
    host.release();
    await expect.poll(host.running).toEqual([]);
    expect(host.read('/started')).toBe('\n');
  });

  test('is stopped by a later rollback if it is idempotent, and not started again', async () => {
    const host = await hanging(app(good), app(bad, migrate({ command: `echo $$ > pid; ${hang}`, idempotent: true })));
    await host.restart();
    await expect.poll(host.running).toEqual(['exec:migrate']);
    await host.apply(app(good), 'rollback');
    await expect.poll(() => [isAlive(host.read('/pid')), host.running()]).toEqual([false, []]);
    await expect.poll(() => host.runs().length).toBe(1);
    expect([host.read('/conf'), host.read('/started')]).toEqual(['good', '\n']);
  });
});

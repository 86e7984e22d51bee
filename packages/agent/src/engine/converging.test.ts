import { rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { silentLog } from '@trueup/shared/log';
import { expect, test } from 'vitest';
import { defineProvider } from '../providers/provider.ts';
import { counted, file, handler, policy, resource, startHost } from './engine.fixture.ts';
import { openMachineEngine } from './real-machine.ts';
import { simulatedHost } from './simulated.fixture.ts';

const reload = { notify: ['exec:reload'] };

test('a catalog converges, and the same again changes nothing', async () => {
  const host = await startHost();
  const site = [policy('app', [file('/etc/app/a', 'a'), resource('directory', '/etc/app', { mode: '0750' })])];
  await host.apply(site);
  expect(host.operations()).toEqual(['directory:/etc/app catalog succeeded', 'file:/etc/app/a catalog succeeded']);
  expect(host.engine.policyReports()).toMatchObject([{ status: 'converged', appliedVersion: 1, resources: [] }]);
  expect(statSync(path.join(host.stateDir, 'journal/journal')).mode & 0o777).toBe(0o600);

  await host.apply(site);
  const [report] = host.engine.policyReports();
  await host.engine.checkNow();
  expect(host.operations()).toEqual([]);
  expect(host.engine.policyReports()[0]).toBe(report);
});

test('a catalog that is not newer is not taken', async () => {
  const host = await startHost();
  const old = host.issue([policy('app', [file('/a', 'old')])]);
  await host.apply([policy('app', [file('/a', 'new')])]);
  expect(await host.engine.take(...old)).toBe(false);
  expect(host.read('/a')).toBe('new');
});

test('three files notify one command, which runs once, after them', async () => {
  const host = await startHost();
  const command = resource('exec', 'reload', { command: 'cat a b c >> seen', on_notify: true });
  await host.apply([policy('app', [command, ...['a', 'b', 'c'].map((name) => file(`/${name}`, name, reload))])]);
  expect(host.read('/seen')).toBe('abc');
  expect(host.operations().at(-1)).toBe('exec:reload notification succeeded');
});

test.each([
  ['command', 'restart'],
  ['custom', true],
] as const)('a %s provider named package_upgrade notifies with %j', async (kind, expected) => {
  const seen: unknown[] = [];
  const common = { observe: async (all) => all.map(() => seen.length), inverse: async () => ({}) };
  const host = await simulatedHost([
    defineProvider({
      ...common,
      kind,
      type: 'package_upgrade',
      diff: (_resource, count) => (count === 0 ? { action: 'update', diff: '' } : undefined),
      apply: async () => [seen.push('upgraded')].map(() => ({})),
    }),
    defineProvider({
      ...common,
      kind: 'command',
      type: 'listener',
      diff: (_resource, _count, notified) => (notified ? { action: 'run', diff: '' } : undefined),
      apply: async (work) => work.map(({ notified }) => seen.push(notified) && {}),
    }),
  ]);
  const upgrade = resource('package_upgrade', 'all', {}, { notify: ['listener:a'] });
  await host.apply([policy('app', [upgrade, resource('listener', 'a', {})])]);
  expect(seen).toEqual(['upgraded', expected]);
});

test('a rejected candidate notifies nothing, and holds back the other notifications until it is mended', async () => {
  const host = await startHost();
  const validate = 'grep -q good %s || { echo not good; exit 1; }';
  const site = (other: string, content: string) => [
    policy('app', [file('/other', other, reload), resource('file', '/conf', { content, validate }, reload)]),
    policy('service', [handler('reload')]),
  ];
  await host.apply(site('1', 'good'));
  await host.apply(site('1', 'bad'));
  expect(host.engine.policyReports()[0]?.resources[0]?.message).toContain('not good');
  await host.apply(site('1', 'good'));
  expect(host.runsOf('reload')).toBe(1);

  await host.apply(site('2', 'bad'));
  expect(host.troubles()).toEqual({ 'file:/conf': 'failed', 'exec:reload': 'skipped' });
  await host.restart();
  await host.apply(site('2', 'good'));
  expect(host.runsOf('reload')).toBe(2);
  expect(host.statuses()).toEqual({ app: 'converged', service: 'converged' });
});

test('a failure skips only what depends on it', async () => {
  const host = await startHost();
  const broken = resource('exec', 'broken', { command: 'test -e mended' });
  await host.apply([
    policy('app', [broken, file('/after', 'x', { after: ['exec:broken'] }), file('/beside', 'x')]),
    policy('other', [file('/far', 'x', { after: ['file:/after'] })]),
  ]);
  expect(host.troubles()).toEqual({ 'exec:broken': 'failed', 'file:/after': 'skipped', 'file:/far': 'skipped' });
  expect(host.read('/beside')).toBe('x');

  host.write('/mended', '');
  await host.engine.checkNow();
  expect(host.statuses()).toEqual({ app: 'converged', other: 'converged' });
  expect(host.read('/far')).toBe('x');
});

test('a slow command stalls no other policy, not even in a later catalog', async () => {
  const host = await startHost();
  const slow = policy('slow', [
    resource('exec', 'wait', { command: 'touch began; until [ -e go ]; do sleep .02; done' }),
  ]);
  await host.engine.take(...host.issue([slow]));
  await host.reads('/began', '');
  await host.engine.take(...host.issue([slow, policy('quick', [file('/a', 'a')])]));
  await expect.poll(host.statuses).toEqual({ slow: 'converging', quick: 'converged' });
  host.write('/go', '');
  await expect.poll(host.statuses).toEqual({ slow: 'converged', quick: 'converged' });
});

test('a shutdown leaves a long command running, and it is unknown afterwards', async () => {
  const host = await startHost();
  const command = 'touch began; until [ -e go -o ! -e began ]; do sleep .05; done; touch ended';
  await host.engine.take(...host.issue([policy('app', [resource('exec', 'long', { command })])]));
  await host.reads('/began', '');
  await host.restart();
  await expect.poll(host.troubles).toEqual({ 'exec:long': 'unknown' });
  host.write('/go', '');
  await host.reads('/ended', '');
});

test('a guarded command that runs on across a restart is waited for, and not started again', async () => {
  const host = await startHost();
  const command = 'echo >> began; until [ -e go -o ! -e began ]; do sleep .05; done; touch built';
  const unless = 'test -e built || { echo >> asked; false; }';
  await host.engine.take(...host.issue([policy('app', [resource('exec', 'build', { command, unless })])]));
  await host.reads('/began', '\n');
  await host.restart();
  await host.reads('/asked', '\n\n');
  host.write('/go', '');
  await expect.poll(host.operations).toEqual(['exec:build catalog succeeded']);
  expect(host.read('/began')).toBe('\n');
});

test('a guard sees what the command before it did', async () => {
  const host = await startHost();
  await host.apply([policy('app', [counted('first'), counted('second', { only_if: 'test -e runs/first' })])]);
  expect(host.runsOf('second')).toBe(1);
});

test('a resource in two policies changes once, and notifies for both', async () => {
  const host = await startHost();
  const half = (name: string) =>
    policy(name, [file('/shared', 'x', { notify: [`exec:${name}`] }), counted('setup'), handler(name)]);
  await host.apply([half('one'), half('two')]);
  expect(host.operations().filter((line) => line.startsWith('file:'))).toHaveLength(1);
  expect(['setup', 'one', 'two'].map(host.runsOf)).toEqual([1, 1, 1]);
});

test('a policy is notified of a change that another made for it, and a command that both have does not go round', async () => {
  const host = await startHost();
  const always = counted('always', { only_if: 'true' });
  await host.apply([
    policy('one', [resource('file', '/shared', { content: 'x', mode: '0600' }), always]),
    policy('two', [file('/shared', 'x', reload), handler('reload'), always]),
  ]);
  expect(host.runsOf('reload')).toBe(1);
  expect(host.runsOf('always')).toBeLessThanOrEqual(2);
});

test('a check is judged again when its policy changes, wherever it stands', async () => {
  const host = await startHost();
  const check = resource('check', 'healthy', { command: 'test ! -e runs/reload -o -e healthy' });
  host.write('/conf', 'x');
  await host.apply([policy('app', [check, file('/conf', 'x', reload), handler('reload')])]);
  expect(host.statuses()).toEqual({ app: 'converged' });
  rmSync(host.real('/conf'));
  await expect.poll(host.troubles).toEqual({ 'check:healthy': 'failed' });
});

test("a catalog isn't applied until the checks of other policies have judged what it changed", async () => {
  const host = await startHost();
  const health = policy('health', [resource('check', 'healthy', { command: 'grep -q good conf' })]);
  host.write('/conf', 'good');
  await host.apply([policy('app', [file('/conf', 'good')]), health]);
  const whenApplied = [];
  host.engine.onChange(
    () => host.engine.agentReport().appliedVersion === 2 && whenApplied.push(host.statuses().health),
  );

  await host.apply([policy('app', [file('/conf', 'bad')]), health]);

  await expect.poll(() => whenApplied[0]).toBe('failed');
});

test('a command runs once for each text, and hands over what it is to remember', async () => {
  const host = await startHost();
  const site = (word: string) => [
    policy('app', [resource('exec', 'make', { command: `echo ${word}`, remember: 'word' })]),
  ];
  await host.apply(site('one'));
  expect(host.engine.unacknowledged(9)).toMatchObject([
    { remember: { key: 'word', value: 'one' }, once: expect.any(String) },
  ]);
  await host.apply(site('two'));
  expect(host.operations()).toHaveLength(1);
  await host.restart();
  await host.apply(site('one'));
  expect(host.operations()).toEqual([]);
});

test('a command whose output is too long to remember has run all the same', async () => {
  const host = await startHost();
  const command = 'mkdir -p runs; echo >> runs/wordy; seq 100000';
  await host.apply([policy('app', [counted('wordy', { command, remember: 'x' })])]);
  await host.engine.checkNow();
  expect(host.runsOf('wordy')).toBe(1);
  await expect
    .poll(() => host.engine.unacknowledged(9).map(({ outcome, message, remember }) => [outcome, message, remember]))
    .toEqual([['succeeded', 'Its output is too long to remember as "x".', undefined]]);
});

test('what is pending is left alone, and what depends on it waits', async () => {
  const host = await startHost();
  for (const name of ['key', 'tree/entry']) host.write(`/etc/app/${name}`, 'old');
  const tree = resource('archive', '/etc/app/tree', {}, { pending: 'The store has no "url".' });
  const key = resource('file', '/etc/app/key', {}, { pending: 'The store has no "key".' });
  const folder = resource('directory', '/etc/app', { purge: true });
  await host.apply([policy('app', [folder, key, tree, file('/b', 'b', { after: [key.id] })])]);
  expect(host.troubles()).toEqual({ [key.id]: 'pending', [tree.id]: 'pending', 'file:/b': 'skipped' });
  expect(host.statuses()).toEqual({ app: 'pending' });
  expect(['/etc/app/key', '/etc/app/tree/entry'].map(host.read)).toEqual(['old', 'old']);
});

test('a purge spares the files of a pending line, cron job and key', async () => {
  const host = await startHost();
  const spared = ['/etc/app.conf', '/etc/cron.d/trueup-job', '/etc/home/.ssh/authorized_keys'];
  for (const name of [...spared, '/etc/stray']) host.write(name, 'old');
  const pending = { pending: 'The store has no "key".' };
  const waiting = [
    resource('directory', '/etc/home'),
    resource('line', 'known', { path: '/etc/app.conf' }, pending),
    resource('line', 'unknown', {}, pending),
    resource('cron', 'job', {}, pending),
    resource('authorized_key', 'key', {}, pending),
  ];
  await host.apply([policy('app', [resource('directory', '/etc', { purge: true }), ...waiting])]);
  expect([...spared, '/etc/stray'].map(host.read)).toEqual(['old', 'old', 'old', undefined]);
});

test('with enforce: false, drift is reported and stays', async () => {
  const host = await startHost();
  host.write('/a', 'mine\n');
  await host.apply([policy('app', [file('/a', 'theirs\n'), counted('once')], { enforce: false })]);
  expect(host.engine.policyReports()[0]).toMatchObject({
    status: 'drifted',
    resources: [{ action: 'update', diff: expect.stringContaining('-mine') }, { action: 'run' }],
  });
  host.write('/a', 'theirs\n');
  await expect.poll(host.troubles).toEqual({ 'exec:once': 'drifted' });
  expect(host.operations()).toEqual([]);
});

test('a state folder serves one process, and no resource may write into it', async () => {
  const host = await startHost();
  const second = openMachineEngine({ stateDir: host.stateDir, root: host.root, log: silentLog });
  await expect(second).rejects.toMatchObject({ code: 'state-locked' });

  const { engine } = await openMachineEngine({ stateDir: host.real('/var/state'), root: host.root, log: silentLog });
  const site = [file('/var/state/journal/journal', ''), resource('directory', '/var', { purge: true })];
  await engine.take(...host.issue([policy('app', site)]));
  await engine.checkNow();
  expect(engine.policyReports()[0]?.resources).toMatchObject([{ message: expect.stringContaining('state folder') }]);
  await engine.stop();
  expect(host.read('/var/state/journal/journal')).toContain('"format":2');
});

import { chmodSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { silentLog } from '@trueup/shared/log';
import { expect, onTestFinished, test } from 'vitest';
import { claimStateFolder } from '../journal/state-folder.ts';
import { PathWatcher } from '../watchers/path-watcher.ts';
import { catalogSource, file, handler, policy, resource, rootedFolders, startHost } from './engine.fixture.ts';
import { openEngine } from './engine.ts';
import { onRealMachine } from './real-machine.ts';

const conf = '/etc/app/conf.d/app.conf';

async function convergedHost() {
  const host = await startHost();
  const managed = resource('file', conf, { content: 'good\n', mode: '0640' }, { notify: ['exec:reload'] });
  await host.apply([policy('app', [managed, handler('reload')])]);
  host.forgetOperations();
  return host;
}

test('an edit is repaired, notifies, and is reported with what had drifted', async () => {
  const host = await convergedHost();
  host.write(conf, 'evil\n');
  await expect.poll(host.operations).toEqual([`file:${conf} drift succeeded`, 'exec:reload notification succeeded']);
  expect(host.engine.unacknowledged(1)[0]?.diff).toMatch(/-evil\n\+good/);
});

test('a chmod, a delete and an editor that saves by rename are repaired, again and again', async () => {
  const host = await convergedHost();
  for (let round = 0; round < 4; round++) {
    chmodSync(host.real(conf), 0o666);
    await expect.poll(() => statSync(host.real(conf)).mode & 0o777, { interval: 2 }).toBe(0o640);
    rmSync(host.real(conf));
    await host.reads(conf, 'good\n');
    host.write(`${conf}.swp`, 'edited');
    renameSync(host.real(`${conf}.swp`), host.real(conf));
    await host.reads(conf, 'good\n');
  }
  expect(host.operations().filter((line) => !line.endsWith('succeeded'))).toEqual([]);
});

test('a parent that is deleted, made again or moved away is still watched', async () => {
  const host = await convergedHost();
  const accidents = [
    () => rmSync(host.real('/etc'), { recursive: true }),
    () => {
      rmSync(host.real('/etc/app'), { recursive: true });
      mkdirSync(host.real('/etc/app/conf.d'), { recursive: true });
    },
    () => renameSync(host.real('/etc'), host.real('/moved')),
  ];
  for (const accident of accidents) {
    accident();
    await host.reads(conf, 'good\n');
    await host.engine.checkNow();
    host.write(conf, 'evil');
    await host.reads(conf, 'good\n');
  }
});

test.each([
  ['is renamed', (root: string) => renameSync(root, `${root}.old`)],
  ['is deleted', (root: string) => rmSync(root, { recursive: true })],
])('a root that %s and made anew is filled again, and watched', async (_title, takeAway) => {
  const host = await convergedHost();
  await host.engine.checkNow();
  takeAway(host.root);
  mkdirSync(host.root);
  await host.reads(conf, 'good\n');
  host.write(conf, 'evil');
  await host.reads(conf, 'good\n');
});

test('a folder above the root that is replaced gives no event, and is noticed all the same', async () => {
  const { root, write } = rootedFolders();
  write('/above/root/etc/file', '');
  const watcher = new PathWatcher(`${root}/above/root`);
  onTestFinished(() => watcher.close());
  const changed: string[] = [];
  watcher.watch([{ path: '/etc/file' }], {
    changed: ({ path }) => changed.push(path),
    overflowed() {},
    incomplete() {},
  });

  renameSync(`${root}/above`, `${root}/elsewhere`);
  write('/above/root/etc/other', '');
  await expect.poll(() => changed).toEqual(['/etc/file']);
  write('/above/root/etc/file', '');
  await expect.poll(() => changed.length).toBeGreaterThan(1);
});

test('a file behind links is watched where they lead, also once they lead elsewhere', async () => {
  const host = await startHost();
  host.write('/releases/1/real.conf', '');
  host.write('/releases/2/app.conf', '');
  symlinkSync('real.conf', host.real('/releases/1/app.conf'));
  symlinkSync('/releases/1', host.real('/current'));
  await host.apply([policy('app', [resource('line', 'port', { path: '/current/app.conf', line: 'port 80' })])]);
  host.write('/releases/1/real.conf', 'other\n');
  await host.reads('/releases/1/real.conf', 'other\nport 80\n');

  symlinkSync('releases/2', host.real('/next'));
  renameSync(host.real('/next'), host.real('/current'));
  await host.reads('/releases/2/app.conf', 'port 80\n');
  host.write('/releases/2/app.conf', 'again\n');
  await host.reads('/releases/2/app.conf', 'again\nport 80\n');
});

test('a purged folder is watched at every depth, and loses what leaves another policy', async () => {
  const host = await startHost();
  const purged = policy('folder', [resource('directory', '/etc/app', { purge: true })]);
  await host.apply([purged, policy('app', [file(conf, 'good'), file('/etc/app/old', 'x')])]);
  await host.engine.checkNow();
  host.write('/etc/app/conf.d/stray', 'x');
  await host.reads('/etc/app/conf.d/stray', undefined);

  await host.apply([purged, policy('app', [file(conf, 'good')])]);
  expect([host.read(conf), host.read('/etc/app/old')]).toEqual(['good', undefined]);
});

test('after a restart with no server, a difference is still known to be drift', async () => {
  const host = await convergedHost();
  await host.restart(() => host.write(conf, 'evil'));
  await expect.poll(host.operations).toEqual([`file:${conf} drift succeeded`, 'exec:reload notification succeeded']);
  await host.restart();
  await host.engine.checkNow();
  expect(host.operations()).toHaveLength(2);
});

test('an edit that is lost in an overflow of the event queue is found by a full check', async () => {
  const host = await convergedHost();
  await host.engine.checkNow();
  for (const name of ['/a', '/b']) host.write(name, '');
  // The event loop stands still meanwhile. Two names in turn, because the kernel merges equal events.
  const queueLength = Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));
  for (let at = 0; at <= queueLength; at++) utimesSync(host.real(at % 2 ? '/a' : '/b'), at, at);
  host.write(conf, 'evil');
  await host.reads(conf, 'good\n');
  expect(host.logged.join()).toContain('overflowed');
});

test('more folders than can be watched give a warning, and the full check repairs them', async () => {
  const { stateDir, root, write, read } = rootedFolders();
  for (const name of ['/a/file', '/b/file']) write(name, 'good');
  const onStop = claimStateFolder(stateDir);
  const watcher = new PathWatcher(root, 2);
  const engine = await openEngine({
    ...onRealMachine({ stateDir, root, log: silentLog }),
    watcher,
    fullCheckMs: 200,
    onStop,
  });
  onTestFinished(() => engine.stop());
  await engine.take(...catalogSource()([policy('app', [file('/a/file', 'good'), file('/b/file', 'good')])]));
  await engine.checkNow();
  expect(engine.agentReport().problems).toMatchObject([{ code: 'watches-incomplete', fatal: false }]);
  write('/b/file', 'evil');
  await expect.poll(() => read('/b/file')).toBe('good');
});

import { existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { counted, file, handler, policy, resource, startHost } from './engine.fixture.ts';

const revert = { revert: true };
const reload = { notify: ['exec:reload'] };
const line = (name: string, text: string, extras = {}) =>
  resource('line', name, { path: '/hosts', line: text }, extras);

test('what leaves with revert gives back what it first replaced, and the rest stays', async () => {
  const host = await startHost();
  host.write('/old', 'original');
  const site = (content: string) => [
    policy('app', [
      resource('directory', '/dir', {}, revert),
      file('/dir/new', content, revert),
      file('/old', content, revert),
      file('/kept', content),
    ]),
  ];
  await host.apply(site('1'));
  await host.apply(site('2'));
  await host.restart();
  await host.apply([]);
  expect(host.operations()).toEqual(
    ['file:/old', 'file:/dir/new', 'directory:/dir'].map((id) => `${id} revert succeeded`),
  );
  expect([host.read('/old'), host.read('/kept'), existsSync(host.real('/dir'))]).toEqual(['original', '2', false]);
  await expect.poll(() => readdirSync(path.join(host.stateDir, 'blobs'))).toEqual([]);
  await expect.poll(() => readdirSync(path.join(host.stateDir, 'journal'))).toEqual(['journal']);
});

test('folders go from the inside out, across policies, and one that has gained files is kept', async () => {
  const host = await startHost();
  const folders = ['/a', '/a/b', '/a/b/c', '/data'].map((name) => resource('directory', name, {}, revert));
  await host.apply([policy('folders', folders), policy('files', [file('/a/b/c/file', '', revert)])]);
  host.write('/data/base', 'precious');
  expect(await host.preview([])).toMatchObject({ failures: [], changes: { length: 5 } });
  await host.apply([]);
  expect([readdirSync(host.root), host.read('/data/base')]).toEqual([['data'], 'precious']);
  expect(host.operations().filter((each) => !each.endsWith('succeeded'))).toEqual(['directory:/data revert kept']);
  expect(host.engine.agentReport().problems).toEqual([]);
});

test('a file that was made empty is kept once something else has written to it', async () => {
  const host = await startHost();
  const empty = ['/app.db', '/hosts'].map((name) => resource('file', name, { mode: '0600' }));
  await host.apply([policy('app', [...empty, line('entry', 'entry')])]);
  host.write('/app.db', 'orders');
  await host.apply([], 'rollback');
  expect(['/app.db', '/hosts'].map(host.read)).toEqual(['orders', undefined]);
  await expect.poll(host.operations).toContain('file:/app.db revert kept');
});

test('a revert does not bring back a hand edit that was repaired', async () => {
  const host = await startHost();
  host.write('/a', 'good');
  await host.apply([policy('app', [file('/a', 'good', revert)])]);
  host.write('/a', 'evil');
  await host.reads('/a', 'good');
  await host.apply([]);
  expect(host.read('/a')).toBe('good');
});

test('a revert notifies, even a command that leaves with it', async () => {
  const host = await startHost();
  const files = [file('/a', 'a', { ...revert, ...reload }), file('/b', 'b', { ...revert, ...reload })];
  await host.apply([policy('app', [...files, handler('reload')])]);
  await host.apply([policy('app', [files[0], handler('reload')])]);
  expect(host.runsOf('reload')).toBe(2);
  await host.apply([]);
  expect(host.operations()).toEqual(['file:/a revert succeeded', 'exec:reload revert succeeded']);
  expect(host.runsOf('reload')).toBe(3);
});

test('nothing is undone that another resource now manages', async () => {
  const host = await startHost();
  host.write('/hosts', 'first\n');
  const before = [file('/moves', 'x', revert), file('/link', 'x', revert), resource('directory', '/dir', {}, revert)];
  await host.apply([policy('app', [...before, line('old', 'entry', revert)])]);
  const after = [file('/moves', 'x', revert), resource('symlink', '/link', { target: 'moves' }), file('/dir/a', 'a')];
  await host.apply([policy('other', [...after, line('new', 'entry', revert)])]);
  expect(host.operations().filter((each) => each.includes('revert'))).toEqual([]);

  await host.apply([]);
  expect([host.read('/moves'), host.read('/hosts')]).toEqual([undefined, 'first\n']);
});

test('a line that moves to another file is taken out of the first', async () => {
  const host = await startHost();
  for (const name of ['/one', '/two']) host.write(name, 'first\n');
  const site = (path: string) => [policy('app', [resource('line', 'entry', { path, line: 'entry' }, revert)])];
  await host.apply(site('/one'));
  await host.apply(site('/two'));
  expect([host.read('/one'), host.read('/two')]).toEqual(['first\n', 'first\nentry\n']);
});

test('a line under a new label is the same line, but an equal spec makes no other type the same thing', async () => {
  const host = await startHost();
  host.write('/hosts', 'first\n');
  const block = (name: string) => resource('block', name, { path: '/hosts', content: 'text' }, revert);
  await host.apply([policy('app', [line('old', 'entry', revert), block('old')])]);
  await host.apply([policy('app', [line('new', 'entry', revert), block('new')])]);
  expect(host.operations()).toEqual(['block:old revert succeeded', 'block:new catalog succeeded']);
  await host.apply([]);
  expect(host.read('/hosts')).toBe('first\n');
});

test('a rollback undoes all that the abandoned revision brought, with one reload, and lists the rest', async () => {
  const host = await startHost();
  host.write('/hosts', 'first\n');
  const good = [policy('app', [file('/conf', 'good', reload), line('entry', 'one'), handler('reload')])];
  await host.apply(good);
  const mode = statSync(host.real('/conf')).mode;
  const conf = resource('file', '/conf', { content: 'bad', mode: '0400' }, reload);
  await host.apply([
    policy('app', [conf, line('entry', 'two'), file('/extra', 'x', reload), counted('migrate'), handler('reload')]),
  ]);
  expect(host.runsOf('reload')).toBe(2);

  await host.apply(good, 'rollback');
  expect(['/conf', '/hosts', '/extra'].map(host.read)).toEqual(['good', 'first\none\n', undefined]);
  expect(statSync(host.real('/conf')).mode).toBe(mode);
  expect(host.runsOf('reload')).toBe(3);
  expect(host.operations()).toContain('exec:migrate revert kept');
  expect(host.statuses()).toEqual({ app: 'converged' });

  await host.apply([]);
  expect(host.read('/conf')).toBe('good');
});

test('a host that never had the abandoned revision, or the one before it, only moves on', async () => {
  const host = await startHost();
  host.write('/hosts', 'first\n');
  const site = (text: string) => [policy('app', [file('/conf', text), line('entry', text)])];
  host.issue(site('earliest'));
  await host.apply(site('joined'));
  await host.apply(site('earliest'), 'rollback');
  expect(host.operations()).not.toContain('file:/conf revert succeeded');
  await host.apply(site('later'), 'rollback');
  expect(host.operations()).toEqual(['file:/conf catalog succeeded', 'line:entry catalog succeeded']);
});

test('a host that was away during a rollback keeps what a later revision merely drops', async () => {
  const host = await startHost();
  await host.apply([policy('app', [file('/conf', 'good'), file('/data', 'precious')])]);
  host.issue([policy('app', [file('/conf', 'bad'), file('/data', 'precious')])]);

  const rollbacks = [{ namespace: 'default', version: 3, revision: 1 }];
  await host.apply([policy('app', [file('/conf', 'later')])], { rollbacks });

  expect(['/conf', '/data'].map(host.read)).toEqual(['later', 'precious']);
});

test('a policy that stops enforcing reverts nothing', async () => {
  const host = await startHost();
  await host.apply([policy('app', [file('/a', 'a', revert)])]);
  await host.apply([policy('app', [], { enforce: false })]);
  expect(host.read('/a')).toBe('a');
});

test('a hold keeps a revert waiting, and a resource that returns meanwhile is not reverted', async () => {
  const host = await startHost();
  host.write('/a', 'original');
  const site = [policy('app', [file('/a', 'managed', revert)])];
  await host.apply(site);
  await host.engine.setHolds([{ reason: 'incident', by: 'root', until: Date.now() + 3_600_000 }]);
  await host.apply([]);
  await host.apply(site);
  await host.engine.setHolds([]);
  await host.engine.checkNow();
  expect([host.read('/a'), host.operations()]).toEqual(['managed', []]);
  await host.apply([]);
  expect(host.read('/a')).toBe('original');
});

test('a command that leaves while it runs is reported as kept, and still tells how it ended', async () => {
  const host = await startHost();
  const command = 'touch started; until test -e go; do sleep 0.01; done';
  await host.engine.take(...host.issue([policy('app', [resource('exec', 'migrate', { command }, revert)])]));
  await expect.poll(() => host.read('/started')).toBe('');
  await host.engine.take(...host.issue([]));
  await expect.poll(host.operations).toEqual(['exec:migrate revert kept']);
  host.write('/go', '');

  await expect.poll(host.operations).toEqual(['exec:migrate revert kept', 'exec:migrate catalog succeeded']);
});

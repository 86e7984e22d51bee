import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { counted, file, handler, policy, resource, startHost } from './engine.fixture.ts';

const actions = (changes: { resource: string; action: string }[]) => changes.map((it) => `${it.action} ${it.resource}`);

test('on a fresh host it gives a plan, and changes nothing', async () => {
  const host = await startHost();
  const { changes, failures } = await host.preview([
    policy('app', [
      handler('reload'),
      resource('line', 'port', { path: '/etc/app/conf', line: 'port 80' }, { notify: ['exec:reload'] }),
      resource('file', '/etc/app/conf', { mode: '0600' }),
      resource('directory', '/etc/app'),
      counted('setup', { cwd: '/etc/app' }),
    ]),
  ]);
  expect(failures).toEqual([]);
  expect(actions(changes)).toEqual([
    'create directory:/etc/app',
    'create file:/etc/app/conf',
    'create line:port',
    'run exec:reload',
    'run exec:setup',
  ]);
  expect([readdirSync(host.root), readdirSync(path.join(host.stateDir, 'journal'))]).toEqual([[], []]);
});

test('it runs no guard or check that the current catalog lacks', async () => {
  const host = await startHost();
  const current = counted('current', { unless: 'echo >> asked' });
  await host.apply([policy('app', [current])]);
  const asked = host.read('/asked')?.length ?? 0;
  const { changes } = await host.preview([
    policy('app', [
      current,
      counted('new', { unless: 'touch ran' }, { notify: ['exec:reload'] }),
      resource('check', 'new', { command: 'touch ran' }),
      resource('file', '/secret', {}, { withheld: true, sensitive: true }),
      resource('file', '/later', {}, { pending: 'The store has no "key".' }),
      handler('reload'),
    ]),
  ]);
  expect(actions(changes)).toEqual(
    ['exec:new', 'check:new', 'file:/secret', 'file:/later', 'exec:reload'].map((id) => `unknown ${id}`),
  );
  expect([host.read('/ran'), host.read('/asked')?.length]).toEqual([undefined, asked + 1]);
});

test('a check that fails now does not keep its cure from going out', async () => {
  const host = await startHost();
  const check = resource('check', 'up', { command: 'test -e cure' });
  await host.apply([policy('app', [check])]);
  expect(await host.preview([policy('app', [file('/cure', ''), check])])).toMatchObject({ failures: [] });
});

test('it shows drift, reverts and failures, each once', async () => {
  const host = await startHost();
  const stays = [file('/drifts', 'good\n'), counted('done'), handler('reload')];
  await host.apply([policy('app', [...stays, file('/leaves', 'x', { revert: true, notify: ['exec:reload'] })])]);
  await host.engine.setHolds([{ reason: 'incident', by: 'root', until: Date.now() + 3_600_000 }]);
  host.write('/drifts', 'evil\n');
  host.write('/folder/entry', '');
  await host.engine.checkNow();
  const journal = readFileSync(path.join(host.stateDir, 'journal/journal'));

  const twin = file('/twin', 'x');
  const { changes, drift, failures } = await host.preview([
    policy('app', [...stays, twin]),
    policy('other', [twin, file('/folder', 'x'), resource('nonsense', 'x')]),
  ]);
  expect(actions(changes).sort()).toEqual([
    'create file:/twin',
    'delete file:/leaves',
    'run exec:reload',
    'update file:/drifts',
  ]);
  expect(drift).toMatchObject([{ resource: 'file:/drifts', diff: expect.stringContaining('-evil') }]);
  expect(failures.map(({ resource }) => resource)).toEqual(['file:/folder', 'nonsense:x']);
  expect(readFileSync(path.join(host.stateDir, 'journal/journal')).subarray(0, journal.length)).toEqual(journal);
});

test('a revert that the run would defer is unknown, and is not promised with a diff', async () => {
  const host = await startHost();
  const job = '/etc/cron.d/trueup-job';
  host.write(job, '* * * * * root true\n');
  await host.apply([policy('app', [resource('cron', 'job', { state: 'absent' }, { revert: true })])]);

  const next = [policy('app', [resource('file', job, {}, { pending: 'The store has no "key".' })])];
  const { changes } = await host.preview(next);
  expect(actions(changes)).toEqual(['unknown cron:job', `unknown file:${job}`]);
  expect(changes[0]?.diff).toBe('Its revert is put off, since a policy that has to wait may declare it.');
  await host.apply(next);
  expect([host.read(job), host.troubles()['cron:job']]).toEqual([undefined, 'pending']);
  expect(actions((await host.preview(next)).changes)).toEqual([`unknown file:${job}`]);
});

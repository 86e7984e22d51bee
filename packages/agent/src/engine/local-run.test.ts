import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { sha256 } from '@trueup/shared/digest';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { expect, test } from 'vitest';
import { counted, file, handler, policy, resource, rootedFolders, startHost } from './engine.fixture.ts';
import { type LocalRunOptions, lastRun, runLocally } from './local-run.ts';

function localMachine({ root, stateDir, ...folders } = rootedFolders()) {
  const run = (policies: RenderedPolicy[], options: Partial<LocalRunOptions> = {}) =>
    runLocally({ policies, blob: () => Buffer.from('large'), root, stateDir, check: false, ...options });
  return { ...folders, root, stateDir, run };
}

const blob = { digest: sha256('large'), size: 5 };
const site = [policy('app', [file('/a', 'a'), resource('file', '/b', { blob }), counted('setup')], { blobs: [blob] })];

test('a check writes nothing, and foretells the run', async () => {
  const machine = localMachine();
  const foretold = await machine.run(site, { check: true });
  expect([existsSync(machine.stateDir), machine.read('/a')]).toEqual([false, undefined]);
  const done = await machine.run(site);
  expect(done.changes).toMatchObject(foretold.changes.map(({ resource, action }) => ({ resource, action })));
  expect([done.changes.length, done.failures, machine.read('/b')]).toEqual([3, [], 'large']);
});

test('a run with nothing to do writes nothing', async () => {
  const machine = localMachine();
  await machine.run(site);
  const journal = () => readFileSync(path.join(machine.stateDir, 'journal/journal'), 'utf8');
  const before = journal();
  expect(await machine.run(site)).toMatchObject({ changes: [], failures: [] });
  expect([journal(), machine.runsOf('setup')]).toEqual([before, 1]);
});

test('a notification that failed is still owed in the next run', async () => {
  const machine = localMachine();
  const reload = resource('exec', 'reload', { command: 'test -e mended', on_notify: true });
  const site = [policy('app', [file('/a', 'a', { notify: [reload.id] }), reload])];
  expect((await machine.run(site)).failures).toMatchObject([{ policy: 'app', resource: reload.id }]);
  machine.write('/mended', '');
  expect((await machine.run(site)).changes).toMatchObject([{ resource: reload.id }]);
});

test('a run that is killed after a change frees the state folder, and the next one delivers the restart', async () => {
  const machine = localMachine();
  const killer = resource('exec', 'killer', { command: 'kill -9 $(cat pid)' });
  const policies = [policy('app', [file('/a', 'a', { notify: ['exec:restart'] }), killer, handler('restart')])];
  const options = JSON.stringify({ policies, root: machine.root, stateDir: machine.stateDir });
  const script = `import(${JSON.stringify(path.join(import.meta.dirname, 'local-run.ts'))}).then((it) => it.runLocally(${options}))`;
  const child = spawn(process.execPath, ['--import', 'tsx', '-e', script], { stdio: 'inherit' });
  machine.write('/pid', String(child.pid));
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
  rmSync(machine.real('/pid'));

  const next = await machine.run(policies);
  expect(next).toMatchObject({ changes: [{ resource: 'exec:restart' }], failures: [{ resource: killer.id }] });
  expect((await machine.run(policies, { retry: true })).failures[0]?.message).toContain('exited with status');
});

test('a policy that is kept stays enforced, and one that leaves is reverted', async () => {
  const machine = localMachine();
  await machine.run([policy('app', [file('/a', 'a', { revert: true })])]);
  expect((await machine.run([], { keep: ['app'], check: true })).changes).toEqual([]);
  machine.write('/a', 'evil');
  await machine.run([], { keep: ['app'] });
  expect(machine.read('/a')).toBe('a');
  expect((await machine.run([])).changes).toMatchObject([{ action: 'delete' }]);
});

test('remembered values are handed back in every later run', async () => {
  const machine = localMachine();
  const maker = resource('exec', 'make', { command: 'echo made', remember: 'word' });
  const reader = resource('file', '/word', {}, { pending: 'The store has no "word".' });
  const remembered = [{ key: 'word', value: 'made' }];
  expect(await machine.run([policy('app', [maker, reader])])).toMatchObject({
    remembered,
    failures: [],
    pending: [{}],
  });
  expect((await lastRun(machine.stateDir)).remembered).toEqual(remembered);
});

test('a policy that was lost from the state folder is stored again', async () => {
  const machine = localMachine();
  await machine.run(site);
  rmSync(path.join(machine.stateDir, `journal/policy-${sha256(JSON.stringify(site[0]))}`));
  machine.write('/a', 'evil');
  expect((await machine.run(site)).changes).toMatchObject([{ resource: 'file:/a' }]);
});

test("an agent's state folder is refused", async () => {
  const host = await startHost();
  await host.engine.welcomed({ epoch: 1, now: Date.now(), ranOnce: [] });
  await host.engine.stop();
  await expect(localMachine(host).run(site)).rejects.toMatchObject({ code: 'state-in-use' });
});

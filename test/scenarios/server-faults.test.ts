import { existsSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { KnownCallers } from '@trueup/server/admin/known-callers';
import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { productVersion } from '@trueup/shared/version';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startServerProcess } from '../support/fleet.ts';
import { operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { expectRecovery, expectStoreFault, limitFileSize, readiness } from '../support/server-faults.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { withToken } from '../support/teams.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { startProgram, trueupIn, trueupPath } from '../support/trueup-command.ts';

test('a viewer reads the health, and no number of probes adds writes', async () => {
  const server = await startServerInProcess();
  await joinScripted(server, 'web');
  const viewer = await withToken(server, { role: 'viewer' });

  const health = await viewer.api.call('GET /health');

  expect(health).toMatchObject({
    version: productVersion,
    store: 'sqlite',
    ready: true,
    faults: [],
    connectedAgents: 1,
  });
  expect(Math.abs(Date.parse(health.time) - Date.now())).toBeLessThan(60_000);
  expect(Math.min(health.freeBytes, health.openFileLimit)).toBeGreaterThan(0);
  const logBytes = () => statSync(path.join(server.dataDir, 'trueup.db-wal')).size;
  const before = logBytes();
  for (let count = 0; count < 50; count++) expect((await readiness(server)).body).toBe('ok\n');
  // A probe for each would write a megabyte.
  expect(logBytes() - before).toBeLessThan(200_000);
});

test('a store that another program has locked is a fault, until that program lets go', async () => {
  const server = await startServerInProcess();
  const other = new Sqlite(path.join(server.dataDir, 'trueup.db'));
  onTestFinished(() => void other.close());
  other.exec('begin immediate');

  await expectStoreFault(server, 'store-stalled', /another program has locked it/);
  other.exec('rollback');
  await expectRecovery(server);
});

test('a write that the database refuses for any other reason is a fault too', async () => {
  const server = await startServerInProcess();
  const other = new Sqlite(path.join(server.dataDir, 'trueup.db'));
  onTestFinished(() => void other.close());
  other.exec(`create trigger refuse before insert on settings begin select raise(abort, 'Not allowed'); end`);

  expect(await readiness(server)).toMatchObject({ status: 503 });
  expect((await server.api.call('GET /health')).faults).toMatchObject([
    { code: 'store-failing', detail: 'Not allowed' },
  ]);
  other.exec('drop trigger refuse');
  await expectRecovery(server);
});

test('a server that starts on a store with a fault says why it stops, and how to get a backup', async () => {
  const { dataDir, stop } = await startServerInProcess();
  await stop();
  const other = new Sqlite(path.join(dataDir, 'trueup.db'));
  onTestFinished(() => void other.close());
  other.exec('begin immediate');

  await expect(startServerInProcess({ dataDir })).rejects.toThrow(/can't start.*has locked it.*backup.*copy all of/);
});

test('a token that is revoked while it is being checked is not remembered for a fault', async () => {
  const onHint = vi.fn();
  const find = vi.fn().mockRejectedValue(new TrueupError('unavailable', 'The store is away.'));
  find.mockImplementationOnce(async () => {
    onHint.mock.calls[0][0]({ type: 'tokens' });
    return { id: 'one', name: 'kim', role: 'viewer' };
  });
  const callers = new KnownCallers({ onHint, apiTokens: { find } }, systemClock);
  await callers.authenticate('token');

  await expect(callers.authenticateOrRecall('token')).rejects.toThrow('The store is away.');
});

describeWith(['prlimit'], "a store that can't grow", () => {
  test('shows everywhere, acknowledges nothing, still gives a backup, and recovers', async () => {
    const process = await startServerProcess(temporaryFolder());
    const server = operatorOf(process.config);
    const trueup = trueupIn({ env: { TRUEUP_CONFIG: process.adminFile } });
    const host = await joinScripted(server, 'web');
    await expect.poll(server.states).toEqual({ web: 'converged' });
    const operation = { id: 'one', namespace: 'default', policy: 'app', resource: 'file:/a', version: 1, at: 0 };
    const operations = [{ ...operation, action: 'create', cause: 'catalog', outcome: 'succeeded' }];

    limitFileSize(process.pid(), 1);

    await expectStoreFault(server, 'store-full', /limit on the size of a file/);
    await expect(host.link.checkpoint({ operations })).rejects.toThrow(/closed before a ack/);
    expect(await trueup.run('status')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('web'),
      stderr: expect.stringMatching(/warning: The server has a fault.*LimitFSIZE/s),
    });
    await trueup.text('backup', path.join(temporaryFolder(), 'backup.gz'));
    expect((await server.api.send('POST /prune')).status).toBe(200);

    limitFileSize(process.pid(), 'unlimited');

    await expectRecovery(server);
    await host.connect();
    expect(await host.link.checkpoint({ operations })).toBe('accept');
    expect(await server.operations()).toHaveLength(1);
    expect((await server.api.call('GET /audit?action=backups')).entries).toMatchObject([
      { actor: 'admin', outcome: 'succeeded', details: { requestedAt: expect.any(String) } },
    ]);
    expect(process.log()).toContain('"action":"POST /backups","outcome":"unknown"');
    expect(process.log().match(/"fault":"store-full"/g)).toHaveLength(1);
    expect(process.log()).not.toContain('"level":"error"');
  });
});

test('a server whose log is full serves on, says so, and heeds SIGTERM', async () => {
  const dataDir = temporaryFolder();
  const words = [trueupPath, 'server', '--data-dir', dataDir, '--listen', '127.0.0.1:0'];
  const { child, ended } = startProgram(['sh', '-c', 'exec "$@" >/dev/full', 'sh', ...words]);
  const adminFile = path.join(dataDir, 'admin.json');
  await expect.poll(() => existsSync(adminFile)).toBe(true);
  const server = operatorOf(JSON.parse(readFileSync(adminFile, 'utf8')));

  await server.joinToken();

  expect(await readiness(server)).toMatchObject({ status: 200, body: expect.stringMatching(/^ok\n.*disk is full/) });
  expect(await server.metric('trueup_fault{code="log-unwritable"}')).toBe(1);
  expect(await server.api.call('GET /health')).toMatchObject({ ready: true, faults: [{ code: 'log-unwritable' }] });
  child.kill('SIGTERM');
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { request } from 'node:https';
import path from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { moveStore } from '@trueup/server/backup/move-store';
import { restore } from '@trueup/server/backup/restore';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, restoreInPlaceOf } from '../support/host-life.ts';
import { queryStore } from '../support/query-store.ts';
import { joinManyScripted, joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

const motd = (text: string) => siteOf(file('/etc/motd', text));
const addressOf = (server) => new URL(server.config.url).host;

describeOnBothDatabases('a backup', () => {
  test('restores on a new machine, where the agent returns and keeps what it has until a resync', async () => {
    const [cwd, tool] = [temporaryFolder(), randomBytes(2_500_000)];
    const lost = await startServerInProcess();
    const agent = await startAgentInProcess(cwd, 'web', await lost.joinToken());
    onTestFinished(agent.stop);
    await expect.poll(lost.states).toEqual({ web: 'converged' });
    const site = siteOf(file('/etc/motd', 'saved'), { type: 'file', name: '/tool', source: 'tool' });
    await lost.apply(folder({ 'site.json': JSON.stringify(site), 'files/tool': tool }));
    const trueup = trueupIn({ cwd, env: { TRUEUP_CONFIG: path.join(lost.dataDir, 'admin.json') } });
    await trueup.text('backup', 'saved.gz');
    expect(statSync(path.join(cwd, 'saved.gz')).mode & 0o777).toBe(0o600);
    await lost.apply(motd('later'));
    rmSync(agent.pathOf('tool'));
    await lost.stop();

    const dataDir = path.join(cwd, 'new');
    const database = await databaseOfTest(dataDir);
    const flags = ['--data-dir', dataDir, ...(database ? ['--database', database] : [])];
    expect(await trueup.json('restore', 'saved.gz', ...flags)).toMatchObject({ hosts: 1 });
    const server = await startServerInProcess({ dataDir, listen: addressOf(lost) });

    await expect.poll(lost.states).toEqual({ web: 'ahead' });
    await expect.poll(async () => (await server.events('type=host.ahead')).length).toBe(1);
    expect(await server.metric('trueup_catalogs_sent_total')).toBe(0);
    expect(readFileSync(agent.pathOf('etc/motd'), 'utf8')).toBe('later');
    await server.api.call('POST /resync');
    await expect.poll(server.states).toEqual({ web: 'converged' });
    expect(readFileSync(agent.pathOf('etc/motd'), 'utf8')).toBe('saved');
    expect(readFileSync(agent.pathOf('tool')).equals(tool)).toBe(true);
  });

  test('from the middle of a rollout pauses it, and the newest site can be applied before any catalog goes out', async () => {
    const lost = await startServerInProcess();
    const hosts = await joinManyScripted(lost, ['a', 'b']);
    const rollout = { canary: 1, soak: '1h' };
    await lost.apply({ ...motd('open'), rollout }, '');
    await expect.poll(hosts[0].revisions).toEqual({ 'default/app': 1 });
    const server = await restoreInPlaceOf(lost, await backUp(lost));
    for (const host of hosts) await host.connect();
    const late = await joinScripted(server, 'c');

    expect(await server.rollout()).toMatchObject({ state: 'paused', step: 1 });
    expect((await server.api.send('POST /namespaces/default/rollout/resume')).body.code).toBe('restored');
    await server.api.call('POST /namespaces/default/rollout/abort');
    await server.apply({ ...motd('newest'), rollout }, '');
    expect(await server.rollout()).toMatchObject({ revision: 2, state: 'completed' });
    expect(await server.states()).toEqual({ a: 'ahead', b: 'ahead', c: 'ahead' });
    expect(await server.metric('trueup_catalogs_sent_total')).toBe(0);
    await server.api.call('POST /resync');
    for (const host of [...hosts, late]) await expect.poll(() => host.catalog?.policies[0]?.revision).toBe(2);
  });

  test('keeps nobody waiting for a catch-up, which can only begin after the resync', async () => {
    const lost = await startServerInProcess();
    const [, late] = await joinManyScripted(lost, ['a', 'b']);
    const rollout = { canary: 1 };
    await lost.apply({ ...motd('one'), rollout });
    await late.disconnect();
    await expect.poll(lost.states).toMatchObject({ b: 'converged offline' });
    await lost.apply({ ...motd('two'), rollout });
    await lost.apply({ ...motd('three'), rollout });
    const server = await restoreInPlaceOf(lost, await backUp(lost));

    expect((await server.rollback({}, 'wait&timeout=10s')).progress.settled).toBe(true);
  });

  test('that nobody reads holds up no apply, and gives its place back when it is dropped', async () => {
    const server = await startServerInProcess();
    await server.apply(folder({ 'site.json': JSON.stringify(motd('')), 'files/large': randomBytes(16_000_000) }));
    const { url, ca, token } = server.config;
    const headers = { authorization: `Bearer ${token}` };
    const begin = async () =>
      (await once(request(`${url}/api/v1/backups`, { method: 'POST', ca, headers }).end(), 'response'))[0];
    const unread = [await begin(), await begin()];

    await server.apply(motd('meanwhile'));
    expect((await server.api.send('POST /backups')).status).toBe(429);
    for (const each of unread) each.destroy();

    await expect.poll(async () => (await begin()).destroy().statusCode).toBe(200);
    if (!server.database) return;
    const snapshots = `select from pg_stat_activity where state = 'idle in transaction' and query like 'fetch %'`;
    await expect.poll(() => queryStore(server, snapshots)).toEqual([]);
  });

  test('that is not whole restores nothing, and one that is overwrites nothing', async () => {
    const server = await startServerInProcess();
    await server.apply(motd('saved'));
    const saved = await backUp(server);
    const bytes = readFileSync(saved);
    const [broken, dataDir] = [`${saved}.broken`, temporaryFolder()];
    const garbled = gzipSync(gunzipSync(bytes).toString().replace('"counters"', '"cuonters"') + '\n'.repeat(1e6));
    const target = { dataDir, database: await databaseOfTest(dataDir) };

    for (const content of [
      bytes.subarray(0, -4),
      bytes.subarray(0, bytes.length >> 1),
      bytes.map((byte, index) => (index === bytes.length - 100 ? ~byte : byte)),
      Buffer.concat([garbled.subarray(0, -8), bytes.subarray(-8)]),
      gzipSync(gunzipSync(bytes).toString().replace(/.*\n$/, '')),
      gzipSync('{}\n'),
      'text',
      '',
    ]) {
      writeFileSync(broken, content);
      await expect(restore({ file: broken, ...target })).rejects.toThrow(/is not a whole backup/);
      expect(readdirSync(dataDir)).toEqual([]);
    }
    await expect(restore({ file: `${saved}.missing`, ...target })).rejects.toThrow(/can't be read \(ENOENT\)/);
    await restore({ file: saved, ...target });
    await expect(restore({ file: saved, ...target })).rejects.toMatchObject({ code: 'store-exists' });
    const other = await startServerInProcess();
    await expect(restore({ file: saved, dataDir: other.dataDir })).rejects.toThrow(/never overwritten/);
  });
});

test('a download that ends early leaves the older backup in place', async () => {
  const cwd = temporaryFolder();
  const server = createServer((_request, response) => response.end(gzipSync('{}\n'))).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const config = { url: `http://127.0.0.1:${server.address().port}`, token: 'any', ca: '' };
  writeFileSync(path.join(cwd, 'admin.json'), JSON.stringify(config));
  writeFileSync(path.join(cwd, 'saved.gz'), 'older');

  const ended = await trueupIn({ cwd, env: { TRUEUP_CONFIG: 'admin.json' } }).run('backup', 'saved.gz');

  expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining('did not arrive whole') });
  expect(readdirSync(cwd).sort()).toEqual(['admin.json', 'saved.gz']);
  expect(readFileSync(path.join(cwd, 'saved.gz'), 'utf8')).toBe('older');
});

describeWithPostgres('moving to PostgreSQL', (postgres) => {
  test('keeps everything, needs no resync, and leaves no way to start on the wrong database', async () => {
    const old = await startServerInProcess({ database: undefined });
    const { dataDir } = old;
    const [host] = await joinManyScripted(old, ['web']);
    await old.apply(motd('on SQLite'));
    const [database, events] = [await postgres().createDatabase(), await old.events()];
    await expect(moveStore(dataDir, database)).rejects.toThrow(/Another server is using/);
    await old.stop();
    await expect(startServerInProcess({ dataDir, database })).rejects.toThrow(/move-store/);

    const moved = await trueupIn().json('move-store', '--data-dir', dataDir, '--database', database);

    expect([moved.hosts, existsSync(moved.formerStore)]).toEqual([1, true]);
    await expect(old.start()).rejects.toThrow(/Pass its --database/);
    const server = await startServerInProcess({ dataDir, database, listen: addressOf(old) });
    await host.connect();
    await server.apply(motd('on PostgreSQL'));
    expect(host.revisions()).toEqual({ 'default/app': 2 });
    expect((await server.events()).slice(0, events.length)).toEqual(events);
    expect(await server.events('type=revision.applied')).toHaveLength(2);
  });
});

import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { restore } from '@trueup/server/backup/restore';
import { systemClock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { expect, onTestFinished, test, vi } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { queryStore } from '../support/query-store.ts';
import { joinRunners, runsOf } from '../support/scripted-runs.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

/** Sets the servers' wall clock forward. */
function skipAhead(ms: number) {
  const now = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + ms);
  onTestFinished(() => now.mockRestore());
}

const untilHeld = (runner, id: string) => expect.poll(() => runner.held.has(id)).toBe(true);

describeOnBothDatabases('a run under way', () => {
  test('goes on after a restart, which makes no host look offline or silent', async () => {
    const server = await startServerInProcess();
    const [runs, [a, b]] = [runsOf(server), await joinRunners(server, ['a', 'b'])];
    const id = await runs.start({ batch: 1, timeout: '1s' });
    await untilHeld(a, id);
    await server.stop();
    skipAhead(limits.runStartMs + 2 * limits.runResultGraceMs);
    await server.start();

    const deadline = async () => (await queryStore(server, `select due_at from run_hosts where host = 'a'`))[0].due_at;
    await expect.poll(async () => Number(await deadline())).toBeGreaterThan(systemClock.now());
    expect(await runs.statuses(id)).toEqual({ a: 'running', b: 'waiting' });
    await a.connect();
    await a.finish(id);
    expect(await runs.statuses(id)).toEqual({ a: 'succeeded', b: 'waiting' });
    await b.connect();
    await untilHeld(b, id);
    await b.finish(id);
    expect((await runs.ended(id)).state).toBe('succeeded');
    expect([a.orders.length, b.orders.length]).toEqual([1, 1]);
  });

  test("keeps a silent host's place until its result comes, and gives up on the rest when it expires", async () => {
    const server = await startServerInProcess();
    const [runs, [a]] = [runsOf(server), await joinRunners(server, ['a'])];
    const [, c] = await joinRunners(server, ['b', 'c'], { pulls: false });
    await server.apply({ tasks: { job: { steps: [file('/a', 'a')] } } });
    const id = await runs.start({ task: 'job', batch: 2, maxFailed: 3, timeout: '1s' });
    await untilHeld(a, id);
    a.report(id, { status: 'running', steps: [{ resource: 'file:/a', status: 'running' }] });
    await expect.poll(async () => (await runs.show(id)).hosts[0].steps).toHaveLength(1);
    expect(a.orders[0].expiresAt).toBe(Date.parse((await runs.show(id)).expiresAt));

    skipAhead(limits.runStartMs + 2 * limits.runResultGraceMs);
    await expect.poll(() => runs.statuses(id)).toEqual({ a: 'unknown', b: 'waiting', c: 'waiting' });
    expect((await runs.show(id)).hosts[0].steps).toMatchObject([{ status: 'unknown' }]);
    expect((await c.pull()).orders).toEqual([]);
    await a.finish(id, { status: 'timed-out' });
    await c.host.link.next('runs-changed');
    skipAhead(2 * limits.runSlackMs);
    expect((await c.pull()).orders).toEqual([]);
    expect(await runs.ended(id)).toMatchObject({ message: 'The run expired.', counts: { 'timed-out': 1, expired: 2 } });
  });

  test('is in a backup, and goes no further after a restore', async () => {
    const lost = await startServerInProcess();
    const [a, b, c] = await joinRunners(lost, ['a', 'b', 'c']);
    const runs = runsOf(lost);
    const id = await runs.start({ batch: 1 });
    await untilHeld(a, id);
    await a.finish(id, { stdout: 'kept' });
    await untilHeld(b, id);
    const saved = path.join(temporaryFolder(), 'backup.gz');
    writeFileSync(saved, (await lost.api.send('POST /backups')).bytes);
    await lost.stop();

    const dataDir = temporaryFolder();
    await restore({ file: saved, dataDir, database: await databaseOfTest(dataDir) });
    const server = await startServerInProcess({ dataDir, listen: new URL(lost.config.url).host });
    expect(await runs.show(id)).toMatchObject({
      state: 'failed',
      hosts: [{ status: 'succeeded', stdout: 'kept' }, { status: 'unknown' }, { status: 'unknown' }],
    });
    c.pulls = false;
    await Promise.all([b.connect(), c.connect()]);
    await server.api.call('POST /resync', {});
    await b.finish(id);
    expect((await c.pull()).orders).toEqual([]);
    expect(await runs.statuses(id)).toEqual({ a: 'succeeded', b: 'succeeded', c: 'unknown' });
  });

  test('outlives retention, which removes those that have ended', async () => {
    const server = await startServerInProcess({ retention: { runsMs: 3_600_000 } });
    const [runs, [a]] = [runsOf(server), await joinRunners(server, ['a'])];
    const prune = async () => (await server.api.call('POST /prune')).pruned.runs;
    const finished = async () => {
      const id = await runs.start();
      await untilHeld(a, id);
      await a.finish(id);
      return id;
    };
    await finished();
    const open = await runs.start({ timeout: '1d' });
    await untilHeld(a, open);
    expect(await prune()).toBe(0);
    skipAhead(2 * 3_600_000);
    expect(await prune()).toBe(1);

    // Past the limit on output, the oldest go however young they are.
    const [, newest] = [await finished(), await finished()];
    await queryStore(
      server,
      `update runs set record = replace(record, '"chars":', '"chars":${limits.storedRunChars}')`,
    );
    expect(await prune()).toBe(1);
    expect((await server.api.call('GET /runs')).runs.map(({ id }) => id)).toEqual([newest, open]);
    expect(await queryStore(server, 'select run from run_hosts')).toHaveLength(2);
  });
});

describeWithPostgres('a run on several servers', () => {
  test('reaches the hosts of each, and outlives the server that started it', async () => {
    // No heartbeat comes in time, so only hints can have crossed.
    const options = { heartbeatMs: 3_600_000 };
    const first = await startServerInProcess(options);
    const second = await startServerInProcess({
      ...options,
      dataDir: folderWithKeyOf(first),
      database: first.database,
    });
    const [[a], [b, c]] = [await joinRunners(first, ['a']), await joinRunners(second, ['b', 'c'])];
    const id = await runsOf(first).start({ batch: 1 });
    await untilHeld(a, id);
    await a.finish(id);
    await untilHeld(b, id);
    await first.stop();

    await b.finish(id);
    await untilHeld(c, id);
    await c.finish(id);
    expect((await runsOf(second).ended(id)).counts).toEqual({ succeeded: 3 });
  });
});

test("a task's file goes only to a host that has its order, and retention keeps it meanwhile", async () => {
  const server = await startServerInProcess({ retention: { history: 1, plansMs: 1 } });
  const [runs, [a, b]] = [runsOf(server), await joinRunners(server, ['a', 'b'])];
  const tool = randomBytes(100_000);
  const site = {
    tasks: { ship: { batch: 1, timeout: '10d', steps: [{ type: 'file', name: '/tool', source: 'tool' }] } },
  };
  await server.apply(folder({ 'site.json': JSON.stringify(site), 'files/tool': tool }));
  const id = await runs.start({ task: 'ship' });
  await untilHeld(a, id);
  const download = async ({ host }) => {
    const headers = { authorization: `Bearer ${host.link.greeting.downloadToken}` };
    return (await exchange(server.config, `${agentPaths.blobs}/${sha256(tool)}`, { headers })).status;
  };
  const prune = async () => (await server.api.call('POST /prune')).pruned.files;

  for (const text of ['one', 'two', 'three']) await server.apply(siteOf(file('/etc/motd', text)));
  skipAhead(2 * limits.claimMs);
  // The site with "one" goes. The history needs the next two, and only the run needs the first.
  expect(await prune()).toBe(1);
  expect([await download(a), await download(b)]).toEqual([200, 404]);
  await a.finish(id);
  await untilHeld(b, id);
  expect([await download(a), await download(b)]).toEqual([404, 200]);
  await b.finish(id);
  expect(await prune()).toBe(2);
});

test('a heartbeat tells a host of an order whose hint it has missed', async () => {
  const server = await startServerInProcess({ heartbeatMs: 2000 });
  const [{ host }] = await joinRunners(server, ['a'], { pulls: false });
  const flags = [];
  host.link.on('heartbeat', ({ runs }) => {
    flags.push(runs);
    host.link.send({ type: 'heartbeat' });
  });
  await runsOf(server).start();
  await expect.poll(() => flags.at(-1)).toBe(true);
});

test('a real agent runs a command once, and stops one that is cancelled', async () => {
  const server = await startServerInProcess();
  const agent = await startAgentInProcess(temporaryFolder(), 'web', await server.joinToken());
  onTestFinished(agent.stop);
  await expect.poll(server.states).toEqual({ web: 'converged' });
  const [runs, log] = [runsOf(server), agent.pathOf('log')];

  const failing = await runs.start({ command: `echo once >> ${log}; echo out; echo err >&2; exit 3` });
  expect((await runs.ended(failing)).hosts).toMatchObject([
    { status: 'failed', exitCode: 3, stdout: 'out\n', stderr: 'err\n' },
  ]);
  const slow = await runs.start({ command: `echo slow >> ${log}; sleep 600` });
  await expect.poll(() => readFileSync(log, 'utf8')).toBe('once\nslow\n');
  await runs.cancel(slow);
  expect(await runs.ended(slow)).toMatchObject({ state: 'cancelled', counts: { cancelled: 1 } });
});

import { expect, test } from 'vitest';
import { joinReader } from '../support/scripted-reader.ts';
import { joinRunners, runsOf } from '../support/scripted-runs.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy } from '../support/sites.ts';
import { withToken } from '../support/teams.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const serving = "{{ fleet('web-*') | rejectattr('draining') | map(attribute='name') | join(' ') }}";
const steps = [{ type: 'exec', name: 'restart', command: 'true' }];
const failed = { status: 'failed', exitCode: 1 };

/** Three web hosts behind a balancer, and a task that drains them. */
async function startTier(task = {}, serverOptions = {}) {
  const server = await startServerInProcess(serverOptions);
  const lb = await joinReader(server, 'lb');
  const web = await joinRunners(server, ['web-1', 'web-2', 'web-3']);
  await server.apply({
    policies: { balance: policy([file('/list', serving)], { target: 'lb' }) },
    tasks: { restart: { drain: true, batch: 1, steps, ...task } },
  });
  const runs = runsOf(server);
  return {
    ...{ server, lb, web, runs },
    start: (fields = {}) => runs.start({ target: 'web-*', task: 'restart', ...fields }),
    /** Waits for the host's order, and ends it. The balancer must have taken the host out by then. */
    async turn(host, id: string, result = {}) {
      await expect.poll(() => host.held.has(id)).toBe(true);
      expect(lb.has('/list')).not.toContain(host.name);
      await host.finish(id, result);
    },
    draining: async () => (await server.status()).flatMap(({ name, draining }) => (draining ? name : [])),
    async lbAway() {
      await lb.disconnect();
      await expect.poll(async () => (await server.show('lb')).connected).toBe(false);
    },
  };
}

describeOnBothDatabases('a task that drains', () => {
  test('takes each host out before its order, and the next only when it is back, also across a restart', async () => {
    const { server, lb, web, runs, start, turn, lbAway, draining } = await startTier();
    const id = await start();
    await expect.poll(() => web[0].held.has(id)).toBe(true);
    expect((await runs.show(id)).hosts[0]).toMatchObject({ status: 'running', drained: true });
    await lbAway();
    await turn(web[0], id);
    await expect.poll(async () => (await server.api.call('GET /hosts/web-1/drain')).waitingFor).toHaveLength(1);
    expect(await draining()).toEqual([]);

    await server.stop();
    await server.start();
    for (const host of [...web, lb]) await host.connect();
    for (const host of web.slice(1)) await turn(host, id);
    expect((await runs.ended(id)).state).toBe('succeeded');
    const all = 'web-1 web-2 web-3';
    expect(lb.seen['/list']).toEqual([all, 'web-2 web-3', all, 'web-1 web-3', all, 'web-1 web-2', all]);
  });

  test('leaves a failed host drained, stops when such hosts fill the batch, and begins with them next time', async () => {
    const { lb, web, runs, start, turn, draining } = await startTier({ max_failed: '100%' });
    const first = await start();
    await turn(web[0], first);
    await turn(web[1], first, failed);
    expect(await runs.ended(first)).toMatchObject({
      message: expect.stringContaining('fill its batch'),
      hosts: [{ status: 'succeeded' }, { status: 'failed', drained: true }, { status: 'skipped' }],
    });
    expect(await draining()).toEqual(['web-2']);

    const second = await start();
    for (const host of [web[1], web[0], web[2]]) await turn(host, second);
    expect((await runs.ended(second)).state).toBe('succeeded');
    expect(await draining()).toEqual([]);
    expect((await runs.show(first)).hosts[1].drained).toBeUndefined();
    expect(lb.seen['/list'].filter((list) => list.split(' ').length < 2)).toEqual([]);
  });
});

test('a host that was left drained counts against later runs, also when it is offline and its run is pruned', async () => {
  const { server, web, runs, start, turn, draining } = await startTier({}, { retention: { runsMs: 1 } });
  const first = await start({ target: 'web-2' });
  await turn(web[1], first, failed);
  await expect.poll(async () => (await server.api.call('POST /prune')).pruned.runs).toBe(1);
  await web[1].disconnect();
  await expect.poll(async () => (await server.show('web-2')).connected).toBe(false);

  const second = await start();
  await expect.poll(async () => web[0].held.has(second) || (await runs.show(second)).state !== 'running').toBe(true);
  expect(await runs.show(second)).toMatchObject({
    message: expect.stringContaining('fill its batch'),
    counts: { skipped: 3 },
  });

  const third = await start({ waitOffline: '1h' });
  expect((await runs.show(third)).message).toContain('to come online');
  await web[1].connect();
  for (const host of [web[1], web[0], web[2]]) await turn(host, third);
  expect([(await runs.ended(third)).state, await draining()]).toEqual(['succeeded', []]);
});

test('a run says so when a drain changed no catalog', async () => {
  const { server, runs, start } = await startTier();
  const [db] = await joinRunners(server, ['db']);
  const id = await start({ target: 'db' });
  await expect.poll(() => db.held.has(id)).toBe(true);
  await db.finish(id);
  expect((await runs.ended(id)).hosts).toMatchObject([
    { status: 'succeeded', message: expect.stringContaining("changed no host's catalog") },
  ]);
});

test("a runner can't drain a tier by failing on one host after another", async () => {
  const { server, web, runs, turn } = await startTier();
  const runner = runsOf(await withToken(server, { role: 'runner', tasks: ['restart'] }));
  const first = await runner.start({ target: 'web-1', task: 'restart' });
  await turn(web[0], first, failed);
  await runs.ended(first);

  const { body } = await runner.tryStart({ target: 'web-2', task: 'restart' });
  expect(body).toMatchObject({ code: 'left-drained', detail: expect.stringContaining('web-1') });
  await turn(web[0], await runner.start({ target: 'web-*', task: 'restart' }));
});

test('a drain that times out skips its host, names the reader and is undone', async () => {
  const { web, runs, start, lbAway, draining } = await startTier({ drain_timeout: '3s' });
  await lbAway();
  const run = await runs.ended(await start({ target: 'web-1' }));
  expect(run.hosts).toMatchObject([{ status: 'skipped', message: expect.stringContaining('lb (balance: offline)') }]);
  expect([await draining(), web[0].orders]).toEqual([[], []]);
});

test("an operator's drain outlasts the run, and an operator's undrain gives it a failed host's place", async () => {
  const { server, web, runs, start, turn, draining } = await startTier({ batch: 2, max_failed: 1 });
  await server.api.call('POST /hosts/web-3/drain');
  const id = await start();
  await turn(web[0], id, failed);
  await expect.poll(() => web[1].held.has(id)).toBe(true);
  expect((await runs.show(id)).hosts[2]).toMatchObject({ status: 'waiting', stdout: '' });
  expect(web[2].orders).toEqual([]);

  await server.api.call('POST /hosts/web-1/undrain');
  for (const host of [web[2], web[1]]) await turn(host, id);
  expect((await runs.ended(id)).counts).toEqual({ failed: 1, succeeded: 2 });
  expect(await draining()).toEqual(['web-3']);
});

test('a cancel undrains a host that has not begun, and leaves one drained whose steps it cut short', async () => {
  const { web, runs, start, turn, lbAway, draining } = await startTier();
  const cut = await start({ target: 'web-1' });
  await expect.poll(() => web[0].held.has(cut)).toBe(true);
  await runs.cancel(cut);
  await turn(web[0], cut, { status: 'cancelled' });
  expect((await runs.ended(cut)).hosts).toMatchObject([{ status: 'cancelled', drained: true }]);

  await lbAway();
  const early = await start({ target: 'web-2' });
  await expect.poll(draining).toEqual(['web-1', 'web-2']);
  await runs.cancel(early);
  expect((await runs.ended(early)).state).toBe('cancelled');
  expect([await draining(), web[1].orders]).toEqual([['web-1'], []]);
});

test('with spread, one zone is finished before the next begins, whoever is back first after a restart', async () => {
  const server = await startServerInProcess();
  const [a, c, e] = await joinRunners(server, ['a', 'c', 'e'], { labels: { zone: 'x' } });
  const [b, d] = await joinRunners(server, ['b', 'd'], { labels: { zone: 'y' } });
  await server.apply({ tasks: { restart: { batch: 2, spread: 'zone', steps } } });
  const runs = runsOf(server);
  const id = await runs.start({ task: 'restart' });
  const running = () => [a, b, c, d, e].filter(({ held }) => held.has(id)).map(({ name }) => name);
  await expect.poll(running).toEqual(['a', 'c']);

  await server.stop();
  await server.start();
  for (const host of [a, b, c, d]) await host.connect();
  for (const host of [a, c]) await host.finish(id);
  await e.connect();
  await expect.poll(running).toEqual(['e']);
  await e.finish(id);
  await expect.poll(running).toEqual(['b', 'd']);
});

import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { joinScripted, numbered } from '../support/scripted-agent.ts';
import { joinRunner, joinRunners, runsOf } from '../support/scripted-runs.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { createTeam, withToken } from '../support/teams.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const echoesName = (_order, name) => ({ stdout: `${name}\n` });

async function fleetOf(names: string[], options = {}) {
  const server = await startServerInProcess();
  return { server, runs: runsOf(server), hosts: await joinRunners(server, names, options) };
}

const untilOffline = (server, name: string) => expect.poll(async () => (await server.show(name)).connected).toBe(false);

describeOnBothDatabases('a run', () => {
  test('gives its command to the hosts that the target matches, with no site, and keeps what they print', async () => {
    const { server, runs, hosts } = await fleetOf(['web-1', 'web-2', 'db'], { answer: echoesName });
    const id = await runs.start({ target: 'web-*', command: ['id', '-u'], user: 'nobody', timeout: '90s' });

    expect(await runs.ended(id)).toMatchObject({
      ...{ state: 'succeeded', counts: { succeeded: 2 }, batch: 2, timeout: '1m30s', by: 'admin' },
      hosts: [
        { name: 'web-1', status: 'succeeded', exitCode: 0, stdout: 'web-1\n' },
        { name: 'web-2', status: 'succeeded', exitCode: 0, stdout: 'web-2\n' },
      ],
    });
    expect(hosts.map(({ orders }) => orders.length)).toEqual([1, 1, 0]);
    const [order] = hosts[0].orders;
    expect(order).toMatchObject({ run: id, digest: sha256(order.body), timeoutMs: 90_000 });
    expect(JSON.parse(order.body).resources).toMatchObject([
      { type: 'exec', spec: { command: ['id', '-u'], user: 'nobody', timeout: '1m30s' } },
    ]);

    const { entries } = await server.api.call('GET /audit?action=/runs');
    expect(entries).toMatchObject([{ details: { made: { run: id, target: 'web-*', command: ['id', '-u'] } } }]);
    expect(await server.events('type=run.')).toMatchObject([
      { type: 'run.started', data: { run: id, hosts: 2 } },
      { type: 'run.ended', data: { run: id, state: 'succeeded' } },
    ]);
    expect(await server.metric('trueup_run_results_total{status="succeeded"}')).toBe(2);
    const listed = async (query: string) => (await server.api.call(`GET /runs?${query}`)).runs.map((run) => run.id);
    expect([await listed('host=web-1'), await listed('host=db')]).toEqual([[id], []]);
  });

  test('refuses a bad request, and starts nothing', async () => {
    const { server, runs } = await fleetOf(['web']);
    const refusals = [
      [{ target: 'web,wbe' }, '"wbe" matches no host'],
      [{ command: undefined }, 'needs a command or a task'],
      [{ command: 'true', task: 'patch' }, 'has both'],
      [{ command: [''] }, 'program is empty'],
      [{ params: {} }, 'only with a task'],
      [{ batch: 0 }, 'at least one host'],
      [{ timeout: '0s' }, 'more than 0s'],
      [{ waitOffline: '31d' }, '30d at most'],
      [{ command: 'x'.repeat(limits.runRequestChars) }, 'characters at most'],
    ];
    for (const [fields, detail] of refusals)
      expect(await runs.tryStart(fields)).toMatchObject({
        status: 400,
        body: { detail: expect.stringContaining(detail) },
      });
    expect((await server.api.call('GET /runs')).runs).toEqual([]);
  });

  test('starts only as it was previewed, and once for a key', async () => {
    const { server, runs } = await fleetOf(['a']);
    const { digest } = await runs.preview();
    const id = await runs.start({ previewed: digest, key: 'k' });
    const [late] = await joinRunners(server, ['b']);

    expect(await runs.start({ previewed: digest, key: 'k' })).toBe(id);
    expect((await runs.tryStart({ previewed: digest })).body.code).toBe('preview-outdated');
    expect((await runs.tryStart({ key: 'k', command: 'reboot' })).body.code).toBe('key-in-use');
    const twins = await Promise.all([1, 2, 3].map(() => runs.start({ target: 'a', key: 'other' })));
    expect(new Set(twins).size).toBe(1);

    // A host outside the run's set can't report its way in.
    await late.finish(id);
    expect(Object.keys(await runs.statuses(id))).toEqual(['a']);
    expect(late.orders).toEqual([]);
  });

  test('lists the hosts that are old, held or offline, and sends them nothing', async () => {
    const { server, runs, hosts } = await fleetOf(['fine', 'held', 'offline'], { answer: echoesName });
    const old = await joinScripted(server, 'old', { hello: { version: '0.1.0' } });
    await server.api.call('POST /hosts/held/pause', { reason: 'disk swap', for: '1h' });
    await hosts[2].disconnect();
    await untilOffline(server, 'offline');

    const preview = await runs.preview();
    const run = await runs.ended(await runs.start());
    expect(run).toMatchObject({ state: 'failed', counts: { succeeded: 1, skipped: 3 } });
    expect(run.hosts.map(({ message }) => message)).toEqual([
      undefined,
      expect.stringContaining('held'),
      'It is offline.',
      expect.stringMatching(/0\.1\.0.*unable/),
    ]);
    expect(preview.hosts.map(({ skipped }) => skipped)).toEqual(run.hosts.map(({ message }) => message));
    expect(hosts[1].orders).toEqual([]);
    await old.report();
    expect(old.link.inbox.filter(({ type }) => type.startsWith('run'))).toEqual([]);
  });

  test('waits for an offline host without holding up the others, until that expires', async () => {
    const { server, runs, hosts } = await fleetOf(['a', 'b'], { answer: echoesName });
    await hosts[0].disconnect();
    await untilOffline(server, 'a');
    const brief = await runs.start({ waitOffline: '100ms' });
    const patient = await runs.start({ waitOffline: '1h', batch: 1 });

    await runs.ended(brief);
    await expect.poll(() => runs.statuses(patient)).toEqual({ a: 'waiting', b: 'succeeded' });
    await hosts[0].connect();
    expect((await runs.ended(patient)).state).toBe('succeeded');
    expect(await runs.statuses(brief)).toEqual({ a: 'expired', b: 'succeeded' });
    expect(hosts[0].orders.map(({ run }) => run)).toEqual([patient]);
  });

  test('slides its batch along, and stops past its failures', async () => {
    const { runs, hosts } = await fleetOf(['a', 'b', 'c', 'd', 'e']);
    const [a, b, c, d, e] = hosts;
    const id = await runs.start({ batch: '40%', maxFailed: 1 });
    const running = () => hosts.filter(({ held }) => held.has(id)).map(({ name }) => name);

    await expect.poll(running).toEqual(['a', 'b']);
    await b.finish(id, { status: 'failed', exitCode: 3 });
    await expect.poll(running).toEqual(['a', 'c']);
    await c.finish(id, { status: 'timed-out', exitCode: undefined });
    expect(await runs.show(id)).toMatchObject({
      state: 'running',
      message: expect.stringContaining('2 hosts had failed'),
    });
    await a.finish(id);

    expect((await runs.ended(id)).hosts.map(({ status, exitCode }) => [status, exitCode])).toEqual([
      ['succeeded', 0],
      ['failed', 3],
      ['timed-out', null],
      ['skipped', null],
      ['skipped', null],
    ]);
    expect([...d.orders, ...e.orders]).toEqual([]);
  });

  test('that is cancelled begins on no other host, and ends when those that ran have stopped', async () => {
    const { server, runs, hosts } = await fleetOf(['a', 'b']);
    const id = await runs.start({ batch: 1 });
    await expect.poll(() => hosts[0].held.has(id)).toBe(true);

    expect(await runs.cancel(id)).toMatchObject({ state: 'running', counts: { running: 1, cancelled: 1 } });
    await expect.poll(() => hosts[0].cancels.has(id)).toBe(true);
    await hosts[0].finish(id, { status: 'cancelled' });
    expect(await runs.ended(id)).toMatchObject({ state: 'cancelled', counts: { cancelled: 2 } });
    expect(hosts[1].orders).toEqual([]);
    const { entries } = await server.api.call('GET /audit?action=cancel');
    expect(entries).toMatchObject([{ namespace: 'default', outcome: 'succeeded' }]);
  });

  test('goes again only to the journal that it went to, while that has never said that it has it', async () => {
    const { runs, hosts } = await fleetOf(['forgets', 'replaced'], { pulls: false });
    const [forgets, replaced] = hosts;
    const id = await runs.start();
    const { orders } = await forgets.pull();
    await forgets.disconnect();
    await forgets.connect();
    expect(forgets.host.link.greeting.runs).toBe(true);
    expect((await forgets.pull()).orders).toEqual(orders);
    forgets.report(id, { status: 'running' });
    expect((await forgets.pull([id])).orders).toEqual([]);
    expect((await forgets.pull([])).orders).toEqual([]);

    expect((await replaced.pull()).orders).toHaveLength(1);
    replaced.journal = 'another';
    expect((await replaced.pull()).orders).toEqual([]);
    expect((await runs.ended(id)).counts).toEqual({ unknown: 2 });
  });

  test('stores a result once, and lets a late one replace an unknown', async () => {
    const { server, runs, hosts } = await fleetOf(['a'], { pulls: false });
    const [a] = hosts;
    const id = await runs.start();
    await a.pull();
    a.journal = 'another';
    await a.pull();
    const first = await server.api.call(`GET /runs/${id}/results`);
    expect(first).toMatchObject({ done: true, hosts: [{ status: 'unknown' }], run: { state: 'failed' } });

    await a.finish(id, { stdout: 'late \0 \ud800' });
    await a.finish(id, { status: 'failed', stdout: 'again' });
    expect(await server.api.call(`GET /runs/${id}/results?after=${first.position}`)).toMatchObject({
      hosts: [{ status: 'succeeded', stdout: 'late \0 \ud800' }],
      run: { state: 'succeeded', counts: { succeeded: 1 } },
      position: first.position + 1,
    });
  });

  test('gives a host no more orders than it may hold, and the rest as it makes room', async () => {
    const { runs, hosts } = await fleetOf(['a']);
    const ids = [];
    for (let count = 0; count <= limits.runsPerHost; count++) ids.push(await runs.start());
    await expect.poll(() => hosts[0].orders.length).toBe(limits.runsPerHost);
    expect(await runs.statuses(ids.at(-1))).toEqual({ a: 'waiting' });
    await hosts[0].finish(ids[0]);
    await expect.poll(() => hosts[0].orders.map(({ run }) => run)).toEqual(ids);
  });

  test("ends a removed host's part, and gives none of it to the next holder of its name", async () => {
    const { server, runs, hosts } = await fleetOf(['a', 'b', 'c']);
    const id = await runs.start({ batch: 1 });
    await expect.poll(() => hosts[0].held.has(id)).toBe(true);
    for (const name of ['b', 'a']) await server.api.call(`DELETE /hosts/${name}`);
    const newcomers = [await joinRunner(server, 'a'), await joinRunner(server, 'b')];
    await newcomers[0].finish(id);

    await expect.poll(() => hosts[2].held.has(id)).toBe(true);
    await hosts[2].finish(id);
    await runs.ended(id);
    expect(await runs.statuses(id)).toEqual({ a: 'unknown', b: 'skipped', c: 'succeeded' });
    expect(newcomers.flatMap(({ orders }) => orders)).toEqual([]);
  });

  test('follows a host that is renamed while it runs', async () => {
    const { server, runs, hosts } = await fleetOf(['a', 'b']);
    const id = await runs.start({ batch: 1 });
    await expect.poll(() => hosts[0].held.has(id)).toBe(true);
    for (const [from, name] of Object.entries({ a: 'x', b: 'a' })) {
      const { digest } = await server.api.call(`POST /hosts/${from}/rename`, { name, preview: true });
      await server.api.call(`POST /hosts/${from}/rename`, { name, confirm: digest });
    }
    for (const host of hosts) await host.connect();

    await hosts[0].finish(id, { stdout: 'first' });
    await expect.poll(() => hosts[1].held.has(id)).toBe(true);
    await hosts[1].finish(id, { stdout: 'second' });
    expect((await runs.ended(id)).hosts).toMatchObject([
      { name: 'a', stdout: 'second' },
      { name: 'x', stdout: 'first' },
    ]);
  });

  test('shows its output to operators and not to viewers, and nothing to another namespace', async () => {
    const secret = { stdout: 'hunter2', stderr: 'hunter2', message: 'It said hunter2.', status: 'failed', exitCode: 1 };
    const { server, runs } = await fleetOf(['a'], { answer: () => secret });
    const id = await runs.start();
    expect((await runs.ended(id)).hosts).toMatchObject([secret]);

    const viewer = await withToken(server, { name: 'viewer', role: 'viewer' });
    const shown = [await runsOf(viewer).show(id), await viewer.api.call(`GET /runs/${id}/results`)];
    expect(shown).toMatchObject([{ outputHidden: true, hosts: [{ exitCode: 1 }] }, { hosts: [{ status: 'failed' }] }]);
    expect(JSON.stringify([shown, await server.events()])).not.toContain('hunter2');

    const team = await createTeam(server, 'team');
    expect((await team.api.call('GET /runs')).runs).toEqual([]);
    for (const route of [`GET /runs/${id}`, `GET /runs/${id}/results`, `POST /runs/${id}/cancel`])
      expect((await team.api.send(route)).status).toBe(404);
    expect((await runsOf(team, 'team').tryStart({ target: 'a' })).status).toBe(400);
  });

  test('has shorter pages where the output is large, and they leave no host out', async () => {
    // As JSON, each of these takes six characters.
    const text = '\x01'.repeat(limits.runOutputChars);
    const names = numbered('h', 7);
    const { server, runs } = await fleetOf(names, { answer: () => ({ stdout: text, stderr: text }) });
    const id = await runs.start();
    const first = await runs.ended(id);
    const second = await runs.show(id, `cursor=${first.nextCursor}`);
    expect([...first.hosts, ...second.hosts].map(({ name }) => name)).toEqual(names);
    expect([first.hosts.length < names.length, second.nextCursor]).toEqual([true, undefined]);

    const head = await server.api.call(`GET /runs/${id}/results`);
    const tail = await server.api.call(`GET /runs/${id}/results?after=${head.position}`);
    expect([head.done, tail.done]).toEqual([false, true]);
    expect([...head.hosts, ...tail.hosts].map(({ name }) => name).sort()).toEqual(names);
  });
});

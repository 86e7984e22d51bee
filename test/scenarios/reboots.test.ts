import { systemClock } from '@trueup/shared/clock';
import { randomId } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import type { Operator } from '../support/operator.ts';
import { joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file } from '../support/sites.ts';
import { createTeam } from '../support/teams.ts';

const policyOf = (content: string) => ({
  target: 'all',
  resources: [file('/grub', content, { notify: ['reboot:now'] }), { type: 'reboot', name: 'now', on_notify: true }],
});
const siteWith = (content: string, rollout?) => ({ policies: { os: policyOf(content) }, rollout });

/** A scripted host that speaks of reboots as an agent does. With `rebootsOnChange`, each new body of a policy calls for one. */
async function joinRebooting(server: Operator, name: string) {
  const link = await joinScripted(server, name, { hello: { features: ['runs'] } });
  await expect.poll(() => link.catalog).toBeDefined();
  await link.reported;
  const plain = link.report;
  let digests = '';
  const host = {
    link,
    boot: 1,
    reboot: undefined,
    status: 'converged',
    /** The statuses of single policies, by name. */
    statuses: {},
    rebootsOnChange: false,
    hasTurn: () => host.reboot !== undefined && link.catalog.rebootTurn === host.reboot.id,
    async ask(...policies: string[]) {
      want(policies);
      await link.report();
    },
    /** Resolves with whether the server agreed. */
    async announce(withinMs = 600_000) {
      host.reboot = { ...host.reboot, deadline: Date.now() + withinMs };
      let agreed = false;
      const hear = (data) => (agreed ||= JSON.parse(data.toString()).reboot === host.reboot.id);
      link.link.socket.on('message', hear);
      await link.reported;
      await link.report();
      link.link.socket.off('message', hear);
      return agreed;
    },
    async goDown(withinMs?: number) {
      await expect.poll(host.hasTurn).toBe(true);
      expect(await host.announce(withinMs)).toBe(true);
      await link.disconnect();
    },
    comeBack(status = 'converged') {
      Object.assign(host, { boot: host.boot + 1, reboot: undefined, status });
      return link.connect();
    },
  };
  function want(policies: string[]) {
    const names = policies.length > 0 ? policies : ['os'];
    const resources = names.map((policy) => ({ namespace: 'default', policy, resource: 'reboot:now' }));
    host.reboot = { id: randomId(), resources };
  }
  link.changesOf = ({ namespace }) => [{ namespace, policy: 'os', resource: 'file:/grub', action: 'update', diff: '' }];
  link.report = (fields = {}) => {
    const now = link.catalog.policies.map(({ digest }) => digest).join();
    if (host.rebootsOnChange && now !== digests) want([]);
    digests = now;
    const report = reportOn(
      link.catalog,
      ({ policy }) => host.statuses[policy] ?? (host.reboot ? 'pending' : host.status),
    );
    return plain({ ...report, agent: { ...report.agent, boot: `boot${host.boot}`, reboot: host.reboot }, ...fields });
  };
  return host;
}

async function fleetOf(names: string[], site = siteWith('one')) {
  const server = await startServerInProcess();
  const hosts = [];
  for (const name of names) hosts.push(await joinRebooting(server, name));
  await server.apply(site);
  const phases = async () => (await server.status()).map(({ reboot }) => reboot?.phase ?? '-').join(' ');
  return { server, hosts, reaches: (expected: string) => expect.poll(phases).toBe(expected) };
}

async function askInOrder(hosts) {
  for (const host of hosts) await host.ask();
}

describe("a policy's reboots", () => {
  test('go one at a time, and a turn lasts until its host is back and has converged, across a restart', async () => {
    const { server, hosts, reaches } = await fleetOf(['a', 'b']);
    const [a, b] = hosts;
    await askInOrder(hosts);
    await reaches('preparing waiting');
    expect(await server.show('b')).toMatchObject({ state: 'pending', reboot: { behind: ['a'], hasTurn: false } });
    await a.goDown();
    expect(await server.show('a')).toMatchObject({ state: 'converging', message: 'It is rebooting.' });

    await server.stop();
    await server.start();
    await b.link.connect();
    expect(await b.announce()).toBe(false);
    await b.ask();
    await a.comeBack('failed');
    await reaches('recovering waiting');
    a.status = 'converged';
    await a.link.report();
    await b.goDown();
    await b.comeBack();
    await reaches('- -');
    expect(b.link.taken.filter(({ rebootTurn }) => rebootTurn)).toHaveLength(1);
  });

  test.each([2, '50%'])("go by the rollout's batch of %s", async (batch) => {
    const { hosts, reaches } = await fleetOf(['a', 'b', 'c'], siteWith('one', { canary: 1, batch }));
    await askInOrder(hosts);
    await reaches('preparing preparing waiting');
  });

  test('stop at a host that does not come back, until an operator ends its turn', async () => {
    const { server, hosts, reaches } = await fleetOf(['a', 'b']);
    await askInOrder(hosts);
    await hosts[0].goDown(200);
    await reaches('overdue waiting');
    expect(await server.states()).toEqual({ a: 'failed offline', b: 'pending' });
    expect((await server.events()).map(({ type }) => type)).toContain('host.reboot-overdue');
    expect((await server.api.send('POST /hosts/b/end-turn')).body.code).toBe('no-turn');

    await server.api.call('POST /hosts/a/end-turn');
    await reaches('overdue preparing');
  });

  test('stop at a host on which the reboot broke another policy, but not for what failed before', async () => {
    const app = (path: string) => ({ target: 'all', resources: [file(path, '')] });
    const site = { policies: { os: policyOf('one'), app: app('/app'), old: app('/old') }, rollout: undefined };
    const { server, hosts, reaches } = await fleetOf(['a', 'b', 'c'], site);
    const [a, b, c] = hosts;
    a.statuses = { old: 'failed' };
    await askInOrder([a, b]);
    await a.goDown();
    a.statuses.app = 'converging';
    await a.comeBack();
    for (const app of ['converging', 'failed']) {
      a.statuses.app = app;
      await a.link.report();
      // Once a later turn of another policy has been given, this one would have been too.
      await c.ask('old');
      await expect.poll(c.hasTurn).toBe(true);
      await reaches('recovering waiting preparing');
    }
    expect((await server.show('a')).state).toBe('failed');
    a.statuses.app = 'converged';
    await a.link.report();
    await reaches('- preparing preparing');
  });

  test('pass a host that never gets ready, when an operator ends its turn', async () => {
    const { server, hosts, reaches } = await fleetOf(['a', 'b']);
    await askInOrder(hosts);
    await reaches('preparing waiting');
    await server.api.call('POST /hosts/a/end-turn');
    await reaches('waiting preparing');
  });

  test("don't call a host overdue while it may only be waiting for the server to be back", async () => {
    const { server, hosts } = await fleetOf(['a', 'b']);
    const [a, b] = hosts;
    await a.ask();
    await a.goDown();
    await server.stop();
    const now = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 3_600_000);
    onTestFinished(() => now.mockRestore());
    await server.start();
    await b.link.connect();
    b.reboot = { id: randomId(), resources: [], run: 'r1' };
    await b.announce(0);
    const overdue = async () => (await server.events('type=host.reboot-overdue')).map(({ host }) => host);
    await expect.poll(overdue).toContain('b');
    expect(await overdue()).toEqual(['b']);
    now.mockImplementation(() => Date.now() + 3_600_000 + limits.runReconnectMs);
    await expect.poll(overdue).toContain('a');
  });

  test('go on when the host that has the turn is removed', async () => {
    const { server, hosts, reaches } = await fleetOf(['a', 'b']);
    await askInOrder(hosts);
    await hosts[0].goDown();
    await server.api.call('DELETE /hosts/a');
    await reaches('preparing');
  });

  test('pass over a host that goes offline or is held, and its old turn is then worth nothing', async () => {
    const { server, hosts, reaches } = await fleetOf(['a', 'b', 'c']);
    const [a, b] = hosts;
    await askInOrder(hosts);
    await expect.poll(a.hasTurn).toBe(true);
    await a.link.disconnect();
    await expect.poll(b.hasTurn).toBe(true);
    await server.api.call('POST /hosts/b/pause', { for: '1h', resource: 'reboot:now' });
    await reaches('waiting waiting preparing');

    await a.link.connect();
    expect([a.hasTurn(), b.hasTurn()]).toEqual([true, true]);
    expect([await a.announce(), await b.announce()]).toEqual([false, false]);
  });

  test('use a turn only once, but let its host have it again before the others', async () => {
    const { hosts, reaches } = await fleetOf(['a', 'b']);
    const [a] = hosts;
    await askInOrder(hosts);
    await a.goDown();
    const used = a.reboot;
    await a.comeBack('failed');
    a.reboot = { ...used, id: randomId() };
    expect(await a.announce()).toBe(false);
    await a.ask();
    await a.goDown();
    await reaches('rebooting waiting');
  });

  test("don't wait for another policy's, unless one reboot is for both", async () => {
    const site = { policies: { os: policyOf('one'), db: policyOf('one') }, rollout: undefined };
    const { hosts, reaches } = await fleetOf(['a', 'b', 'c'], site);
    await hosts[0].ask('os');
    await reaches('preparing - -');
    await hosts[1].ask('os', 'db');
    await hosts[2].ask('db');
    await reaches('preparing waiting preparing');
  });

  test('are waited for by an apply', async () => {
    const { server, hosts } = await fleetOf(['a', 'b']);
    for (const host of hosts) host.rebootsOnChange = true;
    const applied = server.apply(siteWith('two'));
    await Promise.all(hosts.map((host) => host.goDown().then(() => host.comeBack())));
    expect((await applied).progress).toMatchObject({ succeeded: true, states: { converged: 2 } });
  });
});

test("a task's reboot needs no turn, and has a deadline", async () => {
  const { hosts, reaches } = await fleetOf(['a', 'b']);
  const [a, b] = hosts;
  await a.ask();
  await a.goDown();
  b.reboot = { id: randomId(), resources: [], run: 'r1' };
  expect(await b.announce(200)).toBe(true);
  await reaches('rebooting overdue');
  await b.link.disconnect();
  await b.comeBack();
  await reaches('rebooting -');
});

test("a host that does not come back from a task's reboot times out, and keeps its place in the batch", async () => {
  const tasks = { restart: { max_failed: 1, steps: [{ type: 'reboot', name: 'now' }] } };
  const { server, hosts } = await fleetOf(['a', 'b'], { ...siteWith('one'), tasks });
  const [a] = hosts;
  const { id } = await server.api.call('POST /namespaces/default/runs', { target: 'all', task: 'restart' });
  await a.link.link.next('runs-changed');
  a.link.link.send({ type: 'pull-runs', journal: 'j', held: [] });
  expect((await a.link.link.next('runs')).orders).toMatchObject([{ run: id }]);
  a.reboot = { id: randomId(), resources: [], run: id };
  await a.announce(200);
  await a.link.disconnect();

  await expect
    .poll(async () => (await server.api.call(`GET /runs/${id}`)).hosts)
    .toMatchObject([
      { status: 'timed-out', message: expect.stringContaining('did not come back') },
      { status: 'skipped', message: expect.stringContaining('out of service') },
    ]);
});

test("another team on the host neither sees a policy's turn nor ends it", async () => {
  const { server, hosts, reaches } = await fleetOf(['a']);
  const team = await createTeam(server, 'blue');
  await server.api.call('PATCH /hosts/a/labels', { blue: 'yes' });
  await team.apply({ policies: { app: { target: 'all', resources: [file('/app', 'blue')] } } });
  await hosts[0].ask();
  await reaches('preparing');
  expect((await team.show('a')).reboot).toBeUndefined();
  await hosts[0].goDown();
  expect((await team.show('a')).reboot).toMatchObject({ phase: 'rebooting', hasTurn: false, policies: [] });
  expect((await team.api.send('POST /hosts/a/end-turn')).body.code).toBe('no-turn');
});

test('an agent that has no reboot type blocks the policy', async () => {
  const server = await startServerInProcess();
  await joinScripted(server, 'old', { hello: { types: { file: 1 } } });
  await server.tryApply(siteWith('one'));
  await expect.poll(server.blocked).toMatchObject([{ host: 'old', reason: expect.stringContaining('reboot') }]);
});

test('in a rollout the canary reboots first, and the next host only once it is back', async () => {
  const { server, hosts } = await fleetOf(['a', 'b']);
  const [a, b] = hosts;
  for (const host of hosts) host.rebootsOnChange = true;
  await server.apply(siteWith('two', { canary: 1, batch: 1 }), '');
  await a.goDown();
  await expect
    .poll(async () => (await server.rollout()).hosts[0])
    .toMatchObject({ name: 'a', status: 'moving', message: 'It is rebooting.' });
  expect(b.link.revisions()).toEqual({ 'default/os': 1 });
  await a.comeBack();
  await b.goDown();
  await b.comeBack();
  await expect.poll(async () => (await server.rollout()).state).toBe('completed');
});

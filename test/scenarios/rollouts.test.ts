import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { joinManyScripted, joinScripted, numbered } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';

const site = (content, rollout?) => ({ ...siteOf(file('/a', content)), rollout });
const revisionsOf = (hosts) => hosts.map((host) => host.revisions()['default/app']).join('');
const onRevision = (number, status) => (entry) => (entry.revision === number ? status : 'converged');

async function fleetAtRevisionOne(count: number) {
  const server = await startServerInProcess();
  const hosts = await joinManyScripted(server, numbered('web', count));
  await server.apply(site('one'));
  return { server, hosts };
}

async function finish(host) {
  host.statusOf = () => 'converged';
  await host.report();
}

test('among 20 real agents, a config that fails its check reaches only the canary, which is restored', async () => {
  const fleet = await startFleet({ hosts: numbered('web', 20) });
  const app = (port, ...more) => ({
    ...siteOf(
      file('/etc/app.conf', `port=${port}\n`, { notify: 'exec:restart' }),
      ...more,
      { type: 'exec', name: 'restart', command: 'cat etc/app.conf >> restarts', on_notify: true },
      { type: 'check', name: 'healthy', command: 'tail -n 1 restarts | grep -qx port=80', after: 'exec:restart' },
    ),
    rollout: { canary: 1, batch: '50%', on_failure: 'rollback' },
  });
  await fleet.apply(app(80));
  const [canary, ...others] = fleet.hosts();
  const untouched = (await fleet.status()).slice(1);

  const { body } = await fleet.tryApply(
    app('eighty', file('/etc/new.conf', ''), { type: 'exec', name: 'migrate', command: 'true' }),
  );

  expect(body.progress).toMatchObject({
    succeeded: false,
    unconverged: [],
    kept: [{ host: 'web-01', resource: 'exec:migrate' }],
  });
  expect(body.progress.rollout).toMatchObject({
    state: 'rolled-back',
    reason: expect.stringMatching(/web-01 failed.*check:healthy/),
  });
  expect(canary.linesOf('/restarts')).toEqual(['port=80', 'port=eighty', 'port=80']);
  expect([canary.read('/etc/app.conf'), canary.read('/etc/new.conf')]).toEqual(['port=80\n', undefined]);
  expect(await fleet.status()).toMatchObject([{ state: 'converged' }, ...untouched]);
  for (const host of others) expect(host.linesOf('/restarts')).toEqual(['port=80']);
  expect((await fleet.history()).map(({ kind, revision, state, author }) => [kind, revision, state, author])).toEqual([
    ['rollback', 1, 'completed', 'trueup'],
    ['apply', 2, 'rolled-back', 'admin'],
    ['apply', 1, 'completed', 'admin'],
  ]);
}, 400_000);

test('each step waits for the one before, also across a restart of the server, and latecomers get the completed revision', async () => {
  const { server, hosts } = await fleetAtRevisionOne(5);
  for (const host of hosts) host.statusOf = onRevision(2, 'converging');

  await server.apply(site('two', { canary: 1, batch: 2 }), '');

  await expect.poll(() => revisionsOf(hosts)).toBe('21111');
  expect((await server.tryApply(site('three'))).body.detail).toContain('rollout abort');
  const latecomer = await joinScripted(server, 'web-0');
  await expect.poll(() => latecomer.catalog && revisionsOf([latecomer, ...hosts])).toBe('121111');
  await server.stop();
  await server.start();
  for (const host of [latecomer, ...hosts]) await host.connect();

  await finish(hosts[0]);
  await expect.poll(() => revisionsOf(hosts)).toBe('22211');
  await finish(hosts[1]);
  await expect
    .poll(async () => (await server.rollout()).hosts.map(({ status }) => status))
    .toEqual(['healthy', 'healthy', 'moving', 'waiting', 'waiting']);
  for (const host of hosts.slice(2)) await finish(host);
  await expect.poll(() => revisionsOf([latecomer, ...hosts])).toBe('222222');
  expect((await server.rollout()).hosts.map(({ step }) => step)).toEqual([1, 2, 2, 3, 3]);
});

test('a rollout goes on after the server is killed in each of its steps', async () => {
  const fleet = await startFleet({ hosts: numbered('web', 3) });
  const held = { type: 'check', name: 'released', command: 'test -e released', retries: 300 };
  await fleet.apply({ ...siteOf(file('/a', 'new'), held), rollout: { canary: 1, batch: 1 } }, '');

  for (const [index, host] of fleet.hosts().entries()) {
    await expect.poll(() => host.read('/a')).toBe('new');
    await fleet.server.kill();
    expect(fleet.hosts().filter((each) => each.read('/a'))).toHaveLength(index + 1);
    host.write('/released', '');
    await fleet.server.start();
  }

  await expect.poll(async () => (await fleet.rollout()).state).toBe('completed');
  expect((await fleet.rollout()).hosts.map(({ step, status }) => `${step} ${status}`)).toEqual([
    '1 healthy',
    '2 healthy',
    '3 healthy',
  ]);
});

test.each([
  ['disconnects', (host) => host.link.on('catalog', () => host.disconnect())],
  ['reports success and then answers no more', (host) => host.link.on('probe', () => {})],
  ['never finishes', (host) => Object.assign(host, { statusOf: onRevision(2, 'converging') })],
])('a canary that %s fails the rollout', async (_what, afflict) => {
  const { server, hosts } = await fleetAtRevisionOne(3);
  afflict(hosts[0]);

  await server.apply(site('two', { canary: 1, step_timeout: '1s' }), '');

  await expect
    .poll(server.rollout)
    .toMatchObject({ state: 'rolled-back', reason: expect.stringContaining('web-1 failed') });
  expect(hosts.slice(1).map(({ taken }) => taken.length)).toEqual([2, 2]);
});

test('a failure during the soak counts, and max_failed lets that many pass after the canary', async () => {
  const { server, hosts } = await fleetAtRevisionOne(4);
  await server.apply(site('two', { canary: 1, soak: '1h', max_failed: 1 }), '');
  await expect.poll(server.rollout).toHaveProperty('soakingUntil');
  hosts[0].statusOf = onRevision(2, 'failed');
  await hosts[0].report();
  await expect.poll(server.rollout).toMatchObject({ state: 'rolled-back' });

  hosts[1].statusOf = onRevision(3, 'failed');
  await server.tryApply(site('three', { canary: 1, batch: 1, max_failed: 1 }));
  expect([(await server.rollout()).state, revisionsOf(hosts)]).toEqual(['completed', '3333']);
});

test('offline and paused hosts are no canaries, and catch up at the end', async () => {
  const { server, hosts } = await fleetAtRevisionOne(3);
  await hosts[0].disconnect();
  await server.api.call('POST /hosts/web-2/pause', { for: '1h' });
  await expect.poll(server.states).toMatchObject({ 'web-1': 'converged offline' });

  const { progress } = await server.apply(site('two', { canary: 1 }));

  expect((await server.rollout()).hosts.map(({ step }) => step)).toEqual([0, 0, 1]);
  expect(progress.unconverged).toMatchObject([{ state: 'pending' }, { state: 'paused' }]);
  await hosts[0].connect();
  await expect.poll(() => revisionsOf(hosts)).toBe('222');
});

test('pause holds the next step, abort leaves each host as it is, and rollback returns each to what it held', async () => {
  const { server, hosts } = await fleetAtRevisionOne(3);
  const steer = (move) => server.api.call(`POST /namespaces/default/rollout/${move}`);
  for (const host of hosts) host.statusOf = onRevision(2, 'converging');
  await server.apply(site('two', { canary: 1, batch: 1 }), '');
  await expect.poll(() => revisionsOf(hosts)).toBe('211');

  await steer('pause');
  await finish(hosts[0]);
  await expect
    .poll(async () => (await server.api.call('GET /namespaces/default/progress?rollout=2')).settled)
    .toBe(true);
  expect(await server.rollout()).toMatchObject({ state: 'paused', step: 1 });
  await steer('resume');
  await expect.poll(() => revisionsOf(hosts)).toBe('221');
  await steer('abort');
  await finish(hosts[1]);

  await server.apply(site('three'));
  expect(revisionsOf(hosts)).toBe('333');
  await server.rollback();
  expect(revisionsOf(hosts)).toBe('221');
  expect(hosts[0].catalog.rollbacks).toEqual([
    { namespace: 'default', version: hosts[0].catalog.version, revision: 2 },
  ]);
  expect((await server.api.send('POST /namespaces/default/rollback')).body.code).toBe('nothing-to-roll-back');
  await server.rollback({ revision: 1 });
  expect(revisionsOf(hosts)).toBe('111');
});

test('a rollback asks no requires of what a host held, and returns a blocked policy to where it was', async () => {
  const server = await startServerInProcess();
  const [small, shrunk] = [
    await joinScripted(server, 'a', { facts: { memory: 1 } }),
    await joinScripted(server, 'b', { facts: { memory: 2 } }),
  ];
  const needing = (memory) => ({
    policies: { app: { target: 'all', requires: [`facts.memory >= ${memory}`], resources: [file('/a', `${memory}`)] } },
  });
  for (const memory of [1, 2, 0]) await server.apply(needing(memory));
  await shrunk.report({ facts: { memory: 1 } });

  await server.rollback();

  expect(revisionsOf([small, shrunk])).toBe('12');
  expect(await server.blocked()).toMatchObject([{ host: 'a', revision: 2 }]);
});

test('a host that is away for several rollbacks is told of the first that it missed, and of the latest', async () => {
  const { server, hosts } = await fleetAtRevisionOne(1);
  await server.apply(site('two'));
  await hosts[0].disconnect();
  await expect.poll(server.states).toEqual({ 'web-1': 'converged offline' });

  await server.rollback({}, '');
  for (const round of ['a', 'b']) {
    for (const content of ['good', 'bad']) await server.apply(site(`${content} ${round}`), '');
    await server.rollback({}, '');
  }

  await hosts[0].connect();
  await expect.poll(() => hosts[0].catalog.rollbacks.map(({ revision }) => revision)).toEqual([1, 5]);
});

test('a rollback to a revision that does not compile for a host returns it to what it held then', async () => {
  const { server, hosts } = await fleetAtRevisionOne(1);
  const both = (content) => ({
    policies: {
      app: { target: 'all', resources: [file('/a', content)] },
      extra: { target: 'all', resources: [file('/b', content)] },
    },
  });
  await server.apply(both('{{ facts.missing }}'), 'allow-failures');
  await server.apply(both('three'));

  await server.rollback({}, '');

  await expect.poll(hosts[0].revisions).toEqual({ 'default/app': 1 });
});

test('hosts that others wait for take their step first', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['app-1', 'db-1']);
  const tiers = (content) => ({
    policies: {
      app: { target: 'app-*', waits_for: { policy: 'db', hosts: 'db-*' }, resources: [file('/app', content)] },
      db: { target: 'db-*', resources: [file('/db', content)] },
    },
    rollout: { canary: 1, batch: 1 },
  });
  await server.apply(tiers('one'));
  await server.apply(tiers('two'));

  expect((await server.rollout()).hosts.map(({ name, step }) => `${step} ${name}`)).toEqual(['1 db-1', '2 app-1']);
});

test('a wait that times out lists the hosts that the change affected, and no others', async () => {
  const { server, hosts } = await fleetAtRevisionOne(2);
  for (const host of hosts) host.statusOf = () => 'converging';
  await hosts[0].report();
  const { policies } = site('one');

  const { body } = await server.tryApply(
    { policies: { ...policies, extra: { target: 'web-2', resources: [file('/b', '')] } } },
    'wait&timeout=100ms',
  );

  const asked = await server.api.call('GET /namespaces/default/progress?rollout=2&unconverged');
  for (const progress of [body.progress, asked])
    expect(progress).toMatchObject({ settled: false, unconverged: [{ name: 'web-2' }] });
});

test('the history still says why a rollout failed once someone has rolled it back', async () => {
  const { server, hosts } = await fleetAtRevisionOne(1);
  hosts[0].statusOf = onRevision(2, 'failed');
  await server.tryApply(site('two', { canary: 1, on_failure: 'pause' }));

  await server.rollback();

  expect((await server.history())[1].reason).toMatch(/Rolled back by admin.*web-1 failed/);
});

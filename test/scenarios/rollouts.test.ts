import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { joinManyScripted, joinScripted, numbered, reportOn } from '../support/scripted-agent.ts';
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

/** From now on, `troubleOf` gives what the host reports of each policy in place of "converged". */
function reportWith(host, troubleOf) {
  const { report } = host;
  host.report = () =>
    report({ policies: reportOn(host.catalog).policies.map((each) => ({ ...each, ...troubleOf(each) })) });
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

  // A step takes a host that is connected, so after a restart the order is that of their return.
  const changed = () => fleet.hosts().filter((host) => host.read('/a') === 'new');
  for (const step of [1, 2, 3]) {
    await expect.poll(() => changed().length).toBeGreaterThanOrEqual(step);
    await fleet.server.kill();
    expect(changed()).toHaveLength(step);
    for (const host of changed()) host.write('/released', '');
    await fleet.server.start();
  }

  await expect.poll(async () => (await fleet.rollout()).state).toBe('completed');
  expect((await fleet.rollout()).hosts.map(({ step, status }) => `${step} ${status}`).sort()).toEqual([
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

test('offline and paused hosts are no canaries, and catch up when they can', async () => {
  const { server, hosts } = await fleetAtRevisionOne(3);
  await hosts[0].disconnect();
  await server.api.call('POST /hosts/web-2/pause', { for: '1h' });
  await expect.poll(server.states).toMatchObject({ 'web-1': 'converged offline' });

  const { progress } = await server.apply(site('two', { canary: 1 }));

  expect((await server.rollout()).hosts.map(({ step }) => step)).toEqual([0, 0, 1]);
  expect(progress.unconverged).toMatchObject([{ state: 'pending' }, { state: 'paused' }]);
  await hosts[0].connect();
  await expect.poll(() => revisionsOf(hosts)).toBe('212');
  await server.api.call('POST /hosts/web-2/resume');
  await expect.poll(() => revisionsOf(hosts)).toBe('222');
});

test('a plan that a step of a rollout has overtaken is refused, also after an abort', async () => {
  const { server, hosts } = await fleetAtRevisionOne(3);
  for (const host of hosts) host.statusOf = onRevision(2, 'converging');
  await server.apply(site('two', { canary: 1, batch: 1 }), '');
  await expect.poll(() => revisionsOf(hosts)).toBe('211');
  const { id } = await server.plan(site('one'));

  await finish(hosts[0]);
  await expect.poll(() => revisionsOf(hosts)).toBe('221');
  await server.api.call('POST /namespaces/default/rollout/abort');

  expect((await server.api.send(`POST /namespaces/default/revisions?plan=${id}`)).body.code).toBe('plan-outdated');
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

test('a canary on which a hold keeps the change out proves nothing, so the next host is a canary too', async () => {
  const { server, hosts } = await fleetAtRevisionOne(4);
  await server.api.call('POST /hosts/web-1/pause', { for: '1h', resource: 'file:/a' });
  const held = { status: 'drifted', resources: [{ id: 'file:/a', appliedVersion: 2, status: 'drifted' }] };
  reportWith(hosts[0], ({ revision }) => revision === 2 && held);

  await server.apply(site('two', { canary: 1, batch: '100%' }));

  const { hosts: steps } = await server.rollout();
  expect(steps.map(({ step }) => step)).toEqual([1, 1, 2, 2]);
  expect(steps[0].message).toBe('A hold keeps the change to file:/a out.');
});

test('a canary that has become blocked since the apply proves nothing either', async () => {
  const server = await startServerInProcess();
  const hosts = await joinManyScripted(server, numbered('web', 4), { facts: { ready: true } });
  const app = { target: 'all', requires: ['facts.ready'], resources: [file('/a', '')] };
  for (const { name } of hosts) await server.api.call(`POST /hosts/${name}/pause`, { for: '1h' });
  await server.apply({ policies: { app }, rollout: { canary: 1, batch: '100%' } }, '');
  await server.api.call('POST /namespaces/default/rollout/pause');
  await hosts[0].report({ facts: { ready: false } });
  for (const { name } of hosts) await server.api.call(`POST /hosts/${name}/resume`);

  await server.api.call('POST /namespaces/default/rollout/resume');

  await expect.poll(server.rollout).toMatchObject({ state: 'completed' });
  expect((await server.rollout()).hosts.map(({ step }) => step)).toEqual([1, 1, 2, 2]);
});

test('what an aborted rollout broke on its canary is not excused in the next, and what failed before it still is', async () => {
  const server = await startServerInProcess();
  const hosts = await joinManyScripted(server, numbered('web', 3));
  const policy = (name, content) => ({ [name]: { target: 'all', resources: [file(`/${name}`, content)] } });
  const siteWith = (app, motd) => ({
    policies: { ...policy('app', app), ...policy('disk', ''), ...policy('motd', motd) },
    rollout: { canary: 1, batch: '100%', on_failure: 'abort' },
  });
  await server.apply(siteWith('good', 'one'));
  reportWith(hosts[0], ({ policy, revision }) => {
    const fails = policy === 'disk' || (policy === 'app' && [2, 3].includes(revision));
    return fails && { status: 'failed', resources: [{ id: `file:/${policy}`, appliedVersion: 0, status: 'failed' }] };
  });
  await hosts[0].report();
  await server.tryApply(siteWith('bad', 'one'));

  await server.tryApply(siteWith('bad', 'two'));
  expect([(await server.rollout()).state, revisionsOf(hosts)]).toEqual(['failed', '311']);

  await server.tryApply(siteWith('mended', 'two'));
  expect([(await server.rollout()).state, revisionsOf(hosts)]).toEqual(['completed', '444']);
});

test('a wait fails when the rollout has paused for want of a canary', async () => {
  const { server } = await fleetAtRevisionOne(1);
  await server.api.call('POST /hosts/web-1/pause', { for: '1h' });

  const { body } = await server.tryApply(site('two', { step_timeout: '100ms', on_failure: 'pause' }));

  expect(body).toMatchObject({ code: 'not-converged', detail: expect.stringContaining('canary') });
});

test('a rollback that names the revision to undo is refused, and sends it nowhere', async () => {
  const { server, hosts } = await fleetAtRevisionOne(2);
  const codeOf = async (revision) =>
    (await server.api.send('POST /namespaces/default/rollback?wait', { revision })).body.code;
  expect(await codeOf(1)).toBe('nothing-to-roll-back');
  hosts[0].statusOf = onRevision(2, 'failed');
  await server.tryApply(site('two', { canary: 1, on_failure: 'pause' }));

  expect(await codeOf(2)).toBe('never-completed');
  await server.rollback();
  expect([await codeOf(2), revisionsOf(hosts)]).toEqual(['never-completed', '11']);

  await server.apply(site('three'));
  await server.rollback();
  expect([await codeOf(3), revisionsOf(hosts)]).toEqual([undefined, '33']);
});

test('a rollback leaves nothing of a removed host for the next one of its name', async () => {
  const { server, hosts } = await fleetAtRevisionOne(2);
  hosts[0].statusOf = onRevision(2, 'failed');
  await server.tryApply(site('two', { canary: 1, on_failure: 'abort' }));
  await server.apply(site('three'));
  await server.api.call('DELETE /hosts/web-1');
  await server.rollback();

  const successor = await joinScripted(server, 'web-1');

  await expect.poll(() => successor.catalog && revisionsOf([successor])).toBe('1');
});

test('when all hosts are ahead, a site with a rollout can still be applied for their resync', async () => {
  const { server, hosts } = await fleetAtRevisionOne(2);
  for (const host of hosts) {
    host.catalog = { ...host.catalog, version: 9, id: 'of-a-lost-history' };
    await host.report();
  }

  await server.apply(site('two', { canary: 1 }), '');

  expect([(await server.rollout()).state, revisionsOf(hosts)]).toEqual(['completed', '11']);
  await server.api.call('POST /resync');
  await expect.poll(() => revisionsOf(hosts)).toBe('22');
});

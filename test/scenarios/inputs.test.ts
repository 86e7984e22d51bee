import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { enrolScripted, joinManyScripted, joinScripted, numbered } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';

const specOf = async (server, host, id) =>
  (await server.api.call(`GET /namespaces/default/hosts/${host}/explain?subject=${encodeURIComponent(id)}`))
    .resources[0]?.spec;

test('a token that a command makes once feeds a later file, and an operator can replace it', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  const make = {
    type: 'exec',
    name: 'make',
    command: 'echo ran >> runs; echo "{{ \'{{\' }} made }}"',
    remember: 'token',
  };

  await fleet.apply(siteOf(make, file('/token', 'token={{ store.token }}'), file('/other', 'needs no token')));

  expect([host.read('/token'), host.linesOf('/runs')]).toEqual(['token={{ made }}', ['ran']]);
  const key = '/namespaces/default/hosts/web-1/store/token';
  await fleet.api.call(`PUT ${key}`, { value: 'by an operator' });
  await expect.poll(() => host.read('/token')).toBe('token=by an operator');
  await fleet.api.call(`DELETE ${key}`);
  await expect.poll(fleet.states).toEqual({ 'web-1': 'pending' });
  expect([host.read('/token'), host.linesOf('/runs')]).toEqual(['token=by an operator', ['ran']]);
});

test("a balancer's list follows hosts as they join, change and are removed, and keeps those that go silent", async () => {
  const server = await startServerInProcess();
  const webHost = (name, ip) => joinScripted(server, name, { labels: { role: 'web' }, facts: { ip } });
  await joinManyScripted(server, ['balancer']);
  const first = await webHost('web-1', '192.0.2.1');
  await server.apply({
    groups: { web: { labels: { role: 'web' } } },
    policies: {
      lb: {
        target: 'balancer',
        resources: [file('/list', "{{ fleet('web') | map(attribute='facts.ip') | join(' ') }}")],
      },
    },
    outputs: { names: "{{ fleet('web') | map(attribute='name') | list }}" },
  });
  const lists = (content) => expect.poll(() => specOf(server, 'balancer', 'file:/list')).toMatchObject({ content });

  const second = await webHost('web-2', '192.0.2.2');
  await lists('192.0.2.1 192.0.2.2');
  await first.disconnect();
  await second.report({ facts: { ip: '192.0.2.22' } });
  await lists('192.0.2.1 192.0.2.22');
  await server.api.call('DELETE /hosts/web-1');
  await lists('192.0.2.22');
  expect((await server.api.call('GET /namespaces/default/outputs')).outputs).toEqual([
    { name: 'names', status: 'ready', value: ['web-2'] },
  ]);
  await server.api.call('PATCH /hosts/web-2/labels', { role: null });
  await lists('');
});

test('hosts that all read fleet() and join together each get a few catalogs, not one per host', async () => {
  const server = await startServerInProcess();
  await server.apply(siteOf(file('/etc/hosts', "{{ fleet('all') | map(attribute='name') | join(' ') }}")));
  const names = numbered('node', 200);

  const hosts = await joinManyScripted(server, names);

  await expect.poll(async () => (await server.api.call('GET /namespaces/default/progress')).settled).toBe(true);
  expect(await specOf(server, 'node-001', 'file:/etc/hosts')).toMatchObject({ content: names.join(' ') });
  expect(new Set(hosts.map(({ catalog }) => catalog.policies[0].digest)).size).toBe(1);
  expect(Math.max(...hosts.map(({ taken }) => taken.length))).toBeLessThan(names.length / 10);
});

test('a policy that stops compiling keeps its last good resources, shows the error, and leaves the others alone', async () => {
  const server = await startServerInProcess();
  const host = await joinScripted(server, 'web-1', { facts: { zone: 'a', rack: 1 } });
  const policies = {
    zone: { target: 'all', resources: [file('/zone', '{{ facts.zone }}')] },
    rack: { target: 'all', resources: [file('/rack', 'rack {{ facts.rack }}')] },
  };
  await server.apply({ policies });

  await host.report({ facts: { rack: 2 } });

  await expect
    .poll(async () => (await server.status())[0])
    .toMatchObject({ state: 'failed', message: expect.stringContaining('facts.zone') });
  expect(await specOf(server, 'web-1', 'file:/zone')).toMatchObject({ content: 'a' });
  expect(await specOf(server, 'web-1', 'file:/rack')).toMatchObject({ content: 'rack 2' });
  await host.report({ facts: { zone: 'b', rack: 2 } });
  await expect.poll(server.states).toEqual({ 'web-1': 'converged' });
});

test('explain says what set a value, what that overrode, and why a policy does not apply', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1']);
  await server.apply(
    [
      'data: { app: { port: 80 } }',
      'hosts: { web-1: { data: { app: { port: 81 } } } }',
      'policies:',
      '  db: { target: db-*, resources: [{ type: file, name: /db }] }',
    ].join('\n'),
  );
  const explain = async (subject) =>
    (await server.api.send(`GET /namespaces/default/hosts/web-1/explain?subject=${subject}`)).body;

  expect((await explain('data.app')).values).toMatchObject([
    {
      key: 'app.port',
      value: 81,
      origin: { place: expect.stringMatching(/^site.yaml:2:/) },
      overrode: [{ value: 80 }],
    },
  ]);
  expect((await explain('db')).policies).toMatchObject([{ applies: false, reason: expect.stringContaining('db-*') }]);
  expect((await explain('app.prot')).detail).toContain('app.port');
});

test('a hold keeps a hand edit, shows in the status with its reason, and ends by itself', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  await fleet.apply(siteOf(file('/held', 'declared\n'), file('/other', 'declared\n')));
  await fleet.api.call('POST /hosts/web-1/pause', { for: '1h', reason: 'incident 12', resource: 'file:/held' });
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });

  host.write('/held', 'by hand\n');
  host.write('/other', 'by hand\n');

  await expect.poll(() => host.read('/other')).toBe('declared\n');
  await expect
    .poll(fleet.status)
    .toMatchObject([{ state: 'drifted', holds: [{ resource: 'file:/held', reason: 'incident 12', by: 'admin' }] }]);
  expect(host.read('/held')).toBe('by hand\n');
  const [{ id }] = (await fleet.show('web-1')).holds;
  await fleet.api.call('POST /hosts/web-1/pause', { for: '500ms', resource: 'file:/held' });
  await fleet.api.call('POST /hosts/web-1/resume', { hold: id });
  await expect.poll(fleet.status).toMatchObject([{ state: 'converged', holds: [] }]);
  expect(host.read('/held')).toBe('declared\n');
});

test('a hold also ends on a host that has never reported', async () => {
  const server = await startServerInProcess();
  await enrolScripted(server, 'web-1');

  expect((await server.api.call('POST /hosts/web-1/pause', { for: '300ms' })).name).toBe('web-1');

  await expect.poll(server.status).toMatchObject([{ state: 'unknown', holds: [] }]);
});

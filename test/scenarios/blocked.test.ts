import { expect, test } from 'vitest';
import { joinManyScripted, joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file } from '../support/sites.ts';

const policy = (target, content, rest = {}) => ({ target, resources: [file(`/${target}`, content)], ...rest });
const entries = async (server, query) =>
  (await server.blocked(query)).map(({ policy, host, revision, cause }) => `${policy} ${host} ${revision} ${cause}`);

test('an unmet requires leaves one entry, which a newer revision displaces, a restart keeps and a fact clears', async () => {
  const server = await startServerInProcess();
  const host = await joinScripted(server, 'web-1', { facts: { memory: 1, zone: 'a' } });
  const site = (content, requires) => ({
    policies: { app: policy('all', `${content} {{ facts.zone }}`, { requires }) },
  });
  await server.apply(site('one', ['facts.memory >= 1']));

  const { plan } = await server.apply(site('two', ['facts.memory >= 2']));
  expect(plan.blocked).toMatchObject([
    { host: 'web-1', policy: 'app', reason: expect.stringContaining('facts.memory >= 2') },
  ]);
  await server.apply(site('three', ['facts.memory >= 3']));
  await server.stop();
  await server.start();
  await host.connect();
  expect(await entries(server)).toEqual(['app web-1 3 requires']);
  expect(await server.states()).toEqual({ 'web-1': 'blocked' });

  const before = host.catalog.version;
  await host.report({ facts: { memory: 2, zone: 'b' } });
  await expect.poll(() => host.catalog.version).toBe(before + 1);
  expect(host.revisions()).toEqual({ 'default/app': 1 });

  await host.report({ facts: { memory: 3, zone: 'b' } });
  await expect.poll(host.revisions).toEqual({ 'default/app': 3 });
  expect(await entries(server)).toEqual([]);

  await host.report({ facts: { memory: 0, zone: 'c' } });
  await expect.poll(() => host.catalog.version).toBe(before + 3);
  expect(await entries(server)).toEqual([]);
});

test('waits_for blocks while it matches no host, and until the awaited policy has converged at the same revision', async () => {
  const server = await startServerInProcess();
  const [web] = await joinManyScripted(server, ['web-1']);
  const site = (content) => ({
    policies: {
      db: policy('db-*', content),
      app: policy('web-*', content, { waits_for: { policy: 'db', hosts: 'db-*' } }),
    },
    outputs: { ready: { value: 'yes indeed', waits_for: { policy: 'app', hosts: 'web-*' } } },
  });
  const reasons = async () => (await server.blocked()).map(({ reason }) => reason);
  const output = async () => (await server.api.call('GET /namespaces/default/outputs')).outputs[0].status;
  await server.apply(site('one'));
  expect([await reasons(), await output()]).toEqual([[expect.stringContaining('matches no host')], 'waiting']);

  const db = await joinScripted(server, 'db-1');
  await expect.poll(output).toBe('ready');

  db.statusOf = () => 'failed';
  await server.tryApply(site('two'));
  expect([await reasons(), web.revisions()]).toEqual([
    [expect.stringContaining('to converge on db-*')],
    { 'default/app': 1 },
  ]);

  db.statusOf = () => 'converged';
  await db.report();
  await expect.poll(web.revisions).toEqual({ 'default/app': 2 });
  expect(await reasons()).toEqual([]);
});

test('in a conflict the policy that is there wins, the newcomer names both, and equal specs merge', async () => {
  const server = await startServerInProcess();
  const [host] = await joinManyScripted(server, ['web-1']);
  const motd = (content) => ({ target: 'all', resources: [file('/etc/motd', content)] });
  const edit = { target: 'all', resources: [{ type: 'line', name: 'note', path: '/etc/motd', line: 'x' }] };
  await server.apply({ policies: { resident: motd('one') } });

  await server.apply({ policies: { resident: motd('two'), another: motd('three'), edit, twin: motd('two') } });

  expect(host.revisions()).toEqual({ 'default/resident': 2, 'default/twin': 2 });
  expect(await entries(server)).toEqual(['another web-1 2 conflict', 'edit web-1 2 conflict']);
  expect((await server.blocked('policy=edit'))[0].reason).toMatch(
    /line:note conflicts with file:\/etc\/motd of policy "resident"/,
  );

  await server.apply({ policies: { another: motd('three') } });
  expect([host.revisions(), await entries(server)]).toEqual([{ 'default/another': 3 }, []]);
});

test('a type that the agent lacks blocks its policy and those linked to it, and the others go on', async () => {
  const server = await startServerInProcess();
  const hello = { types: { file: 99 } };
  const host = await joinScripted(server, 'web-1', { hello });
  const policies = {
    reload: { target: 'all', resources: [{ type: 'exec', name: 'reload', command: 'true', on_notify: true }] },
    config: { target: 'all', resources: [file('/config', '', { notify: 'exec:reload' })] },
    motd: policy('all', ''),
  };
  await server.apply({ policies });

  expect(await entries(server, 'host=web-1')).toEqual(['config web-1 1 linked', 'reload web-1 1 missing-type']);
  expect(host.revisions()).toEqual({ 'default/motd': 1 });

  hello.types = { file: 99, exec: 99 };
  await host.connect();
  await expect.poll(() => Object.keys(host.revisions())).toHaveLength(3);
});

test('a label unblocks, and removing the policy or the host removes its entries', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1', 'web-2', 'web-3']);
  await server.apply({ policies: { app: policy('all', '', { requires: ['host.labels.ready is defined'] }) } });

  await server.api.call('PATCH /hosts/web-1/labels', { ready: 'yes' });
  await server.api.call('DELETE /hosts/web-2');
  expect(await entries(server)).toEqual(['app web-3 1 requires']);

  await server.apply({ policies: { other: policy('all', '') } });
  expect(await entries(server)).toEqual([]);
});

test('a new host waits until the awaited policy has taken it in through fleet()', async () => {
  const server = await startServerInProcess();
  const [dns] = await joinManyScripted(server, ['dns-1']);
  const records = policy('dns-*', "{{ fleet('web-*') | map(attribute='name') | join }}");
  await server.apply({
    policies: { records, app: policy('web-*', '', { waits_for: { policy: 'records', hosts: 'dns-*' } }) },
  });
  dns.statusOf = () => 'converging';

  const [web] = await joinManyScripted(server, ['web-1']);

  await expect.poll(server.states).toEqual({ 'dns-1': 'converging', 'web-1': 'blocked' });
  expect(web.revisions()).toEqual({});
  dns.statusOf = () => 'converged';
  await dns.report();
  await expect.poll(web.revisions).toEqual({ 'default/app': 1 });
});

test('an entry gets its new reason also when another host is blocked with that reason first', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1', 'web-2']);
  await server.apply({
    groups: { db: { labels: { role: 'db' } } },
    policies: {
      db: { target: 'db', requires: ['host.labels.ready is defined'], resources: [file('/db', '')] },
      app: policy('web-*', '', { waits_for: { policy: 'db', hosts: 'db' } }),
    },
  });

  await server.api.call('PATCH /hosts/web-2/labels', { role: 'db' });

  await expect
    .poll(async () => (await server.blocked('policy=app')).map(({ reason }) => reason))
    .toEqual(Array(2).fill(expect.stringContaining('to converge on db')));
});

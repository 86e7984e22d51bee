import { expect, test } from 'vitest';
import { joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf, uploadOf } from '../support/sites.ts';
import { createTeam } from '../support/teams.ts';

const neighbours = siteOf(file('/neighbours', "{{ fleet('all') | map(attribute='name') | join(',') }}"));

async function startTeams() {
  const server = await startServerInProcess();
  const [red, blue] = [await createTeam(server, 'red'), await createTeam(server, 'blue')];
  const own = await joinScripted(server, 'own', { labels: { red: 'yes' } });
  const shared = await joinScripted(server, 'shared', { labels: { red: 'yes', blue: 'yes' } });
  const other = await joinScripted(server, 'other');
  await expect.poll(() => [own, shared, other].every(({ catalog }) => catalog)).toBe(true);
  return { server, red, blue, own, shared, other };
}

test('a namespace reaches only the hosts that it was given, and catalogs and fleet() follow its grants', async () => {
  const { server, red, other } = await startTeams();
  const seenByOwn = async () =>
    (await red.api.call('GET /namespaces/red/hosts/own/explain?subject=file:/neighbours')).resources[0].spec.content;
  const { plan } = await red.apply(neighbours);
  expect(plan.hosts.map(({ name }) => name)).toEqual(['own', 'shared']);
  expect(await seenByOwn()).toBe('own,shared');
  expect(other.revisions()).toEqual({});
  const reviewed = await red.plan(siteOf(file('/b', '')));

  const { hosts, grants } = await server.api.call('POST /namespaces/red/grants', { name: 'oth*' });
  expect(hosts).toBe(3);
  await expect.poll(other.revisions).toEqual({ 'red/app': 1 });
  await expect.poll(seenByOwn).toBe('other,own,shared');
  expect((await red.api.send(`POST /namespaces/red/revisions?plan=${reviewed.id}`)).body.code).toBe('plan-outdated');

  await server.api.call(`DELETE /namespaces/red/grants/${grants[1].id}`);
  await expect.poll(other.revisions).toEqual({});
  await expect.poll(seenByOwn).toBe('own,shared');
  expect((await red.api.send('GET /hosts/other')).status).toBe(404);
  for (const [name, grant] of [
    ['red', {}],
    ['red', { name: 'a[' }],
    ['default', { name: 'a' }],
  ]) {
    expect((await server.api.send(`POST /namespaces/${name}/grants`, grant)).status).toBe(400);
  }
});

test('the list of hosts can be narrowed to a namespace, but not widened to one', async () => {
  const { server, red } = await startTeams();
  const namesIn = async ({ api }, namespace) =>
    (await api.call(`GET /hosts?namespace=${namespace}`)).hosts.map(({ name }) => name);
  expect([await namesIn(server, 'blue'), await namesIn(red, 'red')]).toEqual([['shared'], ['own', 'shared']]);
  expect((await red.api.send('GET /hosts?namespace=blue')).status).toBe(403);
  expect((await server.api.send('GET /hosts?namespace=none')).status).toBe(404);
});

test('a rollout does not wait for a host that its namespace has lost', async () => {
  const { server, red, own } = await startTeams();
  own.statusOf = () => 'converging';
  await red.apply({ ...siteOf(file('/a', '')), rollout: { canary: 1 } }, '');
  await expect.poll(own.revisions).toEqual({ 'red/app': 1 });

  await server.api.call('PATCH /hosts/own/labels', { red: null });

  await expect.poll(red.rollout).toMatchObject({ state: 'completed', hosts: [{ name: 'shared' }] });
  await expect.poll(own.revisions).toEqual({});
});

test("a rollout does not quote a shared host's problem, which may concern another namespace", async () => {
  const { server, red, shared } = await startTeams();
  await server.apply(siteOf(file('/other', '')));
  const { report } = shared;
  const problems = [{ code: 'journal', message: 'It cannot record /other.', fatal: true }];
  shared.report = () => report({ agent: { ...reportOn(shared.catalog).agent, problems } });

  await red.tryApply({ ...siteOf(file('/a', '')), rollout: { canary: 2 } });

  const rollout = await red.rollout();
  expect(rollout.reason).toContain('shared failed: The agent has a problem (journal).');
  expect(JSON.stringify(rollout)).not.toContain('/other');
});

test("on a shared host, a limited token cannot pause, resume or retry another namespace's work", async () => {
  const { server, red, blue } = await startTeams();
  const common = file('/common', '');
  await red.apply(siteOf(file('/red', ''), common));
  await blue.apply(siteOf(file('/blue', ''), common));
  const statusOf = async (action: string, body?: object) => (await red.api.send(`POST /hosts/${action}`, body)).status;
  const holds = async () => (await server.show('shared')).holds.map(({ resource }) => resource);
  const { etag } = (await red.api.send('GET /hosts/shared')).headers;
  await blue.api.call('POST /hosts/shared/pause', { for: '1h', resource: 'file:/blue' });
  expect((await red.api.send('GET /hosts/shared')).headers.etag).toBe(etag);

  expect(await statusOf('shared/retry')).toBe(403);
  expect(await statusOf('shared/pause', { for: '1h' })).toBe(403);
  expect(await statusOf('shared/pause', { for: '1h', resource: 'file:/common' })).toBe(403);
  expect(await statusOf('shared/pause', { for: '1h', resource: 'file:/blue' })).toBe(404);
  expect(await statusOf('shared/pause', { for: '1h', resource: 'file:/red' })).toBe(200);
  expect(await holds()).toEqual(['file:/blue', 'file:/red']);
  await red.api.call('POST /hosts/shared/resume', { resource: 'file:/blue' });
  await red.api.call('POST /hosts/shared/resume');
  expect(await holds()).toEqual(['file:/blue']);
  await server.api.call('POST /hosts/shared/pause', { for: '1h' });
  expect(await statusOf('shared/resume')).toBe(403);

  expect([await statusOf('own/retry'), await statusOf('own/pause', { for: '1h' })]).toEqual([200, 200]);
  expect([await statusOf('other/retry'), await statusOf('other/resume')]).toEqual([404, 404]);
});

test('a conflict with another namespace names its policy, and none of its resources', async () => {
  const { red, blue } = await startTeams();
  await blue.apply(siteOf({ type: 'line', name: 'private-label', path: '/etc/motd', line: 'a' }));

  await red.apply(siteOf(file('/etc/motd', 'b')));

  const [{ reason }] = await red.blocked();
  expect(reason).toMatch(/^file:\/etc\/motd conflicts with policy "blue\/app"/);
  expect(reason).not.toContain('private-label');
});

test('the ETag of a sensitive store value does not confirm a guess', async () => {
  const { red, own } = await startTeams();
  const remember = { key: 'password', value: 'hunter2', sensitive: true };
  const about = { namespace: 'red', policy: 'app', resource: 'exec:a', version: 1, action: 'run', cause: 'catalog' };
  await own.report({ operations: [{ ...about, id: 'a', outcome: 'succeeded', at: 0, remember }] });

  const hidden = await red.api.send('GET /namespaces/red/hosts/own/store/password');
  const guess = await red.api.send('PUT /namespaces/red/hosts/own/store/guess', { value: 'hunter2' });

  expect([hidden.body.sensitive, guess.status]).toEqual([true, 200]);
  expect(guess.headers.etag).not.toBe(hidden.headers.etag);
});

test("a host's facts gain it no policy and no namespace, and stay text", async () => {
  const { server, red } = await startTeams();
  const facts = { labels: { red: 'yes' }, name: 'own', hostname: 'own', note: '{{ 6 * 7 }}' };
  const liar = await joinScripted(server, 'liar', { facts });
  const forLiar = { target: 'liar', resources: [file('/note', '{{ facts.note }}')] };

  await red.apply(siteOf(file('/red', '')));
  await server.apply({
    groups: { reds: { labels: { red: 'yes' } } },
    policies: { forLiar, granted: { target: ['reds', 'own'], resources: [file('/granted', '')] } },
  });

  await expect.poll(liar.revisions).toEqual({ 'default/forLiar': 1 });
  const { resources } = await server.api.call('GET /namespaces/default/hosts/liar/explain?subject=file:/note');
  expect(resources[0].spec.content).toBe(facts.note);
});

test("a plan's progress counts only the namespace's own hosts", async () => {
  const { blue } = await startTeams();
  const [site, headers] = await uploadOf(siteOf(file('/a', '')));

  const lines = await blue.api.call('POST /namespaces/blue/plans', site, {
    ...headers,
    accept: 'application/x-ndjson',
  });

  expect(JSON.parse(lines.split('\n')[0])).toEqual({ progress: { done: 1, total: 1 } });
});

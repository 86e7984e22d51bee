import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, restoreInPlaceOf } from '../support/host-life.ts';
import type { Operator } from '../support/operator.ts';
import { queryStore } from '../support/query-store.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy } from '../support/sites.ts';
import { stagedSite, startTier } from '../support/staged-tier.ts';
import { createTeam } from '../support/teams.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';

const serving = (target = 'web') =>
  `[{{ fleet('${target}') | rejectattr('draining') | map(attribute='name') | join(' ') }}]`;
const balancer = (content = serving(), rest = {}) => policy([file('/list', content)], { target: 'lb-*', ...rest });
const siteWith = (policies: object, rest = {}) => ({ groups: { web: { labels: { role: 'web' } } }, policies, ...rest });

function drainsOf({ api }: Operator) {
  const standing = (host = 'web-1', wait = '0s') => api.call(`GET /hosts/${host}/drain?wait=${wait}`);
  const completed = async (host = 'web-1') => {
    const drain = await standing(host, '1m');
    expect(drain).toMatchObject({ complete: true, waitingFor: [] });
    return drain;
  };
  return {
    standing,
    completed,
    drain: (host = 'web-1') => api.call(`POST /hosts/${host}/drain`),
    undrain: (host = 'web-1') => api.call(`POST /hosts/${host}/undrain`),
    /** Until it waits for exactly these, each as "lb-1 offline". */
    waitsFor: (readers: string[], host = 'web-1') =>
      expect
        .poll(async () => (await standing(host)).waitingFor.map((each) => `${each.host} ${each.reason}`).sort())
        .toEqual(readers),
  };
}

async function start(site: object = siteWith({ lb: balancer() }), readers = ['lb-1', 'lb-2']) {
  const tier = await startTier(site, readers);
  await tier.joinWeb('web-2', { ip: 'b' });
  await expect.poll(async () => (await tier.server.states())['web-2']).toBe('converged');
  await tier.settled();
  return { ...tier, ...drainsOf(tier.server) };
}

test('a drain is complete when every reader has it, and shows in lists, events and the audit', async () => {
  const outputs = { serving: serving() };
  const { server, lists, drain, undrain, completed } = await start(siteWith({ lb: balancer() }, { outputs }));

  expect(await drain()).toMatchObject({ draining: true, complete: false, holders: [{ by: 'admin' }] });
  expect((await completed()).unread).toBeUndefined();
  expect(lists()).toEqual(['[web-2]', '[web-2]']);
  expect((await server.api.call('GET /namespaces/default/outputs')).outputs[0].value).toBe('[web-2]');
  expect((await server.api.call('GET /hosts?draining=true')).hosts).toMatchObject([
    { name: 'web-1', draining: { complete: true, holders: [{ by: 'admin' }] } },
  ]);
  expect(await drain()).toMatchObject({ complete: true, holders: [{ by: 'admin' }] });

  await undrain();
  expect(await completed()).toMatchObject({ draining: false, holders: [] });
  expect(lists()).toEqual(['[web-1 web-2]', '[web-1 web-2]']);
  expect(Object.keys(await server.show('web-1')).filter((key) => key.includes('drain'))).toEqual([]);
  const types = (await server.events('host=web-1')).map(({ type }) => type).filter((type) => type.includes('drain'));
  expect(types).toEqual(['host.draining', 'host.drained', 'host.undraining', 'host.undrained']);
  expect((await server.api.call('GET /audit')).entries[0]).toMatchObject({ action: 'POST /hosts/web-1/undrain' });
  expect((await server.api.send('POST /hosts/nobody/drain')).status).toBe(404);
});

test('it waits for readers that are offline, paused or failed, also across a restart, and not for one that is removed', async () => {
  const { server, lbs, drain, waitsFor, completed } = await start(undefined, ['lb-1', 'lb-2', 'lb-3', 'lb-4']);
  const [offline, , failing, removed] = lbs;
  await Promise.all([offline.disconnect(), removed.disconnect()]);
  await server.api.call('POST /hosts/lb-2/pause', { for: '1h' });
  failing.rejects = (content) => content === '[web-2]';

  await drain();
  await waitsFor(['lb-1 offline', 'lb-2 paused', 'lb-3 failed', 'lb-4 offline']);
  await server.api.call('POST /hosts/lb-2/resume', {});
  failing.rejects = () => false;
  await failing.report();
  await waitsFor(['lb-1 offline', 'lb-4 offline']);

  await server.stop();
  await server.start();
  await offline.connect();
  await waitsFor(['lb-4 offline']);
  await server.api.call('DELETE /hosts/lb-4');
  await completed();
});

test("a reader's report from before an undrain doesn't complete the next drain, though the digest is the same", async () => {
  const { server, lbs, drain, undrain, waitsFor, completed } = await start(undefined, ['lb-1']);
  await drain();
  await completed();
  await lbs[0].disconnect();

  await undrain();
  await waitsFor(['lb-1 offline']);
  expect((await server.show('web-1')).undraining).toMatchObject({ draining: false, complete: false });
  await drain();
  await waitsFor(['lb-1 offline']);
  await lbs[0].connect();
  await completed();
});

test("readers that don't enforce, or don't depend on this host's draining, hold nothing up", async () => {
  const others = ['audit', 'names', 'whole', 'api-lb'];
  const site = siteWith({
    lb: balancer(),
    audit: balancer(serving(), { target: 'audit', enforce: false }),
    names: balancer("{{ fleet('web') | map(attribute='name') | join }}", { target: 'names' }),
    whole: policy([file('/{{ item.name }}', 'x', { for_each: "{{ fleet('web') }}" })], { target: 'whole' }),
    api: balancer(serving('names'), { target: 'api-lb' }),
    unrelated: policy([file('/other', 'x')], { target: 'lb-1' }),
  });
  const { lbs, drain, completed, waitsFor } = await start(site, ['lb-1', ...others]);
  const [lb, ...rest] = lbs;
  lb.rejects = (content) => content === 'x';
  rest[2].rejects = () => true;
  await Promise.all([lb.report(), rest[2].report()]);
  for (const each of rest) await each.disconnect();

  await drain('names');
  await waitsFor(['api-lb offline'], 'names');
  await drain();
  await completed();
  expect(lb.has('/list')).toBe('[web-2]');
});

test('a reader that acts on whether any host drains holds up each of several drains', async () => {
  const any = balancer("{{ fleet('web') | selectattr('draining') | list | length > 0 }}.");
  const { lbs, drain, waitsFor } = await start(siteWith({ any }), ['lb-1']);
  await lbs[0].disconnect();
  for (const host of ['web-1', 'web-2']) {
    await drain(host);
    await waitsFor(['lb-1 offline'], host);
  }
});

test('a reader that the drain keeps from compiling keeps its catalog, and is waited for', async () => {
  const first = balancer("{{ (fleet('web-1') | rejectattr('draining') | first).name }}");
  const { drain, undrain, waitsFor, standing, completed } = await start(siteWith({ first }), ['lb-1']);
  await drain();
  await waitsFor(['lb-1 failed']);
  expect((await standing()).waitingFor[0].message).toContain('first does not compile');
  await undrain();
  await completed();
});

test.each([
  ['before', `{{ store.token }}${serving()}`],
  ['after', `${serving()}{{ store.token }}`],
])(
  'a reader keeps its old list while that waits for a store key, read %s the hosts, and is waited for',
  async (_, content) => {
    const { server, drain, standing, completed } = await start(undefined, []);
    const lb = await startAgentInProcess(temporaryFolder(), 'lb-1', await server.joinToken());
    onTestFinished(lb.stop);
    const list = () => readFileSync(lb.pathOf('list'), 'utf8');
    await expect.poll(list).toBe('[web-1 web-2]');
    await server.tryApply(siteWith({ lb: balancer(content) }));

    await drain();
    await expect.poll(standing).toSatisfy(({ complete, waitingFor }) => complete || waitingFor.length > 0);
    expect((await standing()).waitingFor).toMatchObject([
      { host: 'lb-1', reason: 'blocked', message: expect.stringContaining('store key') },
    ]);
    await server.api.call('PUT /namespaces/default/hosts/lb-1/store/token', { value: '' });
    await completed();
    expect(list()).toBe('[web-2]');
  },
);

test('a blocked reader counts as converged only if the revision that it stays at reads draining too', async () => {
  const blind = balancer("{{ fleet('web') | map(attribute='name') | join }}");
  const { server, lists, drain, undrain, waitsFor, completed } = await start(siteWith({ lb: blind }), ['lb-1']);
  await server.tryApply(siteWith({ lb: balancer(serving(), { requires: ['false'] }) }));
  await drain();
  await waitsFor(['lb-1 blocked']);
  await server.apply(siteWith({ lb: balancer() }));
  await completed();

  await server.tryApply(siteWith({ lb: balancer(`new ${serving()}`, { requires: ['false'] }) }));
  await undrain();
  await completed();
  expect([lists(), (await server.states())['lb-1']]).toEqual([['[web-1 web-2]'], 'blocked']);
});

test('a reader that lags in a rollout takes the drain at its earlier revision', async () => {
  const rollout = { canary: 1, batch: 1, soak: '0s' };
  const { server, lists, drain, completed } = await start(siteWith({ lb: balancer() }, { rollout }));
  await server.apply(siteWith({ lb: balancer(`new ${serving()}`) }, { rollout: { ...rollout, soak: '1h' } }), '');
  await expect.poll(() => lists().sort()).toEqual(['[web-1 web-2]', 'new [web-1 web-2]']);

  await drain();
  await completed();
  expect(lists().sort()).toEqual(['[web-2]', 'new [web-2]']);
});

test('an offline reader counts until it has the revision that no longer reads draining', async () => {
  const { server, lbs, drain, waitsFor, completed } = await start(undefined, ['lb-1']);
  await lbs[0].disconnect();
  await server.tryApply(siteWith({ other: policy([file('/other', '')]) }));

  await drain();
  await waitsFor(['lb-1 offline']);
  await lbs[0].connect();
  await completed();
});

test('with staged inputs it reaches all readers at once, and a failed round does not take it back', async () => {
  const addresses = "{{ fleet('web') | rejectattr('draining') | map(attribute='facts.ip') | join(' ') }}";
  const { server, lists, seen, joinWeb, drain, completed, told, settled } = await start(
    stagedSite({ lb: balancer(addresses) }),
  );
  await expect.poll(lists).toEqual(['a b', 'a b']);
  const rounds = (await told('rollout.step')).length;
  await drain();
  await completed();
  expect([lists(), (await told('rollout.step')).length]).toEqual([['b', 'b'], rounds]);

  await joinWeb('web-3', { ip: 'bad' });
  await expect.poll(async () => (await told('rollout.failed')).length).toBe(1);
  await settled();
  await expect.poll(lists).toEqual(['b', 'b']);
  expect(
    seen()
      .flatMap((each) => each.slice(each.indexOf('b')))
      .filter((list) => /^a/.test(list)),
  ).toEqual([]);

  // The failure keeps web-3 back, and not the drain of another host.
  await drain('web-2');
  await completed('web-2');
  expect(lists()).toEqual(['', '']);
  expect((await server.show('web-1')).draining.complete).toBe(true);
});

test('a host reads its own draining, and a drain that nothing reads says so', async () => {
  const own = policy([file('/maintenance', 'on')], { target: 'own-*', when: 'host.draining' });
  const { lbs, drain, undrain, waitsFor, completed } = await start(siteWith({ own }), ['own-1', 'own-2']);
  for (const each of lbs) await each.disconnect();

  await drain();
  expect((await completed()).unread).toBe(true);
  for (const change of [drain, undrain]) {
    await change('own-1');
    await waitsFor(['own-1 offline'], 'own-1');
    await lbs[0].connect();
    expect((await completed('own-1')).unread).toBeUndefined();
    await lbs[0].disconnect();
  }
  expect(lbs.map((each) => each.has('/maintenance'))).toEqual(['on', undefined]);
});

test('it waits for the readers of every namespace, and a limited token may drain only what no other reads', async () => {
  const server = await startServerInProcess();
  const [red, blue] = [await createTeam(server, 'red'), await createTeam(server, 'blue')];
  await joinScripted(server, 'web-1', { labels: { red: 'yes', blue: 'yes', role: 'web' } });
  await joinScripted(server, 'web-2', { labels: { blue: 'yes', role: 'web' } });
  const redLb = await joinReader(server, 'lb-red', { labels: { red: 'yes' } });
  const blueLb = await joinReader(server, 'lb-blue', { labels: { blue: 'yes' } });
  for (const team of [red, blue]) await team.apply(siteWith({ lb: balancer() }));
  await redLb.disconnect();

  expect((await blue.api.send('POST /hosts/web-1/drain')).status).toBe(403);
  expect((await red.api.send('POST /hosts/web-2/drain')).status).toBe(404);
  await drainsOf(blue).drain('web-2');
  await drainsOf(blue).completed('web-2');

  await drainsOf(server).drain();
  await drainsOf(server).waitsFor(['lb-red offline']);
  expect(blueLb.has('/list')).toBe('[]');
  expect(await drainsOf(blue).standing()).toMatchObject({ complete: false, waitingFor: [], waitsForOthers: true });
  expect(JSON.stringify([await blue.status(), await blue.show('web-1'), await blue.events()])).not.toContain('lb-red');
  expect((await blue.api.send('POST /hosts/web-1/undrain')).status).toBe(403);
});

test('with staged inputs, a draining host that is removed is not put back while its removal waits for a round', async () => {
  const names = "{{ fleet('web') | map(attribute='name') | join(' ') }}";
  const both = policy([file('/list', serving()), file('/names', names)], { target: 'lb-*' });
  const { server, lists, seen, drain, completed, settled } = await start(stagedSite({ both }));
  await drain();
  await completed();
  const earlier = seen().map(({ length }) => length);

  await server.api.call('DELETE /hosts/web-1');
  await expect.poll(() => lists('/names')).toEqual(['web-2', 'web-2']);
  await settled();
  expect(seen().map(({ length }) => length)).toEqual(earlier);
  await expect.poll(() => queryStore(server, 'select host from departed_drains')).toEqual([]);
});

test('with staged inputs, a renamed host drains and undrains under the name that a view still has', async () => {
  const { server, lbs, lists, drain, undrain, waitsFor, completed, told } = await start(stagedSite({ lb: balancer() }));
  await server.api.call('POST /hosts/web-1/rename', { name: 'bad-1' });
  await expect.poll(async () => (await told('rollout.failed')).length).toBe(1);
  await expect.poll(lists).toEqual(['[web-1 web-2]', '[web-1 web-2]']);

  await lbs[1].disconnect();
  await drain('bad-1');
  await expect.poll(lists).toEqual(['[web-2]', '[web-1 web-2]']);
  await waitsFor(['lb-2 offline'], 'bad-1');
  await lbs[1].connect();
  await completed('bad-1');
  await undrain('bad-1');
  await completed('bad-1');
  await expect.poll(lists).toEqual(['[web-1 web-2]', '[web-1 web-2]']);
});

test('a drain waits for the command that its file notifies in another policy, also while that is held', async () => {
  const reload = { type: 'exec', name: 'reload', command: 'test ! -e broken && cp list loaded', on_notify: true };
  const site = siteWith({
    config: policy([file('/list', serving(), { notify: 'exec:reload' })], { target: 'lb-1' }),
    daemon: policy([reload], { target: 'lb-1' }),
  });
  const { server, drain, undrain, waitsFor, completed } = await start(site, []);
  const lb = await startAgentInProcess(temporaryFolder(), 'lb-1', await server.joinToken());
  onTestFinished(lb.stop);
  const loaded = () => readFileSync(lb.pathOf('loaded'), 'utf8');
  await expect.poll(loaded).toBe('[web-1 web-2]');

  await server.api.call('POST /hosts/lb-1/pause', { for: '1h', resource: 'exec:reload' });
  await drain();
  await expect.poll(() => readFileSync(lb.pathOf('list'), 'utf8')).toBe('[web-2]');
  await waitsFor(['lb-1 paused']);
  await server.api.call('POST /hosts/lb-1/resume', {});
  await completed();
  expect(loaded()).toBe('[web-2]');

  writeFileSync(lb.pathOf('broken'), '');
  await undrain();
  await waitsFor(['lb-1 failed']);
  rmSync(lb.pathOf('broken'));
  await server.api.call('POST /hosts/lb-1/retry');
  await completed();
  expect(loaded()).toBe('[web-1 web-2]');
});

test('after a restore, a drain that was complete waits until its readers are resynced', async () => {
  const { server: lost, lbs, lists, drain, undrain, completed } = await start(undefined, ['lb-1']);
  await drain();
  await completed();
  const backup = await backUp(lost);
  await undrain();
  await completed();

  const server = await restoreInPlaceOf(lost, backup);
  await lbs[0].connect();
  await drainsOf(server).waitsFor(['lb-1 ahead']);
  await server.api.call('POST /resync');
  await drainsOf(server).completed();
  expect(lists()).toEqual(['[web-2]']);
});

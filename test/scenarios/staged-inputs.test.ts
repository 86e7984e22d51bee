import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { restore } from '@trueup/server/backup/restore';
import { expect, test } from 'vitest';
import { queryStore } from '../support/query-store.ts';
import { reportOn } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy } from '../support/sites.ts';
import { addresses, base, lb, stagedSite, startTier } from '../support/staged-tier.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest } from '../support/with-postgres.ts';

test('a good change goes to a canary and then in batches, and the fleet has not settled until all have it', async () => {
  const { joinWeb, settled, lists, told, inputs, open } = await startTier();

  await joinWeb('web-2', { ip: 'b' });
  await settled();

  expect(lists()).toEqual(['a b', 'a b', 'a b']);
  expect((await told('rollout.step')).map(({ message }) => message)).toEqual([
    'A change of inputs goes to lb-1 (canary).',
    'A change of inputs goes to lb-2 (step 2).',
    'A change of inputs goes to lb-3 (step 3).',
  ]);
  expect([(await inputs()).state, await open()]).toEqual(['completed', []]);
});

test('a bad fact reaches one reader, which goes back; other changes flow past it, and its cure is taken up', async () => {
  const { web, joinWeb, settled, seen, lists, told, open, server } = await startTier();

  await web.report({ facts: { ip: 'bad', uptime: 1 } });
  await settled();

  expect(seen()).toEqual([['a', 'bad', 'a'], ['a'], ['a']]);
  const reason = 'A change of inputs is kept back from lb. The cause: web-1 changed (facts.ip). lb-1 failed: ';
  expect(await told('rollout.failed')).toMatchObject([
    { message: expect.stringContaining(reason), data: { causes: [{ host: 'web-1', paths: ['facts.ip'] }] } },
  ]);
  expect(await open()).toMatchObject([
    { kind: 'inputs', state: 'paused', failed: ['lb-1'], waits: { message: expect.stringContaining(reason) } },
  ]);

  await web.report({ facts: { ip: 'bad', uptime: 2 } });
  await joinWeb('web-2', { ip: 'b' });
  await settled();
  expect(seen()).toEqual([['a', 'bad', 'a', 'a b'], ...Array(2).fill(['a', 'a b'])]);
  const explained = await server.api.call(`GET ${base}/hosts/lb-2/explain?subject=file:/list`);
  expect(explained.resources[0].spec.content).toBe('a b');

  await web.report({ facts: { ip: 'c' } });
  await settled();
  expect([lists(), await open(), (await told('rollout.failed')).length]).toEqual([['c b', 'c b', 'c b'], [], 1]);
});

test('what is kept back stays out of a new reader, a rollback and a restart, and leaves with its host', async () => {
  const { server, lbs, joinWeb, settled, open, told } = await startTier();
  await server.apply(stagedSite({ lb: policy([file('/list', addresses), file('/more', 'x')], { target: 'lb-*' }) }));
  await joinWeb('web-2', { ip: 'bad' });
  await settled();
  expect((await open())[0].waits.message).toContain('The cause: web-2 joined (facts.ip, labels.role).');

  await server.stop();
  await server.start();
  for (const each of lbs) await each.connect();
  const late = await joinReader(server, 'lb-4');
  await settled();
  expect((await told('rollout.failed')).length).toBe(1);
  await server.rollback({}, '');
  await settled();
  expect([...lbs.slice(1), late].map(({ seen }) => seen['/list'])).toEqual([['a'], ['a'], ['a']]);

  await server.api.call('DELETE /hosts/web-2');
  await settled();
  expect(await open()).toEqual([]);
});

test('a fact that changes no reader makes no round, and neither it nor a round outdates a plan', async () => {
  const { server, web, settled, inputs, lists } = await startTier();
  const plan = await server.plan(stagedSite({ lb, other: policy([file('/other', 'x')]) }));

  await web.report({ facts: { ip: 'a', uptime: 1 } });
  await settled();
  expect(await inputs()).toBeUndefined();
  await web.report({ facts: { ip: 'b' } });
  await settled();

  expect(lists()).toEqual(['b', 'b', 'b']);
  expect((await server.api.call(`POST ${base}/revisions?wait&plan=${plan.id}`)).revision).toBe(2);
});

test('what changes during a round waits for the next, and does not restart it', async () => {
  const site = stagedSite({ lb }, { batch: '100%' });
  const { server, web, seen, inputs, control, settled } = await startTier(site);
  await server.apply(stagedSite({ lb }, { batch: '100%', soak: '1h' }));
  const promote = async (step: number) => {
    await expect.poll(inputs).toMatchObject({ step, waits: { for: 'soak' } });
    await control('promote');
  };

  await web.report({ facts: { ip: 'b' } });
  await expect.poll(inputs).toMatchObject({ step: 1, waits: { for: 'soak' } });
  for (const ip of ['c', 'd', 'e']) await web.report({ facts: { ip } });
  for (const step of [1, 2, 1, 2]) await promote(step);
  await settled();

  expect(seen()).toEqual(Array(3).fill(['a', 'b', 'e']));
});

test('a fact that never stops changing holds no round up', async () => {
  const { web, lists, seen } = await startTier();

  let uptime = 0;
  await expect
    .poll(() => web.report({ facts: { ip: 'b', uptime: uptime++ } }).then(() => lists()))
    .toEqual(['b', 'b', 'b']);

  expect(seen()).toEqual(Array(3).fill(['a', 'b']));
});

test('each policy has a canary of its own, and one that fails does not stop another', async () => {
  const monitor = policy([file('/watched', addresses)], { target: 'mon-*' });
  const { web, lbs, settled, open } = await startTier(stagedSite({ lb, monitor }), ['lb-1', 'lb-2', 'mon-1', 'mon-2']);
  for (const each of lbs.slice(2)) each.rejects = () => false;

  await web.report({ facts: { ip: 'bad' } });
  await settled();

  expect(lbs.map(({ seen }) => Object.values(seen).flat())).toEqual([
    ['a', 'bad', 'a'],
    ['a'],
    ['a', 'bad'],
    ['a', 'bad'],
  ]);
  expect(await open()).toMatchObject([{ failed: ['lb-1'] }]);
});

test('readers that are all offline hold up no other policy, and meet a canary when they return', async () => {
  const monitor = policy([file('/watched', addresses)], { target: 'mon-*' });
  const tier = await startTier(stagedSite({ lb, monitor }), ['lb-1', 'lb-2', 'lb-3', 'mon-1', 'mon-2']);
  const { web, lbs, settled, open, joinWeb, told } = tier;
  const [away, [watcher, lateWatcher]] = [lbs.slice(0, 3), lbs.slice(3)];
  for (const each of [watcher, lateWatcher]) each.rejects = () => false;
  for (const each of [...away, lateWatcher]) await each.disconnect();

  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await joinWeb('web-2', { ip: 'b' });
  await settled();
  expect(watcher.has('/watched')).toBe('bad b');
  expect(await open()).toMatchObject([{ kind: 'inputs', waits: { for: 'hosts' }, waiting: ['lb-1', 'lb-2', 'lb-3'] }]);

  await Promise.all([...away, lateWatcher].map((each) => each.connect()));
  await expect.poll(async () => (await told('rollout.failed')).length).toBe(1);
  await settled();
  expect(away.filter(({ seen }) => seen['/list'].includes('bad b'))).toHaveLength(1);
  expect(lateWatcher.has('/watched')).toBe('bad b');
});

test('a canary that waits for a second one keeps what it has, and takes newer inputs', async () => {
  const { web, lbs, settled, seen } = await startTier(stagedSite({ lb }, { canary: 2 }), ['lb-1', 'lb-2']);
  await lbs[1].disconnect();

  for (const facts of [{ ip: 'b' }, { ip: 'b', uptime: 1 }, { ip: 'c' }]) {
    await web.report({ facts });
    await settled();
  }
  await lbs[1].connect();

  await expect.poll(seen).toEqual([
    ['a', 'b', 'c'],
    ['a', 'c'],
  ]);
});

test('a fact that keeps a policy from compiling fails one reader, and is told from those that joined with it', async () => {
  const { server, joinWeb, settled, lists, open, control } = await startTier();
  await server.api.call('POST /hosts/lb-1/pause', { for: '1h' });

  await Promise.all([joinWeb('web-2', {}), joinWeb('web-3', { ip: 'c' })]);
  await settled();

  expect(await open()).toMatchObject([
    { failed: ['lb-2'], waits: { message: expect.stringMatching(/cause: web-2 joined.*not compile/) } },
  ]);
  expect([lists().slice(1), (await server.events('type=compile.failed')).length]).toEqual([['a c', 'a c'], 1]);
  await control('resume');
  await settled();
  expect((await server.events('type=compile.failed')).length).toBe(2);
});

test('an input that failed while its host was still converging is tried once more when that has finished', async () => {
  const { web, lbs, settled, lists, open, told } = await startTier();
  const report = (appliedVersion: number, fields = {}) =>
    web.report({ agent: { ...reportOn(web.catalog).agent, appliedVersion }, ...fields });
  await report(0, { facts: { ip: 'bad' } });
  await expect.poll(async () => (await told('rollout.failed')).length).toBe(1);

  for (const each of lbs) each.rejects = () => false;
  await report(web.catalog.version);
  await settled();

  expect([lists(), await open()]).toEqual([['bad', 'bad', 'bad'], []]);
});

test("an apply fails when a fact that it changed fails a reader, and a later one doesn't for that", async () => {
  const { server, web } = await startTier();
  const app = (content: string) => policy([file('/app', content)], { target: 'web' });
  web.statusOf = () => 'converging';
  const applying = server.tryApply(stagedSite({ lb, app: app('one') }));
  await expect.poll(web.revisions).toEqual({ 'default/app': 2 });
  web.statusOf = () => 'converged';
  await web.report({ facts: { ip: 'bad' } });

  expect((await applying).body.detail).toContain('The cause: web-1 changed (facts.ip).');
  expect((await server.apply(stagedSite({ lb, app: app('two') }))).progress.open).toMatchObject([{ kind: 'inputs' }]);
});

test('an operator can try a failed input again, or let it through', async () => {
  const { server, web, lbs, settled, seen, open, control } = await startTier();
  await web.report({ facts: { ip: 'bad' } });
  await settled();

  await control('resume');
  await settled();
  expect(seen()).toEqual([['a', 'bad', 'a', 'bad', 'a'], ['a'], ['a']]);

  expect((await server.api.send(`POST ${base}/rollout/abort`)).body.detail).toContain('kept back already');
  expect((await server.api.send(`POST ${base}/rollout/promote?inputs`)).body.detail).toContain('--force');
  for (const each of lbs) each.rejects = () => false;
  await control('promote?force');
  await settled();
  expect([lbs.map((each) => each.has('/list')), await open()]).toEqual([['bad', 'bad', 'bad'], []]);
});

test('a failed input that is resumed during another round no longer says that it waits for that', async () => {
  const { web, joinWeb, settled, open, control, server, told } = await startTier();
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await server.tryApply(stagedSite({ lb }, { soak: '1h' }), '');
  // A new revision tries the input again. A host that joined before that would be kept back with it.
  await expect.poll(() => told('rollout.failed')).toHaveLength(2);
  await expect.poll(open).toMatchObject([{ waits: { for: 'resume' } }]);
  await joinWeb('web-2', { ip: 'b' });
  await expect.poll(open).toMatchObject([{ waits: { for: 'resume' } }, { waits: { for: 'soak' } }]);

  await control('resume');

  expect((await open())[0].waits).toEqual({ for: 'step', message: expect.stringMatching(/next round tries it again/) });
});

test('an aborted round is kept back, and a new revision tries it again', async () => {
  const { server, web, settled, seen, inputs, control, open } = await startTier();
  await server.apply(stagedSite({ lb }, { soak: '1h' }));
  await web.report({ facts: { ip: 'b' } });
  await expect.poll(inputs).toMatchObject({ waits: { for: 'soak' } });

  await control('abort');
  await settled();
  expect([seen(), (await open()).length]).toEqual([[['a', 'b', 'a'], ['a'], ['a']], 1]);

  await server.apply(stagedSite());
  expect([seen(), await open()]).toEqual([[['a', 'b', 'a', 'b'], ...Array(2).fill(['a', 'b'])], []]);
});

test('a reader that was failing already is not the canary, and is not held against the inputs', async () => {
  const site = stagedSite({ lb: policy([file('/list', addresses), file('/own', 'own')], { target: 'lb-*' }) });
  const { web, lbs, settled, lists, told } = await startTier(site);
  lbs[0].rejects = (content) => content === 'own';
  await lbs[0].report();

  await web.report({ facts: { ip: 'b' } });
  await settled();

  expect([lists(), await told('rollout.failed')]).toEqual([['b', 'b', 'b'], []]);
  expect((await told('rollout.step'))[0].message).toContain('lb-2 (canary)');
});

test("inputs flow beside a rollout that waits, and their failure is not the revision's", async () => {
  const { server, web, lbs, settled, lists, seen, open, control, whileAway } = await startTier();
  const next = { lb: policy([file('/list', addresses), file('/more', 'x')], { target: 'lb-*' }) };
  await server.apply(stagedSite(next, { promote: 'manual' }));

  await web.report({ facts: { ip: 'b' } });
  await settled();
  expect([lists(), lists('/more')]).toEqual([
    ['b', 'b', 'b'],
    ['x', undefined, undefined],
  ]);
  // That leaves the revision's canary to be the canary for the inputs too.
  await whileAway(lbs.slice(1), async () => {
    await web.report({ facts: { ip: 'bad' } });
    await settled();
  });
  expect(await open()).toMatchObject([
    { kind: 'apply', state: 'running', failed: [] },
    { kind: 'inputs', failed: ['lb-1'] },
  ]);

  await control('promote');
  await expect.poll(server.rollout).toMatchObject({ state: 'completed' });
  await settled();
  expect(seen().slice(1)).toEqual(Array(2).fill(['a', 'b']));
});

test('a policy waits for one that has yet to get staged inputs', async () => {
  const firewall = policy([file('/allowed', "{{ fleet('lb-*') | map(attribute='name') | join(' ') }}")], {
    target: 'db-*',
  });
  const waiting = { ...lb, waits_for: [{ policy: 'firewall', hosts: 'db-*' }] };
  const { server, inputs, control, settled } = await startTier(stagedSite({ firewall, lb: waiting }), ['db-1', 'lb-1']);
  await server.apply(stagedSite({ firewall, lb: waiting }, { soak: '1h' }));
  await server.api.call('POST /hosts/db-1/pause', { for: '1h' });

  const late = await joinReader(server, 'lb-2');
  await expect.poll(inputs).toMatchObject({ waits: { for: 'hosts' } });
  expect([late.has('/list'), await server.blocked()]).toMatchObject([
    undefined,
    [{ host: 'lb-2', cause: 'waits_for' }],
  ]);

  await server.api.call('POST /hosts/db-1/resume', {});
  await expect.poll(inputs).toMatchObject({ waits: { for: 'soak' } });
  await control('promote');
  await settled();
  expect(late.has('/list')).toBe('a');
});

test('a revision without the setting plans with the live fleet, and the views go with the last that has it', async () => {
  const { server, web, lbs, settled, lists, open } = await startTier();
  const rows = async () => (await queryStore(server, 'select host from fleet_layers')).length;
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  expect(await rows()).toBeGreaterThan(0);

  for (const each of lbs) each.rejects = () => false;
  await server.apply(stagedSite({ lb }, { inputs: 'at_once' }));

  expect((await server.rollout()).hosts.map(({ step }) => step)).toEqual([1, 2, 3]);
  expect([lists(), await rows(), await open()]).toEqual([['bad', 'bad', 'bad'], 0, []]);
  await web.report({ facts: { ip: 'c' } });
  await expect.poll(lists).toEqual(['c', 'c', 'c']);
});

test('a restored store keeps a failed input back', async () => {
  const { server: lost, web, lbs, settled, seen, open } = await startTier();
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  const [saved, dataDir] = [path.join(temporaryFolder(), 'backup.gz'), temporaryFolder()];
  writeFileSync(saved, (await lost.api.send('POST /backups')).bytes);
  await lost.stop();

  await restore({ file: saved, dataDir, database: await databaseOfTest(dataDir) });
  const server = await startServerInProcess({ dataDir, listen: new URL(lost.config.url).host });
  for (const each of lbs) await each.connect();
  await server.api.call('POST /resync');
  await settled();

  expect([seen(), await open()]).toMatchObject([[['a', 'bad', 'a'], ['a'], ['a']], [{ kind: 'inputs' }]]);
});

import { expect, test } from 'vitest';
import { closedWindow, policy, startRolloutFleet } from '../support/rollout-fleet.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { createTeam } from '../support/teams.ts';

const allAtOnce = { canary: 1, batch: '100%' };
const app = (content) => ({ app: policy('all', content) });
const stepsOf = ({ hosts }) => hosts.map(({ name, step }) => `${step} ${name}`).sort();

async function atRevisionOne(hosts = ['a', 'b', 'c'], policies = app('one')) {
  const fleet = await startRolloutFleet(hosts);
  await fleet.apply(policies);
  return fleet;
}

test.each([
  ['with', allAtOnce],
  ['without', undefined],
])('%s "rollout:", a change is tried on one host again and again, and then promoted', async (_has, rollout) => {
  const fleet = await atRevisionOne();

  for (const content of ['two', 'three']) {
    const { progress, plan } = await fleet.apply(app(content), rollout, 'wait&limit=c');
    expect(progress).toMatchObject({ succeeded: true, hosts: 1, rollout: { waits: { for: 'promotion' } } });
    expect([fleet.have('app'), plan.hosts.map(({ name }) => name)]).toEqual([`one one ${content}`, ['c']]);
  }
  expect((await fleet.apply(app('four'), rollout)).detail).toMatch(/limited to c.*rollout promote/);
  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'completed', limit: 'c' });
  expect([fleet.have('app'), stepsOf(await fleet.rollout())]).toEqual(['three three three', ['1 c', '2 a', '2 b']]);
  expect((await fleet.server.history())[1]).toMatchObject({ state: 'aborted', reason: 'Replaced by revision 3.' });
});

test.each([
  ['with', allAtOnce],
  ['without', undefined],
])('%s "rollout:", a try that is blocked on its host goes there once it unblocks', async (_has, rollout) => {
  const fleet = await atRevisionOne({ a: { facts: { ready: true } }, b: { facts: { ready: false } } });
  await fleet.apply({ app: policy('all', 'two', { requires: ['facts.ready'] }) }, rollout, 'wait&limit=b');

  await fleet.host('b').report({ facts: { ready: true } });

  await expect.poll(() => fleet.have('app')).toBe('one two');
  await expect.poll(fleet.open).toMatchObject([{ waits: { for: 'promotion' }, waiting: ['a'] }]);
});

test('a try waits for its host while that is away, also where no canary is asked for', async () => {
  const fleet = await atRevisionOne();
  await fleet.takeOffline('c');

  await fleet.apply(app('two'), undefined, 'limit=c');

  await expect.poll(fleet.rollout).toMatchObject({ waits: { for: 'canary' } });
  await fleet.bringBack('c');
  await expect.poll(fleet.rollout).toMatchObject({ step: 1, waits: { for: 'promotion' } });
});

test('a rollback undoes all the tries, also on a host that only an earlier one named', async () => {
  const fleet = await atRevisionOne();
  await fleet.apply(app('two'), allAtOnce, 'wait&limit=b');
  await fleet.apply(app('three'), allAtOnce, 'wait&limit=c');
  expect(fleet.have('app')).toBe('one two three');

  await fleet.server.rollback();

  expect([fleet.have('app'), await fleet.open()]).toEqual(['one one one', []]);
});

test('what an earlier try brought to the test host is proven by it, and what it never had gets a canary', async () => {
  const site = (app, motd, db) => ({ app: policy('web-*', app), motd: policy('web-*', motd), db: policy('db-*', db) });
  const fleet = await atRevisionOne(['db-1', 'db-2', 'web-1', 'web-2', 'web-3'], site('one', 'one', 'one'));
  await fleet.apply(site('two', 'one', 'one'), allAtOnce, 'wait&limit=web-3');
  await fleet.apply(site('two', 'two', 'two'), allAtOnce, 'wait&limit=web-3');

  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'completed' });
  const { hosts } = await fleet.rollout();
  expect(hosts.flatMap(({ name, canaryFor }) => (canaryFor ? `${name}: ${canaryFor}` : []))).toEqual([
    'web-3: app,motd',
    'db-1: db',
  ]);
});

test('a try that fails is rolled back, and a mended one replaces a paused one', async () => {
  const fleet = await atRevisionOne();
  expect(await fleet.apply(app('bad'), allAtOnce, 'wait&limit=c')).toMatchObject({ code: 'not-converged' });
  expect(fleet.have('app')).toBe('one one one');

  await fleet.apply(app('bad'), undefined, 'wait&limit=c');
  expect((await fleet.steer('promote')).body).toMatchObject({
    code: 'nothing-to-promote',
    detail: expect.stringContaining('c failed'),
  });
  expect((await fleet.apply(app('two'), undefined, 'wait&limit=c')).progress.succeeded).toBe(true);
  expect(fleet.have('app')).toBe('one one two');
});

test.each([
  ['z', '"z" matches no host'],
  ['a, z*', '"z*" matches no host'],
  ['', 'It is empty'],
  ['a:b', 'is not a name'],
  ['all,!a', 'Name each host or group that you want, with commas'],
])('the limit "%s" is refused', async (limit, message) => {
  const fleet = await atRevisionOne(['a']);

  const refusal = await fleet.apply(app('two'), allAtOnce, `limit=${encodeURIComponent(limit)}`);

  expect(refusal).toMatchObject({ status: 400, detail: expect.stringContaining(message) });
  expect(await fleet.server.history()).toHaveLength(1);
});

test('a plan keeps its limit, and is not applied with another', async () => {
  const fleet = await atRevisionOne();
  const { id } = await fleet.plan(app('two'), allAtOnce, 'limit=b,c');
  const apply = (query) => fleet.server.api.send(`POST /namespaces/default/revisions?wait&plan=${id}${query}`);

  expect((await apply('&limit=a')).body.detail).toContain('made with --limit b,c');
  await apply('');

  expect([fleet.have('app'), stepsOf(await fleet.rollout())]).toEqual(['one two two', ['0 a', '1 b', '2 c']]);
});

test('with "promote: manual" it waits after the canaries of canary_hosts, and still watches them', async () => {
  const fleet = await atRevisionOne();
  const manual = { ...allAtOnce, canary_hosts: 'c', promote: 'manual' };

  expect((await fleet.apply(app('two'), manual)).progress.succeeded).toBe(true);
  expect([fleet.have('app'), await fleet.open()]).toMatchObject([
    'one one two',
    [{ waits: { for: 'promotion' }, waiting: ['a', 'b'] }],
  ]);
  await fleet.steer('promote');
  await expect.poll(() => fleet.have('app')).toBe('two two two');
  await expect.poll(fleet.open).toEqual([]);

  await fleet.apply(app('three'), manual);
  fleet.host('c').statusOf = ({ revision }) => (revision === 3 ? 'failed' : 'converged');
  await fleet.host('c').report();
  await expect.poll(() => fleet.have('app')).toBe('two two two');
});

test('a late canary that waits for a promotion still does after another apply', async () => {
  const notReady = { facts: { ready: false } };
  const fleet = await atRevisionOne({ a: notReady, b: notReady });
  const site = { app: policy('all', 'two', { requires: ['facts.ready'] }) };
  await fleet.apply(site, { ...allAtOnce, promote: 'manual' });
  for (const name of ['a', 'b']) await fleet.host(name).report({ facts: { ready: true } });
  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', waits: { for: 'promotion' } }]);

  await fleet.apply(site, { ...allAtOnce, promote: 'manual', step_timeout: '5m' });

  expect([fleet.have('app'), await fleet.open()]).toMatchObject(['two one', [{ waits: { for: 'promotion' } }]]);
});

test('a late canary that fails while it waits for a promotion is rolled back', async () => {
  const fleet = await atRevisionOne({ a: { facts: { ready: false } }, b: { facts: { ready: false } } });
  await fleet.apply({ app: policy('all', 'two', { requires: ['facts.ready'] }) }, { ...allAtOnce, promote: 'manual' });
  await fleet.host('a').report({ facts: { ready: true } });
  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', waits: { for: 'promotion' } }]);

  fleet.host('a').statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
  await fleet.host('a').report();

  await expect.poll(() => fleet.have('app')).toBe('one one');
});

test('a promotion ends the present soak, and no later one', async () => {
  const fleet = await atRevisionOne();
  await fleet.apply(app('two'), { canary: 1, batch: 1, soak: '1h', promote: 'manual' }, '');
  await expect.poll(fleet.rollout).toMatchObject({ step: 1, waits: { for: 'soak' } });

  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ step: 2, waits: { for: 'soak' } });
  expect(fleet.have('app')).toBe('two two one');
});

test('a promotion opens no window', async () => {
  const fleet = await atRevisionOne();
  const { plan } = await fleet.apply(app('two'), { windows: closedWindow() }, 'limit=a');
  await expect.poll(fleet.open).toMatchObject([{ waits: { for: 'window', until: plan.rollout.windowOpensAt } }]);

  expect((await fleet.steer('promote')).body.code).toBe('nothing-to-promote');
});

test('the plan has a policy wait only for the hosts that its waits_for names', async () => {
  const site = (content) => ({
    db: policy('db-*', content),
    web: policy('web-*', content, { waits_for: { policy: 'db', hosts: 'db-1' } }),
  });
  const fleet = await atRevisionOne(['db-1', 'db-2', 'web-1'], site('one'));
  await fleet.takeOffline('db-2');

  const { plan } = await fleet.apply(site('two'), allAtOnce);

  expect(fleet.have('web')).toBe('- - two');
  expect(plan.rollout).toMatchObject({ steps: [{ hosts: ['db-1'] }, { hosts: ['web-1'] }], late: ['db-2'] });
});

test('the plan says when the rollout would fail for want of a canary', async () => {
  const fleet = await atRevisionOne();
  await fleet.takeOffline('c');

  const { plan, progress } = await fleet.apply(app('two'), { canary_hosts: 'c', step_timeout: '1s' });

  expect(progress.rollout.state).toBe('rolled-back');
  expect(plan.rollout.notes).toEqual(['No host can be a canary now. Unless one can within 1s, the rollout fails.']);
});

test('the rollout takes the steps that the plan showed, one zone at a time', async () => {
  const zones = { 'db-1': 'x', 'db-2': 'y', 'web-1': 'y', 'web-2': 'x', 'web-3': 'y', 'web-4': 'x', 'web-5': 'x' };
  const site = (content) => ({ db: policy('db-*', content), web: policy('web-*', content) });
  const hosts = Object.entries(zones).map(([name, zone]) => [name, { labels: { zone } }]);
  const fleet = await atRevisionOne(Object.fromEntries(hosts), site('one'));

  const { plan } = await fleet.apply(site('two'), { canary: 1, batch: 2, spread: 'zone' });

  expect(plan.rollout.steps).toMatchObject([
    {
      spread: 'zone=x',
      canaries: [
        { host: 'db-1', policies: ['db'] },
        { host: 'web-2', policies: ['web'] },
      ],
    },
    { spread: 'zone=x', hosts: ['web-4', 'web-5'] },
    { spread: 'zone=y', hosts: ['db-2', 'web-1'] },
    { spread: 'zone=y', hosts: ['web-3'] },
  ]);
  const planned = plan.rollout.steps.flatMap(({ hosts }, index) => hosts.map((name) => `${index + 1} ${name}`));
  expect(stepsOf(await fleet.rollout())).toEqual(planned);
});

test.each([
  ['an operator has paused', 'pause', 'Paused by admin.'],
  ['an operator has aborted', 'abort', 'Aborted by admin.'],
  ['a failure has stopped', undefined, 'b failed'],
])('a catch-up that %s stays stopped when a later apply is rolled back', async (_how, action, reason) => {
  const fleet = await atRevisionOne();
  await fleet.takeOffline('b', 'c');
  await fleet.apply(app('two'), { batch: 1 });
  if (action) await fleet.steer(action);
  else fleet.host('b').statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
  await fleet.bringBack('b');
  await expect.poll(fleet.catchUp).toMatchObject({ reason: expect.stringContaining(reason) });
  await fleet.bringBack('c');

  await fleet.apply(app('bad'), { batch: 1 }, 'wait&limit=a');

  await expect
    .poll(fleet.open)
    .toMatchObject([{ kind: 'catch-up', state: 'paused', waits: { message: expect.stringContaining(reason) } }]);
  expect(fleet.everHad('app', 'two')).not.toContain('c');
  await fleet.steer('resume');
  await expect.poll(() => fleet.have('app')).toBe('two two two');
});

test('with too few canaries, neither the plan nor the rollout says that there is none', async () => {
  const fleet = await atRevisionOne();
  await fleet.takeOffline('c');

  const { plan, progress } = await fleet.apply(app('two'), { canary: 2, canary_hosts: ['b', 'c'], step_timeout: '1s' });

  expect(plan.rollout.notes).toEqual([
    'It needs another canary. Unless a host can be one within 1s, the rollout fails.',
  ]);
  expect(progress.rollout.reason).toBe(
    'It needs another canary, and no further affected host of canary_hosts is connected and enforcing.',
  );
});

test.each([
  ['only late hosts follow its canary', ['b', 'c'], 'wait'],
  ['its limit has all hosts', [], 'wait&limit=all'],
])('the plan names the promotion after its last step when %s', async (_when, offline, query) => {
  const fleet = await atRevisionOne();
  await fleet.takeOffline(...offline);

  const { plan } = await fleet.apply(app('two'), { ...allAtOnce, promote: 'manual' }, query);

  expect(plan.rollout.notes).toEqual(['After its last step, it waits for a promotion before it completes.']);
});

test('an apply that is refused is told how the open rollout ends, in its own namespace', async () => {
  const admin = await startServerInProcess();
  const team = await createTeam(admin, 'shop');
  const fleet = await startRolloutFleet({ a: { labels: { shop: 'yes' } }, b: { labels: { shop: 'yes' } } }, admin);
  for (const name of ['a', 'b']) fleet.host(name).statusOf = () => 'converged';
  const apply = async (rollout, query) => (await team.tryApply(await fleet.nextSite(app('one'), rollout), query)).body;
  await apply(undefined, 'wait&limit=a');
  expect((await apply(undefined, '')).detail).toContain('"trueup rollback --namespace shop"');
  await team.rollback();

  await apply({ promote: 'manual' }, 'wait');

  expect((await apply(undefined, '')).detail).toBe(
    'The rollout of revision 2 is running. It waits for "trueup rollout promote --namespace shop". ' +
      'To end it, run "trueup rollout abort --namespace shop".',
  );
});

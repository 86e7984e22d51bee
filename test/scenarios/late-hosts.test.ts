import { expect, test } from 'vitest';
import { closedWindow, policy, startRolloutFleet } from '../support/rollout-fleet.ts';

const allAtOnce = { canary: 1, batch: '100%' };
const app = (content, more = {}) => ({ app: policy('all', content, more) });
const needsReady = { requires: ['facts.ready'] };
const [ready, notReady] = [{ facts: { ready: true } }, { facts: { ready: false } }];
const inWeb = { when: "host.labels.role == 'web'" };
const [web, spare] = [{ labels: { role: 'web' } }, { labels: { role: 'spare' } }];

async function atRevisionOne(hosts, policies = app('one')) {
  const fleet = await startRolloutFleet(hosts);
  await fleet.apply(policies);
  return fleet;
}

const failOn = (host, policy, revision) => {
  host.statusOf = (entry) => (entry.policy === policy && entry.revision === revision ? 'failed' : 'converged');
};

test('a rollout with fewer connected hosts than canaries completes, and a late host finishes the proof', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.takeOffline('b');

  const { progress } = await fleet.apply(app('two'), { canary: 2, step_timeout: '3s' });

  expect([progress.rollout.state, fleet.have('app')]).toEqual(['completed', 'two one']);
  await fleet.bringBack('b');
  await expect.poll(fleet.catchUp).toMatchObject({ state: 'completed', hosts: [{}, { canaryFor: ['app'] }] });
});

test('a late host that failed within max_failed still gets what unblocks later, and its failure still counts', async () => {
  const site = (content, more) => ({ ...app(content), db: policy('all', content, more) });
  const fleet = await atRevisionOne({ a: ready, b: notReady, c: ready }, site('one'));
  await fleet.takeOffline('b', 'c');
  await fleet.apply(site('two', needsReady), { ...allAtOnce, max_failed: 1 });
  for (const name of ['b', 'c']) failOn(fleet.host(name), 'app', 2);
  await fleet.bringBack('b');
  await expect.poll(fleet.open).toMatchObject([{ failed: ['b'], waits: { for: 'hosts' } }]);

  await fleet.host('b').report(ready);

  await expect.poll(() => fleet.have('db')).toBe('two two one');
  await fleet.bringBack('c');
  await expect.poll(fleet.open).toMatchObject([{ state: 'paused', failed: ['c'] }]);
});

test('the site can be applied again for hosts that an aborted rollout has left late', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.takeOffline('b');
  await fleet.apply(app('two'), allAtOnce);
  await fleet.apply(app('three'), { windows: closedWindow() }, '');
  await fleet.steer('abort');
  await fleet.bringBack('b');

  expect(await fleet.apply(app('two'), allAtOnce)).toMatchObject({ unchanged: false });

  expect(fleet.have('app')).toBe('two two');
});

test('a late canary that fails takes nothing else from hosts that have joined since', async () => {
  const fleet = await atRevisionOne({ a: notReady }, { app: policy('a', 'one') });
  await fleet.apply({ app: policy('a', 'bad', needsReady), db: policy('db-*', 'two') }, allAtOnce);
  await fleet.join('db-1');

  await fleet.host('a').report(ready);

  await expect.poll(() => fleet.server.events('type=rollout.rolled-back')).toHaveLength(1);
  await expect.poll(() => fleet.have('app')).toBe('one -');
  await expect.poll(fleet.server.states).toEqual({ a: 'converged', 'db-1': 'converged' });
  expect(fleet.have('db')).toBe('- two');
});

test('a renamed policy that fails on its late canary does not go back alone, which would revert its resources', async () => {
  const reverts = { path: 'app', on_remove: 'revert' };
  const fleet = await atRevisionOne({ a: notReady, b: notReady }, { old: policy('all', 'one', reverts) });
  await fleet.apply(app('bad', { ...reverts, ...needsReady }), allAtOnce);
  const untouched = fleet.host('b').catalog;

  await fleet.host('a').report(ready);

  await expect.poll(fleet.catchUp).toMatchObject({ state: 'paused' });
  expect((await fleet.catchUp()).reason).toContain('having taken over resources of old');
  expect([fleet.have('app'), fleet.host('b').catalog]).toEqual(['bad -', untouched]);
  await fleet.server.rollback();
  expect([fleet.have('old'), fleet.have('app')]).toEqual(['one one', '- -']);
});

test('a late host that fails as it loses a policy does not take its proven update from the others', async () => {
  const fleet = await atRevisionOne({ a: web, b: spare }, { ...app('one'), motd: policy('all', 'one') });
  await fleet.takeOffline('b');
  await fleet.apply({ ...app('two', inWeb), motd: policy('all', 'one') }, allAtOnce);
  const b = fleet.host('b');
  b.statusOf = () => (b.revisions()['default/app'] ? 'converged' : 'failed');

  await fleet.bringBack('b');

  await expect.poll(fleet.catchUp).toMatchObject({ state: 'paused' });
  expect([await fleet.server.events('type=rollout.rolled-back'), fleet.have('app')]).toEqual([[], 'two -']);
});

test('a canary that keeps the policy, and is relabelled out of what changes in it, is followed by another', async () => {
  const fleet = await atRevisionOne({ a: web, b: web, c: web });
  const onlyForWeb = app("{{ 'two' if host.labels.role == 'web' else 'one' }}");
  await fleet.apply(onlyForWeb, { ...allAtOnce, soak: '1h' }, '');
  await expect.poll(fleet.rollout).toHaveProperty('soakingUntil');

  await fleet.label('a', spare.labels);
  await expect.poll(() => fleet.host('a').catalog.policies[0].digest).toBe(fleet.host('c').catalog.policies[0].digest);
  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ hosts: [{}, { canaryFor: ['app'] }, { step: 0 }] });
});

test('a host that joins takes a policy that is linked to an unproven one at once', async () => {
  const site = (content, more) => ({ ...app(content, more), motd: policy('all', 'one', { after: 'app' }) });
  const fleet = await atRevisionOne({ a: notReady }, site('one'));
  await fleet.apply(site('two', needsReady), { windows: closedWindow() });

  await fleet.join('b', ready);

  expect([fleet.have('app'), fleet.have('motd'), await fleet.server.blocked('host=b')]).toEqual([
    'one one',
    'one one',
    [],
  ]);
});

test('linked policies go in one step to a canary that was relabelled into one of them', async () => {
  const site = (content) => ({ ...app(content), web: policy('all', content, { ...inWeb, after: 'app' }) });
  const fleet = await atRevisionOne({ a: spare, b: web }, site('one'));
  await fleet.takeOffline('a', 'b');
  await fleet.apply(site('two'), allAtOnce, '');
  await fleet.label('a', web.labels);

  await fleet.bringBack('a');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'completed' });
  expect([fleet.have('app'), fleet.have('web')]).toEqual(['two one', 'two one']);
});

test('a rollback leaves a host the proven revision of a policy that it was relabelled into', async () => {
  const site = (motd, content, more) => ({ motd: policy('all', motd), ...app(content, { ...inWeb, ...more }) });
  const fleet = await atRevisionOne({ a: { ...web, ...notReady }, b: { ...spare, ...notReady } }, site('one', 'one'));
  await fleet.apply(site('one', 'two', needsReady), allAtOnce);
  await fleet.apply(site('two', 'two', needsReady), allAtOnce);
  await fleet.label('b', web.labels);
  await expect.poll(() => fleet.have('app')).toBe('one one');

  await fleet.server.rollback();

  expect([fleet.have('motd'), fleet.have('app')]).toEqual(['one one', 'one one']);
});

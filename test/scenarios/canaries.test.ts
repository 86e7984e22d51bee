import { expect, test } from 'vitest';
import { closedWindow, policy, startRolloutFleet } from '../support/rollout-fleet.ts';

const allAtOnce = { canary: 1, batch: '100%' };
const app = (content, more = {}) => ({ app: policy('all', content, more) });
const needsReady = { requires: ['facts.ready'] };
const notReady = (...names) => Object.fromEntries(names.map((name) => [name, { facts: { ready: false } }]));
const stepsOf = ({ hosts }) => hosts.map(({ name, step }) => `${step} ${name}`);

async function atRevisionOne(hosts, policies = app('one')) {
  const fleet = await startRolloutFleet(hosts);
  await fleet.apply(policies);
  return fleet;
}

const makeReady = (fleet, ...names) =>
  Promise.all(names.map((name) => fleet.host(name).report({ facts: { ready: true } })));

async function reportAs(host, status: string) {
  host.statusOf = () => status;
  await host.report();
}

test('a revision that changes two tiers, badly for the second, reaches one host of it', async () => {
  const tiers = (app, db) => ({ app: policy('app-*', app), db: policy('db-*', db) });
  const fleet = await atRevisionOne(['app-1', 'app-2', 'db-1', 'db-2', 'db-3'], tiers('one', 'one'));

  const { progress } = await fleet.apply(tiers('two', 'bad'), allAtOnce);

  expect(progress.rollout.state).toBe('rolled-back');
  expect([fleet.everHad('app', 'two'), fleet.everHad('db', 'bad')]).toEqual([['app-1'], ['db-1']]);
  expect([fleet.have('app'), fleet.have('db')]).toEqual(['one one - - -', '- - one one one']);
});

test('a bad policy that the tiers share reaches one host in all', async () => {
  const site = (own, base) => ({ app: policy('app-*', own), db: policy('db-*', own), base: policy('all', base) });
  const fleet = await atRevisionOne(['app-1', 'db-1'], site('one', 'one'));

  await fleet.apply(site('two', 'bad'), allAtOnce);

  expect(fleet.everHad('base', 'bad')).toEqual(['app-1']);
});

test('a bad policy that waits for another on the same hosts has its own canary, and undoes the whole revision', async () => {
  const site = (db, app) => ({ db: policy('all', db), app: policy('all', app, { waits_for: { policy: 'db' } }) });
  const fleet = await atRevisionOne(['a', 'b', 'c'], site('one', 'one'));

  const { progress } = await fleet.apply(site('two', 'bad'), allAtOnce);

  expect([progress.rollout.state, fleet.everHad('db', 'two'), fleet.everHad('app', 'bad')]).toEqual([
    'rolled-back',
    ['a', 'b', 'c'],
    ['a'],
  ]);
  expect([fleet.have('db'), fleet.have('app')]).toEqual(['one one one', 'one one one']);
});

test('a bad revision that was blocked everywhere reaches one host when it unblocks, and is rolled back', async () => {
  const fleet = await atRevisionOne(notReady('a', 'b', 'c'));
  await fleet.apply(app('bad', needsReady), allAtOnce);
  expect(await fleet.open()).toMatchObject([{ kind: 'catch-up', waiting: ['a', 'b', 'c'] }]);

  await makeReady(fleet, 'a', 'b', 'c');

  await expect
    .poll(async () => (await fleet.server.history()).map(({ state }) => state))
    .toEqual(['completed', 'rolled-back', 'completed']);
  await expect.poll(() => fleet.have('app')).toBe('one one one');
  expect([fleet.everHad('app', 'bad').length, await fleet.open()]).toEqual([1, []]);
});

test('a late canary that fails takes back only the policy that was never proven', async () => {
  const site = (motd, content, more) => ({ motd: policy('all', motd), ...app(content, more) });
  const fleet = await atRevisionOne(notReady('a', 'b', 'c'), site('one', 'one'));
  await fleet.apply(site('two', 'bad', needsReady), allAtOnce);
  const ended = await fleet.rollout();

  await makeReady(fleet, 'a', 'b', 'c');

  await expect
    .poll(fleet.catchUp)
    .toMatchObject({ state: 'paused', reason: expect.stringMatching(/failed.*app went back/) });
  await expect.poll(() => fleet.have('app')).toBe('one one one');
  const canaries = fleet.everHad('app', 'bad');
  expect([canaries.length, fleet.have('motd'), await fleet.rollout()]).toEqual([1, 'two two two', ended]);
  expect(fleet.host(canaries[0]).catalog.rollbacks).toMatchObject([{ revision: 1 }]);

  await fleet.join('d', { facts: { ready: true } });
  expect([fleet.have('app'), fleet.have('motd')]).toEqual(['one one one one', 'two two two two']);
  await fleet.apply(site('two', 'mended', needsReady), allAtOnce);
  expect([fleet.have('app'), await fleet.open()]).toEqual(['mended mended mended mended', []]);
});

test('a host that joins takes the last proven revision at once, and the unproven one only as a canary', async () => {
  const fleet = await atRevisionOne(notReady('a'));
  await fleet.apply(app('two', needsReady), { ...allAtOnce, windows: closedWindow() });

  await fleet.join('b', { facts: { ready: true } });

  await expect.poll(fleet.open).toMatchObject([{ waits: { for: 'window' }, waiting: ['a', 'b'] }]);
  expect(fleet.have('app')).toBe('one one');
});

test('a host that joins, and is blocked for a while, needs no window for what is proven', async () => {
  const fleet = await startRolloutFleet({ a: { facts: { ready: true } } });
  await fleet.apply(app('one', needsReady));
  await fleet.apply(app('one', needsReady), { windows: closedWindow() });
  await fleet.join('b', { facts: { ready: false } });

  await makeReady(fleet, 'b');

  await expect.poll(() => fleet.have('app')).toBe('one one');
});

test('a policy that unblocks outside the window waits, while changes of facts and labels still go', async () => {
  const fleet = await atRevisionOne(notReady('a'), app('one'));
  await fleet.apply(app('two', needsReady), { canary: 0, windows: closedWindow() });

  await makeReady(fleet, 'a');

  await expect
    .poll(fleet.open)
    .toMatchObject([{ kind: 'catch-up', waits: { for: 'window', until: expect.any(String) } }]);
  expect(await fleet.server.show('a')).toMatchObject({
    state: 'pending',
    blocked: [],
    rollouts: [{ host: { status: 'waiting' } }],
  });
  expect([fleet.have('app'), await fleet.server.blocked()]).toEqual(['one', []]);
});

test('hosts that return go in batches, and a failure stops the rest without undoing what is proven', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c', 'd']);
  await fleet.takeOffline('b', 'c', 'd');
  await fleet.apply(app('two'), { canary: 1, batch: 1 });
  const ended = await fleet.rollout();
  for (const name of ['b', 'c', 'd'])
    fleet.host(name).statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');

  await fleet.bringBack('b', 'c', 'd');

  await expect
    .poll(fleet.open)
    .toMatchObject([{ kind: 'catch-up', state: 'paused', hosts: { failed: 1, waiting: 2 } }]);
  expect([fleet.everHad('app', 'two').length, await fleet.rollout()]).toEqual([2, ended]);
  expect(await fleet.server.events('type=rollout.failed')).toHaveLength(1);

  for (const name of ['b', 'c', 'd']) fleet.host(name).statusOf = () => 'converged';
  for (const name of ['b', 'c', 'd']) await fleet.host(name).report();
  await fleet.steer('resume');
  await expect.poll(fleet.open).toEqual([]);
  expect([fleet.have('app'), (await fleet.catchUp()).hosts.map(({ step }) => step).sort()]).toEqual([
    'two two two two',
    [2, 3, 4],
  ]);
});

test('catching up holds up no apply, and its hosts are still late after that apply and its rollback', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.takeOffline('b');
  await fleet.apply(app('two'), allAtOnce);
  expect(await fleet.apply(app('two'), allAtOnce)).toMatchObject({ unchanged: true });

  // The only host that this revision changes is away, and what it lacks was not this revision's doing.
  const { progress } = await fleet.apply(app('two'), { ...allAtOnce, windows: closedWindow() });
  expect(progress).toMatchObject({ succeeded: true, rollout: { state: 'completed' } });
  await fleet.bringBack('b');
  await expect.poll(fleet.open).toMatchObject([{ waits: { for: 'window' }, waiting: ['b'] }]);
  expect(fleet.have('app')).toBe('two one');

  await fleet.server.rollback();
  expect(fleet.have('app')).toBe('two two');
  expect(stepsOf(await fleet.catchUp())).toEqual(['1 b']);
});

test('a policy stays unproven through a later revision that leaves it alone', async () => {
  const site = (motd, content, more) => ({ motd: policy('all', motd), ...app(content, more) });
  const fleet = await atRevisionOne(notReady('a', 'b', 'c'), site('one', 'one'));
  await fleet.apply(site('one', 'bad', needsReady), allAtOnce);
  await fleet.apply(site('two', 'bad', needsReady), allAtOnce);

  await makeReady(fleet, 'a', 'b', 'c');

  await expect.poll(fleet.catchUp).toMatchObject({ state: 'paused' });
  await expect.poll(() => fleet.have('app')).toBe('one one one');
  expect([fleet.everHad('app', 'bad').length, fleet.have('motd')]).toEqual([1, 'two two two']);
});

test('a failed canary that is relabelled out of the policy is followed by another canary', async () => {
  const inWeb = (content) => app(content, { when: "host.labels.role == 'web'" });
  const fleet = await atRevisionOne(
    Object.fromEntries(['a', 'b', 'c', 'd'].map((name) => [name, { labels: { role: 'web' } }])),
    inWeb('one'),
  );
  await fleet.apply(inWeb('bad'), { ...allAtOnce, on_failure: 'pause' });

  await fleet.label('a', { role: 'spare' });
  await expect.poll(fleet.server.states).toMatchObject({ a: 'converged' });
  await fleet.steer('resume');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'paused', reason: expect.stringContaining('b failed') });
  expect(fleet.have('app')).toBe('- bad one one');
});

test('a canary that fails after its step, and before any batch, no longer proves its policy', async () => {
  const inWeb = (content) => app(content, { when: "host.labels.role == 'web'" });
  const fleet = await atRevisionOne(
    Object.fromEntries(['a', 'b', 'c'].map((name) => [name, { labels: { role: 'web' } }])),
    inWeb('one'),
  );
  await fleet.apply(inWeb('two'), { ...allAtOnce, promote: 'manual', on_failure: 'pause' });
  fleet.host('a').statusOf = () => 'failed';
  await fleet.host('a').report();
  await expect.poll(fleet.rollout).toMatchObject({ state: 'paused' });

  await fleet.label('a', { role: 'spare' });
  await expect.poll(fleet.server.states).toMatchObject({ a: 'converged' });
  await fleet.steer('resume');

  await expect
    .poll(fleet.rollout)
    .toMatchObject({ waits: { for: 'promotion' }, hosts: [{}, { canaryFor: ['app'] }, { step: 0 }] });
});

test('a host on which the revision does not compile is no canary, and counts against max_failed', async () => {
  const fleet = await atRevisionOne({ a: { facts: {} }, b: { facts: { port: 1 } }, c: { facts: { port: 1 } } });

  await fleet.apply(app('{{ facts.port }}'), { ...allAtOnce, max_failed: 1 }, 'wait&allow-failures');

  expect(await fleet.rollout()).toMatchObject({
    state: 'completed',
    hosts: [{ name: 'b', canaryFor: ['app'] }, { name: 'c' }, { name: 'a', status: 'failed' }],
  });
});

test('a host that is relabelled into an unproven policy takes its last proven revision', async () => {
  const site = (motd, content) => ({ motd: policy('c', motd), ...app(content, { when: "host.labels.role == 'web'" }) });
  const fleet = await atRevisionOne(
    { a: { labels: { role: 'web' } }, c: { labels: { role: 'spare' } } },
    site('one', 'one'),
  );
  await fleet.apply(site('two', 'slow'), allAtOnce, '');
  await expect.poll(() => [fleet.have('app'), fleet.have('motd')]).toEqual(['slow -', '- two']);

  await fleet.label('c', { role: 'web' });

  await expect.poll(() => fleet.have('app')).toBe('slow one');
});

test('a canary whose facts turn "when" false after it took the change has failed', async () => {
  const whileUp = (content) => app(content, { when: 'facts.up' });
  const fleet = await atRevisionOne({ a: { facts: { up: true } }, b: { facts: { up: true } } }, whileUp('one'));
  await fleet.apply(whileUp('two'), { ...allAtOnce, soak: '1h' }, '');
  await expect.poll(fleet.rollout).toHaveProperty('soakingUntil');

  await fleet.host('a').report({ facts: { up: false } });

  await expect
    .poll(fleet.rollout)
    .toMatchObject({ state: 'rolled-back', reason: expect.stringContaining('Its facts changed') });
  expect(fleet.everHad('app', 'two')).toEqual(['a']);
});

test('a removal goes to a canary first', async () => {
  const fleet = await atRevisionOne(['a', 'b'], { ...app('one'), motd: policy('all', 'one') });

  await fleet.apply({ motd: policy('all', 'one') }, { ...allAtOnce, soak: '1h' }, '');

  await expect
    .poll(fleet.rollout)
    .toMatchObject({ waits: { for: 'soak' }, hosts: [{ canaryFor: ['app'] }, { step: 0 }] });
  expect(fleet.have('app')).toBe('- one');
});

test('a host that dies after its own step has passed fails the rollout', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c']);
  fleet.host('c').statusOf = ({ revision }) => (revision === 2 ? 'converging' : 'converged');
  await fleet.apply(app('two'), { canary: 1, batch: 1, step_timeout: '8s', on_failure: 'abort' }, '');
  await expect.poll(() => fleet.have('app')).toBe('two two two');

  await fleet.takeOffline('b');
  fleet.host('c').statusOf = () => 'converged';
  await fleet.host('c').report();

  await expect.poll(fleet.rollout).toMatchObject({ state: 'failed', reason: 'b failed: It went silent.' });
});

test('a paused rollout shows a failure at once, and acts on it when it is resumed', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.apply(app('two'), { ...allAtOnce, soak: '1h' }, '');
  await expect.poll(fleet.rollout).toHaveProperty('soakingUntil');
  await fleet.steer('pause');

  fleet.host('a').statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
  await fleet.host('a').report();

  await expect
    .poll(fleet.open)
    .toMatchObject([{ state: 'paused', failed: ['a'], waits: { message: expect.stringContaining('a has failed') } }]);
  expect(fleet.have('app')).toBe('two one');
  await fleet.steer('resume');
  await expect.poll(() => fleet.have('app')).toBe('one one');
});

test('what an ended change shows stays as it was, whatever happens later', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c']);
  await fleet.apply(app('slow'), allAtOnce, '');
  await expect.poll(() => fleet.have('app')).toBe('slow one one');
  await fleet.server.rollback();
  const shown = async (id) => {
    const { open: _open, ...progress } = await fleet.progress(id);
    return [progress, await fleet.server.api.call(`GET /namespaces/default/rollout?id=${id}`)];
  };
  const then = [await shown(2), await shown(3)];
  expect(then[0][1].rollout.hosts.map(({ status }) => status)).toEqual(['interrupted', 'waiting', 'waiting']);
  expect(then[1][0]).toMatchObject({ hosts: 1, succeeded: true });

  await fleet.apply(app('bad'));
  await fleet.server.rollback();
  await fleet.server.api.call('DELETE /hosts/a');

  const asRecorded = then.map(([progress, rollout]) => [{ ...progress, recorded: true }, rollout]);
  expect([await shown(2), await shown(3)]).toEqual(asRecorded);
});

test('a host that joins while a change is awaited is not counted for it', async () => {
  const others = { base: policy('all', 'one') };
  const fleet = await atRevisionOne(['a'], others);
  const { rollout } = await fleet.apply({ ...others, app: policy('a', 'slow') }, undefined, '');

  await fleet.join('b');

  expect(await fleet.progress(rollout)).toMatchObject({ hosts: 1 });
});

async function loseHistory(fleet, ...names) {
  for (const host of names.map(fleet.host)) {
    host.catalog = { ...host.catalog, version: 9, id: 'of-a-lost-history' };
    await host.report();
  }
}

test('a trial with a limit proves nothing by being applied while all hosts are ahead', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c']);
  await loseHistory(fleet, 'a', 'b', 'c');
  await fleet.apply(app('bad'), allAtOnce, 'limit=a,b');

  await fleet.server.api.call('POST /resync');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'rolled-back' });
  expect(fleet.everHad('app', 'bad')).toEqual(['a']);
});

test('a new policy that is still blocked after a resync waits for a window', async () => {
  const fleet = await atRevisionOne(notReady('a'));
  await loseHistory(fleet, 'a');
  await fleet.apply({ ...app('one'), db: policy('all', 'one', needsReady) }, { windows: closedWindow() }, '');
  await fleet.server.api.call('POST /resync');
  await expect.poll(fleet.server.states).toEqual({ a: 'blocked' });

  await makeReady(fleet, 'a');

  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', waits: { for: 'window' } }]);
  expect(fleet.have('db')).toBe('-');
});

test('a rollback takes an unproven change off its canary, though the revision that it returns to has that too', async () => {
  const fleet = await atRevisionOne(notReady('a', 'b'));
  await fleet.apply(app('bad', needsReady), { ...allAtOnce, windows: closedWindow() });
  await makeReady(fleet, 'a', 'b');

  const { progress } = await fleet.apply(app('bad', needsReady), allAtOnce);

  expect([progress.rollout.state, fleet.everHad('app', 'bad')]).toEqual(['rolled-back', ['a']]);
  const digests = (name) => fleet.host(name).taken.flatMap(({ policies }) => policies.map(({ digest }) => digest));
  expect(digests('a').at(-1)).toBe(digests('a')[0]);
});

test('a catch-up that starts after a rollback still counts the hosts on which its policy is blocked', async () => {
  const site = (motd, content, more) => ({ motd: policy('all', motd), ...app(content, more) });
  const fleet = await atRevisionOne(notReady('a', 'b'), site('one', 'one'));
  const onB = { ...allAtOnce, canary_hosts: 'b' };
  await fleet.apply(site('one', 'two', needsReady), onB);
  await fleet.apply(site('bad', 'two', needsReady), onB);

  await makeReady(fleet, 'a');

  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', waits: { for: 'canary' }, waiting: ['a', 'b'] }]);
  expect(fleet.have('app')).toBe('one one');
  await makeReady(fleet, 'b');
  await expect.poll(() => fleet.have('app')).toBe('two two');
});

test('a host that never had a policy does not prove its removal', async () => {
  const inWeb = app('one', { when: "host.labels.role == 'web'" });
  const [web, spare] = [{ labels: { role: 'web' } }, { labels: { role: 'spare' } }];
  const motd = (content) => ({ motd: policy('a', content) });
  const fleet = await atRevisionOne({ a: spare, b: web, c: web }, { ...inWeb, ...motd('one') });
  await fleet.apply(motd('two'), allAtOnce, 'limit=a&wait');
  await fleet.label('a', { role: 'web' });
  await fleet.steer('abort');

  const plan = await fleet.plan(motd('three'), allAtOnce);

  const canaries = plan.rollout.steps.flatMap((step) => step.canaries);
  expect(canaries.filter(({ policies }) => policies.includes('app')).map(({ host }) => host)).toEqual(['b']);
});

test('hosts that were to lose a policy, and are relabelled into its unproven update, get a canary for that', async () => {
  const [spare, web] = [{ labels: { role: 'spare' } }, { labels: { role: 'web' } }];
  const fleet = await atRevisionOne({ a: spare, b: spare, c: spare, d: web });
  await fleet.takeOffline('d');
  await fleet.apply(app('bad', { when: "host.labels.role == 'web'" }), { ...allAtOnce, promote: 'manual' });
  for (const name of ['b', 'c']) await fleet.label(name, web.labels);

  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'rolled-back' });
  expect(fleet.everHad('app', 'bad')).toEqual(['b']);
});

test('a canary that fails after its soak has to soak again when the rollout is resumed', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.apply(app('two'), { soak: '2s', on_failure: 'pause' }, 'wait&limit=a');
  await reportAs(fleet.host('a'), 'failed');
  await expect.poll(fleet.rollout).toMatchObject({ state: 'paused' });
  await reportAs(fleet.host('a'), 'converged');

  await fleet.steer('resume');

  await expect.poll(fleet.rollout).toMatchObject({ waits: { for: 'soak' } });
});

test('a promotion does not end the soak of a canary that fails afterwards', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await fleet.apply(app('slow'), { soak: '1h', on_failure: 'pause' }, '');
  await expect.poll(() => fleet.have('app')).toBe('slow one');
  await fleet.steer('promote');
  await reportAs(fleet.host('a'), 'failed');
  await expect.poll(fleet.rollout).toMatchObject({ state: 'paused' });
  await reportAs(fleet.host('a'), 'converged');

  await fleet.steer('resume');

  await expect.poll(fleet.rollout).toMatchObject({ step: 1, waits: { for: 'soak' } });
});

test('a canary that is removed from the fleet before any batch is followed by another', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c']);
  await fleet.apply(app('two'), { ...allAtOnce, promote: 'manual' });

  await fleet.server.api.call('DELETE /hosts/a');

  await expect
    .poll(fleet.rollout)
    .toMatchObject({ waits: { for: 'promotion' }, hosts: [{ name: 'b', canaryFor: ['app'] }, { step: 0 }] });
});

test('a canary that has failed since the rollout completed does not help a late one to prove its policy', async () => {
  const fleet = await atRevisionOne(['a', 'b', 'c']);
  await fleet.takeOffline('b', 'c');
  await fleet.apply(app('two'), { ...allAtOnce, canary: 2, on_failure: 'pause' });
  await reportAs(fleet.host('a'), 'failed');

  await fleet.bringBack('b', 'c');

  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', state: 'paused', failed: ['a'] }]);
  expect(fleet.everHad('app', 'two')).toHaveLength(2);
});

test('hosts that had nothing to do, and are relabelled into the real change before their step, get a canary', async () => {
  const [spare, web] = [{ labels: { role: 'spare' } }, { labels: { role: 'web' } }];
  const fleet = await atRevisionOne({ a: spare, b: spare, c: spare, d: web });
  for (const name of ['a', 'b', 'c']) fleet.host(name).changesOf = () => [];
  await fleet.takeOffline('d');
  const byRole = app("{{ 'bad' if host.labels.role == 'web' else 'same as one' }}");
  await fleet.apply(byRole, { ...allAtOnce, promote: 'manual' });
  for (const name of ['b', 'c']) {
    await fleet.label(name, web.labels);
    fleet.host(name).statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
  }

  await fleet.steer('promote');

  await expect.poll(fleet.rollout).toMatchObject({ state: 'rolled-back' });
  expect(fleet.everHad('app', byRole.app.content)).toEqual(['a', 'b']);
});

test('a host of canary_hosts that has nothing to do only since it is behind is still the canary', async () => {
  const fleet = await atRevisionOne(['a', 'b']);
  await reportAs(fleet.host('b'), 'converging');
  fleet.host('b').changesOf = () => [];

  const plan = await fleet.plan(app('two'), { ...allAtOnce, canary_hosts: 'b' });

  expect(plan.rollout.steps.map(({ hosts }) => hosts)).toEqual([['b'], ['a']]);
});

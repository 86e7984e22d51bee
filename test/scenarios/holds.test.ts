import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { joinManyScripted, joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';

const pause = (operator, body = {}) => operator.api.call('POST /hosts/web-1/pause', { for: '1h', ...body });
const resume = (operator, body = {}) => operator.api.call('POST /hosts/web-1/resume', body);
const refusalOf = async (operator, body) => (await operator.api.send('POST /hosts/web-1/resume', body)).body.code;
const reasonsIn = ({ holds }) => holds.map(({ reason }) => reason);

async function startWithHost() {
  const server = await startServerInProcess();
  const [host] = await joinManyScripted(server, ['web-1']);
  await server.apply(siteOf(file('/a', '')));
  const kim = await withToken(server, { name: 'kim', role: 'operator' });
  async function goOffline() {
    await host.disconnect();
    await expect.poll(async () => (await server.show('web-1')).connected).toBe(false);
  }
  return { server, host, kim, goOffline };
}

test("a short hold leaves a long one as it is, and each ends by its id or as its author's", async () => {
  const { server, host, kim } = await startWithHost();
  const [long] = (await pause(server, { for: '3d', reason: 'long' })).holds;
  expect(long).toMatchObject({ id: expect.stringMatching(/^[0-9a-f]{8}$/), delivered: true });
  await pause(kim, { for: '200ms', reason: 'short' });
  await expect.poll(server.status).toMatchObject([{ state: 'paused', holds: [long] }]);

  await pause(kim, { reason: 'whole' });
  const [, , part] = (await pause(kim, { reason: 'part', resource: 'file:/a' })).holds;
  await pause(server, { reason: 'again' });
  expect(reasonsIn(host.catalog)).toEqual(['long', 'whole', 'part', 'again']);

  expect(await refusalOf(kim, { hold: [part.id, 'misspelt'] })).toBe('not-found');
  expect(await refusalOf(kim, { hold: long.id, mine: true })).toBe('not-found');
  expect(await refusalOf(kim, { hold: [] })).toBe('invalid-request');
  expect(reasonsIn(await resume(kim, { hold: part.id }))).toEqual(['long', 'whole', 'again']);
  expect(reasonsIn(await resume(kim, { mine: true }))).toEqual(['long', 'again']);
  expect(reasonsIn(await resume(kim, { mine: true }))).toEqual(['long', 'again']);
  expect(await resume(kim)).toMatchObject({ state: 'converged', holds: [] });
  expect(host.catalog.holds).toEqual([]);
});

test("a host's own hold has an id, and the server doesn't end it", async () => {
  const { server, host } = await startWithHost();
  const { agent } = reportOn(host.catalog);
  await host.report({ agent: { ...agent, holds: [{ reason: 'here', by: 'admin', until: Date.now() + 1e6 }] } });
  const [hold] = (await server.show('web-1')).holds;

  expect(await refusalOf(server, { hold: hold.id })).toBe('held-on-host');
  expect((await resume(server, { mine: true })).holds).toEqual([{ ...hold, setOn: 'host', delivered: true }]);
});

test('at the limit a hold can be renewed, and no other is added', async () => {
  const { server, kim, goOffline } = await startWithHost();
  await goOffline();
  await Promise.all(Array.from({ length: limits.holdsOnOneThing }, () => pause(server)));

  for (const [operator, duration] of [
    [kim, '2h'],
    [server, '1m'],
  ] as const) {
    const { status, body } = await operator.api.send('POST /hosts/web-1/pause', { for: duration });
    expect([status, body.code]).toEqual([409, 'too-many-holds']);
  }
  const { holds } = await pause(server, { reason: 'renewed' });
  expect([new Set(holds.map(({ id }) => id)).size, holds.at(-1).reason]).toEqual([limits.holdsOnOneThing, 'renewed']);
  expect((await pause(kim, { resource: 'file:/a' })).holds).toHaveLength(limits.holdsOnOneThing + 1);
});

test('a pause and a resume show as not yet delivered until the host has them', async () => {
  const { server, host, goOffline } = await startWithHost();
  const pausedHosts = async () => (await server.api.call('GET /hosts?state=paused')).hosts.length;
  await goOffline();

  const waiting = {
    state: 'pending',
    message: expect.stringContaining('not yet delivered'),
    holds: [{ delivered: false }],
  };
  expect(await pause(server)).toMatchObject(waiting);
  expect([await server.status(), await pausedHosts()]).toMatchObject([[waiting], 0]);
  await host.connect();
  await expect.poll(server.status).toMatchObject([{ state: 'paused', holds: [{ delivered: true }] }]);

  await goOffline();
  await server.apply(siteOf(file('/a', 'later')));
  const { state, holds } = await pause(server, { reason: 'never had' });
  expect([state, holds.map(({ delivered }) => delivered), await pausedHosts()]).toEqual(['paused', [true, false], 1]);
  expect(await resume(server)).toMatchObject({ state: 'pending', holds: [], endedHolds: [holds[0]] });
  await host.connect();
  await expect.poll(server.states).toEqual({ 'web-1': 'converged' });
  expect((await server.status())[0].endedHolds).toBeUndefined();
});

test('a hold that was ended is forgotten when it expires on its offline host', async () => {
  const { server, goOffline } = await startWithHost();
  await pause(server, { for: '3s' });
  await goOffline();
  expect((await resume(server)).endedHolds).toHaveLength(1);
  await expect.poll(async () => (await server.status())[0].endedHolds).toBeUndefined();
});

test('a rollout passes over a connected host that has not taken its hold', async () => {
  const server = await startServerInProcess();
  const [first, second] = await joinManyScripted(server, ['web-1', 'web-2']);
  const site = (content) => ({ ...siteOf(file('/a', content)), rollout: { canary: 1, soak: '0s' } });
  await server.apply(site('one'));
  first.link.on('catalog', () => {});
  const paused = await pause(server);
  expect(paused).toMatchObject({
    message: expect.stringContaining('not yet delivered'),
    connected: true,
    holds: [{ delivered: false }],
  });

  await server.apply(site('two'), '');

  await expect.poll(async () => (await server.history())[0].state).toBe('completed');
  expect(Object.values(second.revisions())).toEqual([2]);
});

test("a limited token neither ends nor learns of another namespace's holds, by id or once they have ended", async () => {
  const server = await startServerInProcess();
  const [red, blue] = [await createTeam(server, 'red'), await createTeam(server, 'blue')];
  const host = await joinScripted(server, 'web-1', { labels: { red: 'yes', blue: 'yes' } });
  await red.apply(siteOf(file('/red', '')));
  await blue.apply(siteOf(file('/blue', '')));
  await pause(blue, { resource: 'file:/blue' });
  const [hidden, whole] = (await pause(server)).holds;
  await pause(red, { resource: 'file:/red' });

  expect([await refusalOf(red, { hold: hidden.id }), await refusalOf(red, { hold: whole.id })]).toEqual([
    'not-found',
    'forbidden',
  ]);
  expect((await resume(red, { mine: true })).holds).toEqual([whole]);

  await host.disconnect();
  expect((await resume(blue, { mine: true })).endedHolds).toEqual([hidden]);
  expect(JSON.stringify([await red.show('web-1'), await red.status()])).not.toContain('/blue');
});

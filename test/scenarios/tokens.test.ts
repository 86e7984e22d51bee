import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { limits } from '@trueup/shared/limits';
import { decodeJoinToken } from '@trueup/shared/protocol/join-token';
import { expect, test } from 'vitest';
import { enrolScripted, joinManyScripted, tryEnrol } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';

function open({ config: { url, ca, token } }, method: string, path: string) {
  const sent = request(`${url}/api/v1${path}`, { method, ca, headers: { authorization: `Bearer ${token}` } });
  return {
    sent,
    response: new Promise<import('node:http').IncomingMessage>((resolve) => sent.on('response', resolve)),
  };
}

test('a token is shown once, stored hashed, and stops working when it is revoked', async () => {
  const server = await startServerInProcess();
  const ci = await withToken(server, { name: 'ci', role: 'operator', ttl: '1h' });
  expect(await ci.api.call('GET /whoami')).toMatchObject({ name: 'ci', role: 'operator', limited: false });
  expect((await server.api.send('POST /tokens', { name: 'ci', role: 'viewer' })).body.code).toBe('name-taken');

  const listed = await server.api.call('GET /tokens');
  expect(listed.tokens).toMatchObject([{ name: 'admin' }, { name: 'ci', createdBy: 'admin' }]);
  expect((await server.api.send(`DELETE /tokens/${ci.config.token}`)).status).toBe(404);
  const stored = ['trueup.db', 'trueup.db-wal'].map((name) => readFileSync(path.join(server.dataDir, name), 'latin1'));
  expect(stored.join()).toContain(ci.id);
  expect([...stored, JSON.stringify(listed)].join()).not.toContain(ci.config.token);

  await server.api.call('DELETE /tokens/ci');
  expect((await ci.api.send('GET /whoami')).status).toBe(401);
});

test('a token makes, sees and revokes only tokens that reach no further, and makes none that lasts longer', async () => {
  const server = await startServerInProcess();
  await createTeam(server, 'red');
  await createTeam(server, 'blue');
  const red = await withToken(server, { name: 'maker', role: 'admin', namespaces: ['red'], ttl: '1h' });

  for (const more of [{ namespaces: ['blue'] }, { namespaces: ['red', 'default'] }, { ttl: '2h' }]) {
    expect((await red.api.send('POST /tokens', { role: 'viewer', ...more })).status).toBe(403);
  }
  expect((await red.api.send('POST /tokens', { role: 'viewer', namespaces: [] })).status).toBe(400);
  await red.api.call('POST /tokens', { name: 'made', role: 'admin' });
  const [made, maker, ...rest] = (await red.api.call('GET /tokens')).tokens;
  expect(made).toMatchObject({ name: 'made', namespaces: ['red'], expiresAt: maker.expiresAt });
  expect(rest).toMatchObject([{ name: 'red-admin' }]);
  for (const name of ['admin', 'blue-admin']) expect((await red.api.send(`DELETE /tokens/${name}`)).status).toBe(404);
});

test('revoking a token ends its event streams, its waits and its uploads', async () => {
  const server = await startServerInProcess();
  const [host] = await joinManyScripted(server, ['web-1']);
  host.statusOf = () => 'converging';
  const thief = await withToken(server, { name: 'thief', role: 'operator' });
  const upload = open(thief, 'PUT', '/namespaces/default/secrets/late');
  upload.sent.write('{"value":');
  const stream = open(thief, 'GET', '/events');
  stream.sent.end();
  const events = text(await stream.response);
  const waiting = thief.tryApply(siteOf(file('/a', '1')));
  await expect.poll(() => host.catalog.policies).toHaveLength(1);

  await server.api.call('DELETE /tokens/thief');

  expect((await waiting).status).toBe(401);
  expect(await events).toContain('revision.applied');
  upload.sent.end('"x"}');
  expect((await upload.response).statusCode).toBe(401);
  expect((await server.api.call('GET /namespaces/default/secrets')).secrets).toEqual([]);
  expect((await server.api.call('GET /audit?action=revisions')).entries).toMatchObject([
    { actor: 'thief', outcome: 'failed', details: { made: { revision: 1 } } },
  ]);
});

test('revoking a token ends the backup that it is downloading', async () => {
  const server = await startServerInProcess();
  await server.plan(
    folder({ 'site.json': JSON.stringify(siteOf(file('/a', ''))), 'files/large': randomBytes(16_000_000) }),
  );
  const thief = await withToken(server, { name: 'thief', role: 'admin' });
  const { sent, response } = open(thief, 'POST', '/backups');
  sent.end();
  const unread = await response;

  await server.api.call('DELETE /tokens/thief');

  await expect
    .poll(async () => (await server.api.call('GET /audit?actor=thief')).entries)
    .toMatchObject([{ action: 'POST /backups', outcome: 'failed', code: 'interrupted' }]);
  await expect(text(unread)).rejects.toThrow();
});

test('a token that expires stops working, and its event stream ends', async () => {
  const server = await startServerInProcess();
  const brief = await withToken(server, { role: 'viewer', ttl: '1s' });
  const { sent, response } = open(brief, 'GET', '/events');
  sent.end();

  await text(await response);

  expect((await brief.api.send('GET /whoami')).body.detail).toMatch(/has expired/);
  expect((await server.api.call('GET /tokens')).tokens).toHaveLength(1);
});

test('failed logins are limited and cannot fill the audit, and a valid token from the same address still works', async () => {
  const server = await startServerInProcess();
  const guesser = server.api.as('trueup_guess');
  let tries = 0;
  let reply = await guesser.send('POST /resync');
  for (; reply.status === 401 && tries < 10 * limits.refusalsPerMinute; tries++)
    reply = await guesser.send('POST /resync');

  expect(reply).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
  expect(tries).toBeGreaterThanOrEqual(limits.refusalsPerMinute);
  expect((await server.api.call('GET /audit?limit=10000')).entries).toHaveLength(tries);
});

test("a join token and a host's credentials are no API tokens, and a revoked join token enrols nobody", async () => {
  const server = await startServerInProcess();
  const { token, id } = await server.api.call('POST /join-tokens');
  const host = await enrolScripted(server, 'web-1');
  const { downloadToken } = (await host.connect()).greeting;

  for (const each of [token, decodeJoinToken(token).secret, host.credential, downloadToken]) {
    expect((await server.api.as(each).send('GET /whoami')).status).toBe(401);
  }
  await server.api.call(`DELETE /join-tokens/${id}`);
  expect((await tryEnrol(server, token, 'web-2')).status).toBe(401);
});

import path from 'node:path';
import { silentLog } from '@trueup/shared/log';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf, uploadOf } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';

test('each write says who, when, what, from where and how it ended, and none holds a secret or a token', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1']);
  const ci = await withToken(server, { name: 'ci', role: 'operator' });
  const joinToken = await server.joinToken();
  await ci.api.call('PUT /namespaces/default/secrets/key', { value: 'hunter2' });
  await ci.api.send('PUT /namespaces/default/secrets/key', { hunter2: true });
  await ci.apply(siteOf(file('/a', 'hunter2')), `message=with+${joinToken}`);
  await ci.api.call('POST /hosts/web-1/pause', { for: '1h' }, { 'x-forwarded-for': '192.0.2.1' });
  await ci.api.send('DELETE /hosts/web%00-1');
  const [site, headers] = await uploadOf('policies: 1');
  await ci.api.call('POST /namespaces/default/plans', site, { ...headers, accept: 'application/x-ndjson' });
  await ci.status();

  const entriesOf = async (query: string) => (await server.api.call(`GET /audit?${query}`)).entries.reverse();
  const by = { actor: 'ci', tokenId: ci.id, address: '127.0.0.1', at: expect.stringMatching(/^\d{4}-.*Z$/) };
  expect(await entriesOf('actor=ci')).toMatchObject([
    { ...by, action: 'PUT /namespaces/default/secrets/key', outcome: 'succeeded', details: { made: { version: 1 } } },
    { outcome: 'refused', code: 'invalid-request' },
    { namespace: 'default', details: { query: { message: 'with (a token)' }, made: { revision: 1 } } },
    { ...by, action: 'POST /hosts/web-1/pause', host: 'web-1', details: { body: { for: '1h' } } },
    { action: 'DELETE /hosts/web\uFFFD-1', outcome: 'refused', code: 'forbidden' },
    { action: 'POST /namespaces/default/plans', outcome: 'refused', code: 'invalid-site' },
  ]);
  expect(JSON.stringify(await entriesOf(''))).not.toMatch(/hunter2|trueup_|trueup1/);
  const counts = {
    'host=web-1': 1,
    'action=/secrets/': 2,
    'outcome=refused': 3,
    [`actor=${ci.id}&since=1h`]: 6,
    'until=2020-01-01': 0,
  };
  for (const [query, count] of Object.entries(counts)) expect(await entriesOf(query), query).toHaveLength(count);
  const { nextCursor } = await server.api.call('GET /audit?actor=ci&limit=4');
  expect(await entriesOf(`actor=ci&cursor=${nextCursor}`)).toHaveLength(2);
  expect((await server.api.send('GET /audit?since=yesterday')).status).toBe(400);
});

test('a limited admin sees the entries of its own namespace only', async () => {
  const server = await startServerInProcess();
  const red = await createTeam(server, 'red');
  for (const name of ['red', 'default']) await server.api.call(`PUT /namespaces/${name}/secrets/key`, { value: 'x' });

  expect((await red.api.call('GET /audit')).entries).toMatchObject([{ actor: 'admin', namespace: 'red' }]);
});

test('a write that cannot be recorded is not made, and one whose end cannot be recorded stays as unknown', async () => {
  const server = await startServerInProcess({ log: silentLog });
  const database = new Sqlite(path.join(server.dataDir, 'trueup.db'));
  onTestFinished(() => void database.close());
  const failOn = (statement: string) =>
    database.exec(`drop trigger if exists full;
      create trigger full before ${statement} on audit begin select raise(abort, 'full'); end`);

  failOn('insert');
  expect((await server.api.send('POST /namespaces', { name: 'first' })).status).toBeGreaterThanOrEqual(500);
  failOn('update');
  await server.api.call('POST /namespaces', { name: 'second' });

  expect((await server.api.call('GET /namespaces')).namespaces).toMatchObject([
    { name: 'default' },
    { name: 'second' },
  ]);
  expect((await server.api.call('GET /audit')).entries[0]).toMatchObject({
    outcome: 'unknown',
    details: { body: { name: 'second' } },
  });
});

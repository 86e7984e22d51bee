import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { queryStore } from '../support/query-store.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

let unanswered = 0;

/** It answers with `status`, or never if that is undefined. */
async function startReceiver(status: number | undefined) {
  const receiver = { status, url: '', requests: [], taken: [] };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    receiver.requests.push({ url: request.url, headers: request.headers, body, unanswered });
    if (receiver.status === 204) receiver.taken.push(JSON.parse(body).type);
    if (receiver.status) response.writeHead(receiver.status, { location: '/elsewhere' }).end();
    else {
      unanswered++;
      response.on('close', () => unanswered--);
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}/private-path` });
}

const operation = (id: string, cause: string, outcome: string) => ({
  ...{ id, cause, outcome },
  ...{ namespace: 'default', policy: 'app', resource: 'file:/a', version: 1, at: 0, action: 'update' },
});

test('each receiver gets its topics, signed and in order, while another hangs', async () => {
  const server = await startServerInProcess();
  const trueup = trueupIn({ env: { TRUEUP_CONFIG: path.join(server.dataDir, 'admin.json') } });
  const [hanging, all, failures] = await Promise.all([undefined, 204, 204].map(startReceiver));
  await server.api.call('POST /webhooks', { name: 'a-hanging', url: hanging.url });
  const { secret } = await server.api.call('POST /webhooks', { name: 'all', url: all.url });
  expect(await trueup.text('webhook', 'create', 'failures', failures.url, '--topic', 'failure')).toMatch(
    /^whsec_\S+\n$/,
  );
  const [host] = await joinManyScripted(server, ['web']);

  await server.apply({ ...siteOf(file('/a', '')), rollout: { soak: '0s' } });
  await host.report({ operations: [operation('1', 'drift', 'succeeded'), operation('2', 'catalog', 'failed')] });

  const rollout = ['revision.applied', 'rollout.step', 'rollout.completed'];
  await expect.poll(() => all.taken).toEqual([...rollout, 'drift.repaired', 'operation.failed']);
  await expect.poll(() => failures.taken).toEqual(['operation.failed']);
  expect(all.requests.some((request) => request.unanswered > 0)).toBe(true);
  for (const { headers, body } of all.requests) {
    const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
    const hmac = createHmac('sha256', Buffer.from(secret.slice(6), 'base64')).update(signed);
    expect(headers['webhook-signature']).toBe(`v1,${hmac.digest('base64')}`);
    expect(Math.abs(headers['webhook-timestamp'] - Date.now() / 1000)).toBeLessThan(300);
  }
  const seen =
    (await trueup.text('webhook', 'list')) + JSON.stringify(await queryStore(server, 'select * from webhooks'));
  expect(seen + JSON.stringify(await queryStore(server, 'select * from audit'))).not.toMatch(/private-path|whsec_/);
});

describeOnBothDatabases('a webhook', () => {
  test('is tried again under one id, also after a restart, and what it has taken is not sent again', async () => {
    const server = await startServerInProcess();
    const receiver = await startReceiver(204);
    const entry = async () => (await server.api.call('GET /webhooks')).webhooks[0];
    await server.apply(siteOf(file('/a', 'before the webhook')));
    await server.api.call('POST /webhooks', { name: 'chat', url: receiver.url });
    await server.apply(siteOf(file('/a', 'taken')));
    await expect.poll(entry).toHaveProperty('deliveredAt');

    receiver.status = 307;
    await server.rollback();
    await expect.poll(entry).toMatchObject({ error: 'It answered 307.' });
    await expect.poll(() => receiver.requests.length).toBeGreaterThan(2);
    await server.stop();
    receiver.status = 204;
    await server.start();

    await expect.poll(() => receiver.taken).toEqual(['revision.applied', 'rollout.rolled-back']);
    expect(new Set(receiver.requests.map(({ url, headers }) => url + headers['webhook-id'])).size).toBe(2);
    await expect.poll(entry).toMatchObject({ failures: 0, dropped: 0 });
  });
});

test('a bad address, a name that is taken and an unknown name are refused', async () => {
  const { api } = await startServerInProcess();
  const create = async (fields) =>
    (await api.send('POST /webhooks', { name: 'a', url: 'http://127.0.0.1:9', ...fields })).status;

  expect([await create({ url: 'file:///etc/passwd' }), await create({ namespace: 'other' })]).toEqual([400, 404]);
  expect([await create({}), await create({})]).toEqual([200, 409]);
  expect([(await api.send('DELETE /webhooks/a')).status, (await api.send('DELETE /webhooks/a')).status]).toEqual([
    200, 404,
  ]);
});

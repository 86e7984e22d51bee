import { limits } from '@trueup/shared/limits';
import { describe, expect, test } from 'vitest';
import { joinManyScripted, numbered, openWire, tryEnrol } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';

async function startPair() {
  const server = await startServerInProcess();
  const [bad, good] = await joinManyScripted(server, ['bad', 'good']);
  return { server, bad, good };
}

const operation = (id: string, more = {}) => ({
  ...{ id, namespace: 'default', policy: 'app', resource: 'exec:a', version: 1, action: 'run' },
  ...{ cause: 'catalog', outcome: 'succeeded', at: 0, ...more },
});

describe('strangers', () => {
  test('failed enrolments are limited, and good ones from the same address all pass meanwhile', async () => {
    const server = await startServerInProcess();
    const token = await server.joinToken();
    const guess = () => tryEnrol(server, `${token}x`, 'thief');
    await Promise.all(Array.from({ length: limits.refusalsPerMinute }, guess));
    await expect.poll(async () => (await guess()).status).toBe(429);

    const replies = await Promise.all(
      numbered('web', limits.refusalsPerMinute + 1).map((name) => tryEnrol(server, token, name)),
    );

    expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([200]));
  });

  test('a hello is cut off once it is too long, before it has ended', async () => {
    const wire = openWire(await startServerInProcess());
    await wire.next('challenge');

    wire.socket.send('x'.repeat(1024 * 1024), { fin: false });

    expect((await wire.next('refusal')).code).toBe('oversized');
  });
});

describe('a host', () => {
  test('that floods is cut off and reported, while another is served', async () => {
    const { server, bad, good } = await startPair();

    for (let sent = 0; sent < 2 * limits.hostMessagesPerMinute; sent++) bad.link.send({ type: 'heartbeat' });

    expect(await good.report()).toBe('accept');
    expect((await bad.link.next('refusal')).code).toBe('rate-limited');
    await expect.poll(async () => (await server.show('bad')).problems).toMatchObject([{ code: 'rate-limited' }]);
  });

  test('that floods with empty frames is cut off too', async () => {
    const { bad } = await startPair();

    for (let sent = 0; sent < 2 * limits.hostMessagesPerMinute; sent++) bad.link.socket.pong();

    expect((await bad.link.next('refusal')).code).toBe('rate-limited');
  });

  test('that fetches and never reads is cut off, while another is served', async () => {
    const { server, bad, good } = await startPair();
    await server.apply(siteOf(...numbered('/f', 200).map((name) => file(name, "{{ 'x' * 50000 }}"))));
    const digests = bad.catalog.policies.map(({ digest }) => digest);

    bad.link.socket.pause();
    for (let sent = 0; sent < 50; sent++) bad.link.send({ type: 'fetch', digests });

    await expect.poll(async () => (await server.show('bad')).connected).toBe(false);
    expect(await good.report()).toBe('accept');
  });

  test("that nests a message deeply fails no other host's commit", async () => {
    const { bad, good } = await startPair();
    const { epoch, connection } = bad.link.greeting;
    const agent = { appliedVersion: 0, holds: [], problems: [], deep: 'HERE' };
    const checkpoint = {
      type: 'checkpoint',
      epoch,
      connection,
      seq: 99,
      full: true,
      agent,
      policies: [],
      removed: [],
      operations: [],
    };

    bad.link.send(JSON.stringify(checkpoint).replace('"HERE"', '['.repeat(20_000) + ']'.repeat(20_000)));

    expect(await good.report()).toBe('accept');
    expect((await bad.link.next('refusal')).code).toBe('oversized');
  });

  test('cannot grow its report or its store without bound', async () => {
    const { server, bad } = await startPair();
    const diff = 'x'.repeat(limits.diffChars);
    const resources = numbered('file:/f', 50).map((id) => ({ id, appliedVersion: 1, status: 'drifted', diff }));
    const report = {
      namespace: 'default',
      revision: 1,
      digest: '0'.repeat(64),
      appliedVersion: 1,
      status: 'drifted',
      resources,
    };
    const value = 'x'.repeat(limits.storeValueChars);

    for (const policy of numbered('policy', 6)) await bad.link.checkpoint({ policies: [{ ...report, policy }] });
    for (const batch of ['a', 'b']) {
      await bad.link.checkpoint({
        operations: numbered(batch, 80).map((key) => operation(key, { remember: { key, value } })),
      });
    }

    const sizeOf = async (path: string) => (await server.api.send(`GET ${path}`)).bytes.length;
    expect(await sizeOf('/drift')).toBeLessThan(limits.storedReportChars);
    const { entries } = await server.api.call('GET /namespaces/default/hosts/bad/store');
    expect(entries).toHaveLength(Math.floor(limits.storeBytes / (value.length + 2)));
  });
});

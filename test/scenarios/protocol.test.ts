import { randomBytes } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { generateHostKey, signChallenge } from '@trueup/shared/protocol/host-key';
import { describe, expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { queryStore } from '../support/query-store.ts';
import {
  enrolScripted,
  joinManyScripted,
  joinScripted,
  openWire,
  reportOn,
  tryEnrol,
} from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';

const operation = (id, rest = {}) => ({
  ...{ id, namespace: 'default', policy: 'app', resource: 'file:/a', version: 1 },
  ...{ action: 'update', cause: 'drift', outcome: 'succeeded', at: 0, ...rest },
});
const applied = (appliedVersion) => ({ agent: { appliedVersion, holds: [], problems: [] } });

describe('checkpoints', () => {
  test('a duplicate is acknowledged again, a gap asks for a full one, and both are counted and change nothing', async () => {
    const server = await startServerInProcess();
    const link = await (await enrolScripted(server, 'web-1')).connect();

    expect(await link.checkpoint({ seq: 1, full: false })).toBe('gap');
    expect(await link.checkpoint({ seq: 2, full: true, ...applied(2) })).toBe('accept');
    expect(await link.checkpoint({ seq: 3, ...applied(3) })).toBe('accept');
    expect(await link.checkpoint({ seq: 3, ...applied(30), operations: [operation('a')] })).toBe('duplicate');
    expect(await link.checkpoint({ seq: 5, ...applied(50), operations: [operation('b')] })).toBe('gap');
    expect(await server.show('web-1')).toMatchObject({ seq: 3, appliedVersion: 3, operations: [] });

    expect(await link.checkpoint({ seq: 9, full: true, ...applied(9) })).toBe('accept');
    const counts = ['accept', 'duplicate', 'gap'].map((verdict) =>
      server.metric(`trueup_checkpoints_total{verdict="${verdict}"}`),
    );
    expect(await Promise.all(counts)).toEqual([3, 1, 2]);
  });

  test("an older connection's checkpoint is stale, however high its seq", async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    const older = await host.connect();
    await older.checkpoint(applied(1));
    const newer = await host.connect();
    await newer.checkpoint(applied(2));

    const { epoch, connection } = older.greeting;
    const late = { seq: 99, full: true, ...applied(1), facts: { stale: true }, operations: [operation('late')] };
    expect(await newer.checkpoint({ ...late, epoch, connection })).toBe('stale');
    expect(await newer.checkpoint({ ...late, connection })).toBe('stale');

    expect((await older.next('refusal')).code).toBe('replaced');
    expect(await server.show('web-1')).toMatchObject({
      connected: true,
      epoch: 2,
      seq: 1,
      appliedVersion: 2,
      operations: [],
    });
    expect(await server.metric('trueup_checkpoints_total{verdict="stale"}')).toBe(2);
  });

  test("the epoch goes above the higher of the store's and the agent's", async () => {
    const host = await enrolScripted(await startServerInProcess(), 'web-1');
    expect((await host.connect({ epoch: 40 })).greeting.epoch).toBe(41);
    expect((await host.connect({ epoch: 0 })).greeting.epoch).toBe(42);
  });

  test('an operation that is sent again, also on another connection, is stored and announced once', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    await (await host.connect()).checkpoint({ operations: [operation('a'), operation('a')] });
    await (await host.connect()).checkpoint({ operations: [operation('a'), operation('b')] });

    expect((await server.operations()).map(({ id }) => id)).toEqual(['a', 'b']);
    expect(await server.events('type=drift.repaired')).toHaveLength(2);
  });

  test('the end of a run-once command replaces the unknown outcome that a clone told of it', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    const once = sha256('migrate');
    for (const outcome of ['unknown', 'succeeded', 'unknown']) {
      await (await host.connect()).checkpoint({ operations: [operation('a', { once, outcome })] });
    }

    expect(await server.operations()).toMatchObject([{ id: 'a', outcome: 'succeeded' }]);
    expect((await host.connect()).greeting.ranOnce).toEqual([{ once, outcome: 'succeeded' }]);
  });

  test('the server remembers run-once commands, and forgets the interrupted ones at a retry', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    const [done, interrupted] = [sha256('done'), sha256('interrupted')];
    const operations = [operation('a', { once: done }), operation('b', { once: interrupted, outcome: 'unknown' })];
    await (await host.connect()).checkpoint({
      operations: [...operations, operation('c', { once: sha256('c'), outcome: 'failed' })],
    });
    expect((await host.connect()).greeting.ranOnce).toHaveLength(2);

    await server.api.call('POST /hosts/web-1/retry');

    const link = await host.connect();
    expect(link.greeting.ranOnce).toEqual([{ once: done, outcome: 'succeeded' }]);
    const catalog = await link.pull();
    expect(catalog.retryAt).toBe(catalog.version);
  });
});

describe('catalogs', () => {
  test("a resource's version is that of the catalog in which its spec last changed", async () => {
    const server = await startServerInProcess();
    await joinManyScripted(server, ['web-1']);
    await server.apply(siteOf(file('/a', '1'), file('/b', '1')));
    await server.apply(siteOf(file('/a', '1'), file('/b', '2')));
    await server.apply(siteOf(file('/a', '1'), file('/b', '2'), file('/c', '1')));

    const { resources, catalogVersion } = await server.show('web-1');
    expect(catalogVersion).toBe(4);
    expect(resources.map(({ id, version, appliedVersion }) => [id, version, appliedVersion])).toEqual([
      ['file:/a', 2, 2],
      ['file:/b', 3, 3],
      ['file:/c', 4, 4],
    ]);
  });

  test('a revision that changes nothing for a host sends it no catalog, and nor does a restart', async () => {
    const server = await startServerInProcess();
    const [web] = await joinManyScripted(server, ['web-1']);
    const site = siteOf(file('/a', '1'));
    await server.apply(site);
    await server.apply({ policies: { ...site.policies, db: { target: 'db-*', resources: [file('/db', '')] } } });
    await server.stop();
    await server.start();
    await web.connect();

    expect(await server.states()).toEqual({ 'web-1': 'converged' });
    expect((await server.show('web-1')).catalogVersion).toBe(2);
    expect(await server.metric('trueup_catalogs_sent_total')).toBe(0);
  });

  test("a host gets neither another's policies nor its files, and a download resumes", async () => {
    const server = await startServerInProcess();
    const [owner, other] = await joinManyScripted(server, ['web-1', 'web-2']);
    const bytes = randomBytes(2_500_000);
    const site = 'policies: { app: { target: web-1, resources: [{ type: file, name: /big, source: big.bin }] } }';
    await server.apply(folder({ 'site.yaml': site, 'files/big.bin': bytes }));
    const download = (host, headers = {}) =>
      exchange(server.config, `/agent/v1/blobs/${sha256(bytes)}`, {
        headers: { authorization: `Bearer ${host.link.greeting.downloadToken}`, ...headers },
      });

    const { digest } = owner.catalog.policies[0];
    other.link.send({ type: 'fetch', digests: [digest] });
    expect(await other.link.next('policies')).toMatchObject({ bodies: [], missing: [digest] });
    expect((await download(other)).status).toBe(404);
    expect((await download(owner, { authorization: 'Bearer web-1~guess' })).status).toBe(401);

    expect((await download(owner)).bytes.equals(bytes)).toBe(true);
    const rest = await download(owner, { range: 'bytes=1500000-' });
    expect([rest.status, rest.bytes.equals(bytes.subarray(1_500_000))]).toEqual([206, true]);
  });

  test('a host that names a catalog which was never issued is ahead, also when it says so only in a pull', async () => {
    const server = await startServerInProcess();
    await server.apply(siteOf(file('/a', '1')));
    const link = await (await enrolScripted(server, 'web-1')).connect();
    await link.checkpoint();
    await link.next('changed');

    const foreign = { version: 7, id: 'elsewhere' };
    expect(await link.pull({ version: 0, id: 'elsewhere' })).toBeUndefined();
    expect(await link.pull({ ...foreign, id: 'another' })).toBeUndefined();
    await link.checkpoint(reportOn({ version: 7, id: 'later', policies: [] }));
    expect(await server.states()).toEqual({ 'web-1': 'ahead' });

    await server.api.call('POST /hosts/web-1/resync');
    expect(await link.pull({ version: 7, id: 'later' })).toMatchObject({
      version: 8,
      policies: [{ policy: 'app', since: 8 }],
    });
  });

  test("a resync's manifests count, though the foreign catalog has a lower version than the first of them", async () => {
    const server = await startServerInProcess();
    await server.apply(siteOf(file('/a', '1')));
    const host = await enrolScripted(server, 'web-1');
    // Each of these issues a catalog before the host has told its facts, and so before it has manifests.
    await server.api.call('POST /hosts/web-1/retry');
    await server.api.call('POST /hosts/web-1/retry');
    const foreign = { version: 1, id: 'elsewhere' };
    const link = await host.connect({ catalog: foreign });
    await link.checkpoint();
    await server.api.call('POST /hosts/web-1/resync');

    expect((await link.pull(foreign)).manifestsSince).toBeLessThanOrEqual(foreign.version);
  });

  test.each([4, 9])('a resync from one foreign catalog does not cover another, of version %i', async (version) => {
    const server = await startServerInProcess();
    await server.apply(siteOf(file('/a', '1')));
    const host = await enrolScripted(server, 'web-1');
    const link = await host.connect();
    await link.checkpoint();
    await link.next('changed');
    const reported = { version, id: 'original' };
    await link.checkpoint(reportOn({ ...reported, policies: [] }));
    const later = await host.connect({ catalog: { version: 7, id: 'clone' } });
    await server.api.call('POST /hosts/web-1/resync');

    expect(await later.pull(reported)).toBeUndefined();
    expect(await server.states()).toEqual({ 'web-1': 'ahead' });
  });
});

describe('bad messages', () => {
  test.each([
    ['not JSON', '{"type":', 'malformed'],
    ['of no type', '[1]', 'malformed'],
    ['against its schema', '{"type":"checkpoint","seq":-1}', 'malformed'],
    ['of an unknown type', '{"type":"constructor"}', 'unknown-message'],
    ['too large', JSON.stringify({ type: 'heartbeat', pad: 'x'.repeat(limits.agentMessageBytes) }), 'oversized'],
  ])(
    'one that is %s gets a typed refusal, reaches the operator, and disturbs no other host',
    async (_what, text, code) => {
      const server = await startServerInProcess();
      const [bad, good] = await joinManyScripted(server, ['bad', 'good']);

      bad.link.send(text);

      expect((await bad.link.next('refusal')).code).toBe(code);
      await expect.poll(async () => (await server.show('bad')).problems).toMatchObject([{ code }]);
      expect(await good.report()).toBe('accept');
    },
  );

  test('facts that nest too deeply are refused before anything recurses into them', async () => {
    const link = await (await enrolScripted(await startServerInProcess(), 'web-1')).connect();
    const facts = JSON.parse(`${'{"a":'.repeat(500)}1${'}'.repeat(500)}`);
    await expect(link.checkpoint({ facts })).rejects.toThrow(/"code":"oversized"/);
  });

  test('nothing but a hello is taken from a stranger', async () => {
    const wire = openWire(await startServerInProcess());
    await wire.next('challenge');
    wire.send({ type: 'pull' });
    expect((await wire.next('refusal')).code).toBe('unexpected');
    await wire.closed;
  });

  test('the highest common protocol is chosen, and with none the operator is told', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    expect((await host.connect({ protocols: [7, 8] })).greeting).toMatchObject({ code: 'unsupported-protocol' });
    expect((await server.status())[0].message).toMatch(/protocol 7, 8/);
    expect((await host.connect({ protocols: [1, 8], future: true })).greeting).toMatchObject({ protocol: 1 });
  });
});

describe('identity', () => {
  test('a join token fixes the labels, the names, the uses and the time', async () => {
    const server = await startServerInProcess();
    const token = await server.joinToken({ labels: { role: 'web' }, name: 'web-[01:09]', uses: 2 });
    const outcome = async (...args) => (await tryEnrol(server, ...args)).body.detail ?? 'enrolled';
    const { publicKey } = generateHostKey();

    expect(await outcome(token, 'db-01')).toMatch(/allows only the names web-\[01:09\]/);
    expect(await outcome(token, 'web-01', publicKey)).toBe('enrolled');
    expect(await outcome(token, 'web-01')).toMatch(/already enrolled/);
    expect(await outcome(token, 'web-02')).toBe('enrolled');
    expect(await outcome(token, 'web-03')).toMatch(/used up/);
    expect(await outcome(token, 'web-01', publicKey)).toBe('enrolled');
    expect(await outcome(`${token}x`, 'web-04')).toMatch(/does not know/);
    expect(await outcome(await server.joinToken({ ttl: '0s' }), 'web-04')).toMatch(/expired/);
    expect((await server.status()).map(({ name, labels }) => [name, labels.role])).toEqual([
      ['web-01', 'web'],
      ['web-02', 'web'],
    ]);
  });

  test("a credential is of no use without its key, and can't be edited", async () => {
    const server = await startServerInProcess();
    const [victim, thief] = [await enrolScripted(server, 'web-1'), await enrolScripted(server, 'web-2')];
    const [payload, signature] = thief.credential.split('.');
    const edited = { ...JSON.parse(Buffer.from(payload, 'base64url').toString()), name: 'web-3' };
    const forged = `${Buffer.from(JSON.stringify(edited)).toString('base64url')}.${signature}`;

    expect((await thief.connect({ credential: victim.credential })).greeting.code).toBe('unauthenticated');
    expect((await thief.connect({ credential: forged })).greeting.code).toBe('unauthenticated');
    const replayed = signChallenge(victim.key.privateKey, 'an-earlier-nonce');
    expect((await victim.connect({ signature: replayed })).greeting.code).toBe('unauthenticated');
  });

  test('a second process is a clone while the first answers, and takes over once it does not', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    const first = await host.connect();

    expect((await host.connect({ process: 'second' })).greeting.code).toBe('clone');
    expect(await first.checkpoint()).toBe('accept');
    expect(await server.events('type=host.clone')).toHaveLength(1);

    first.on('probe', () => {});
    expect((await host.connect({ process: 'second' })).greeting.type).toBe('welcome');
    await first.closed;
  });

  test('removing a host closes its connection and ends its key, even when its name is enrolled again', async () => {
    const server = await startServerInProcess();
    const host = await enrolScripted(server, 'web-1');
    const link = await host.connect();

    await server.api.call('DELETE /hosts/web-1');

    expect((await link.next('refusal')).code).toBe('revoked');
    expect((await host.connect()).greeting.code).toBe('revoked');
    await joinScripted(server, 'web-1');
    expect((await host.connect()).greeting.code).toBe('revoked');
  });

  test('a message that takes several heartbeats to arrive is not silence', async () => {
    const server = await startServerInProcess({ heartbeatMs: 500 });
    const link = await (await enrolScripted(server, 'web-1')).connect();

    link.socket.send('{"type":"heartbeat"', { fin: false });
    for (let beat = 0; beat < 4; beat++) {
      await link.next('heartbeat');
      link.socket.send(' ', { fin: false });
    }
    link.socket.send('}');

    expect(await link.checkpoint()).toBe('accept');
  });

  test('a quiet host is made to report again when a failover has lost its checkpoints', async () => {
    const server = await startServerInProcess({ heartbeatMs: 2000 });
    const [lost, kept] = await joinManyScripted(server, ['lost', 'kept']);
    const [{ record }] = await queryStore(server, "select record from host_states where host = 'lost'");
    await lost.report();

    await queryStore(server, `update host_states set record = '${record}' where host = 'lost'`);

    await expect.poll(() => lost.link.socket.readyState).toBe(lost.link.socket.CLOSED);
    expect(await kept.report()).toBe('accept');
  });

  test('a host that reports after such a failover is sent to a new connection, where it repeats all that it knows', async () => {
    const server = await startServerInProcess({ heartbeatMs: 600_000 });
    const link = await (await enrolScripted(server, 'web-1')).connect();
    const [{ record }] = await queryStore(server, 'select record from host_states');
    await link.checkpoint();
    await expect.poll(() => queryStore(server, 'select 1 from host_catalogs where dirty_since > 0')).toEqual([]);

    await queryStore(server, `update host_states set record = '${record}'`);

    expect(await link.checkpoint({ full: true, facts: {} })).toBe('stale');
  });

  test('a connection that falls silent is dropped', async () => {
    const server = await startServerInProcess({ heartbeatMs: 300 });
    const link = await (await enrolScripted(server, 'web-1')).connect();
    await link.closed;
    await expect.poll(server.states).toEqual({ 'web-1': 'unknown offline' });
  });
});

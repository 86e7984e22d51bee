import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { verifyChallenge } from '@trueup/shared/protocol/host-key';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bodyOf, catalogOf, policiesOf, startLink } from './link.fixture.ts';
import { reconnectDelay } from './redialler.ts';

const failing = (code: string) => Object.assign(new Error(code), { code });

describe('a connection', () => {
  test('proves the key, then reports and pulls', async () => {
    const { connect, disk, link } = startLink();
    const peer = await connect();

    expect(peer.received.map(({ type }) => type)).toEqual(['hello', 'checkpoint', 'pull']);
    const [hello] = peer.got('hello');
    expect(verifyChallenge(disk.identity.key.publicKey, 'nonce', hello.signature)).toBe(true);
    expect(hello.trustDigest).toBe(sha256(canonicalJson(disk.identity.trust)));
    expect(peer.invalid).toEqual([]);
    expect(link.status()).toEqual({ connected: true, url: 'https://one.test', ahead: false });
  });

  test('answers a probe', async () => {
    const peer = await startLink().connect();
    await peer.say({ type: 'probe', request: 'p1' });
    expect(peer.got('alive')).toEqual([{ type: 'alive', request: 'p1' }]);
  });

  test('sends heartbeats, and hangs up on a server that is silent for two', async () => {
    const { connect, clock, link } = startLink();
    const peer = await connect({ heartbeatMs: 1000 });

    await clock.advance(1900);
    expect([peer.got('heartbeat').length, peer.closed]).toEqual([1, false]);
    await clock.advance(100);
    expect(peer.closed).toBe(true);
    expect(link.status()).toMatchObject({ failure: { code: 'silent' } });
  });

  test('a large message that arrives slowly is not silence', async () => {
    const { connect, clock } = startLink();
    const peer = await connect({ heartbeatMs: 1000 });
    for (let second = 0; second < 10; second++) {
      await clock.advance(1000);
      peer.listener.onActivity();
    }
    expect(peer.closed).toBe(false);
  });

  test('a server that never greets is given up, and the engine stops waiting for it', async () => {
    const { nextDial, enforcer } = startLink();
    const mute = await nextDial();
    await nextDial(62_000);
    expect([mute.closed, enforcer.wasOffline]).toEqual([true, true]);
  });

  test('a protocol that the agent did not offer is refused', async () => {
    const { nextDial, link } = startLink();
    const peer = await (await nextDial()).welcome({ protocol: 99 });
    expect(peer.got('refusal')).toHaveLength(1);
    expect(link.status()).toMatchObject({ connected: false, failure: { code: 'unsupported-protocol' } });
  });

  test('an unknown message is refused, and the session goes on', async () => {
    const peer = await startLink().connect();
    await peer.say({ type: 'teleport' });
    await peer.say({ type: 'preview', request: 'r1' });
    expect(peer.got('refusal')).toMatchObject([{ code: 'unknown-message' }, { code: 'malformed', request: 'r1' }]);
    expect(peer.closed).toBe(false);
  });

  test('stopping leaves no timer and no socket', async () => {
    const { connect, link, clock } = startLink();
    const peer = await connect();
    await peer.say(catalogOf(1, { web: bodyOf('web') }));
    await link.stop();
    expect([peer.closed, clock.timers.size]).toEqual([true, 0]);
  });
});

describe('reconnecting', () => {
  test('the agent is back within seconds of a server that was away for a minute', async () => {
    const { connect, nextDial, clock } = startLink();
    (await connect()).hangUp();
    while (clock.elapsed() < 60_000) (await nextDial(4000)).hangUp(failing('ECONNREFUSED'));

    const peer = await (await nextDial(4000)).welcome();
    expect(peer.got('hello')).toMatchObject([{ epoch: 1 }]);
    expect(peer.got('checkpoint')).toMatchObject([{ seq: 1, full: true }]);
  });

  test('a fleet spreads over a window that grows with the outage', () => {
    const range = (outage: object) =>
      [0, 1].map((random) => reconnectDelay({ failures: 0, lastedMs: 0, addresses: 1, code: '', ...outage }, random));
    expect(range({})).toEqual([100, 1000]);
    expect(range({ failures: 30, lastedMs: 100_000 })).toEqual([400, 4000]);
    expect(range({ failures: 5000, lastedMs: 86_400_000 })).toEqual([6000, 60_000]);
    expect(range({ retryAfterMs: 20_000 })).toEqual([21_000, 30_000]);
  });

  test('a busy server is left alone for as long as it asks', async () => {
    const { nextDial, clock, enforcer } = startLink();
    await (await nextDial()).say({ type: 'refusal', code: 'busy', message: 'Busy.', retryAfterMs: 20_000 });
    enforcer.change({ mark: 1 });
    await nextDial();
    expect(clock.elapsed()).toBeGreaterThan(20_000);
  });

  test('it fails over to another address', async () => {
    const { connect, nextDial } = startLink({ urls: ['https://one.test', 'https://two.test'] });
    const first = await connect();
    first.hangUp();
    (await nextDial(1000)).hangUp(failing('ECONNREFUSED'));
    expect((await nextDial(1000)).url).not.toBe(first.url);
  });

  test('it leaves a server that has gone silent, and gives the last one that is left a long wait', async () => {
    const { connect, nextDial, clock } = startLink({ urls: ['https://one.test', 'https://two.test'] });
    const frozen = await connect();
    expect((await nextDial(62_000)).url).not.toBe(frozen.url);
    const dialledAt = clock.elapsed();
    await nextDial(65_000);
    expect(clock.elapsed() - dialledAt).toBeGreaterThan(55_000);
  });

  test('a starting agent waits only briefly for a frozen server, if there is another', async () => {
    const { nextDial } = startLink({ urls: ['https://one.test', 'https://two.test'] });
    const frozen = await nextDial();
    expect((await nextDial(17_000)).url).not.toBe(frozen.url);
  });

  test.each(['revoked', 'clone'])('being refused as %s is logged once, and retried slowly', async (code) => {
    const { nextDial, errors, clock } = startLink();
    for (let tries = 0; tries < 20; tries++) await (await nextDial()).say({ type: 'refusal', code, message: 'No.' });
    expect(errors).toEqual(['The server refused this host: No. The agent keeps enforcing the catalog that it holds.']);
    expect(clock.elapsed()).toBeGreaterThan(180_000);
  });

  test('a certificate that is out of its dates names the clock', async () => {
    const { nextDial, link } = startLink();
    (await nextDial()).hangUp(failing('CERT_NOT_YET_VALID'));
    expect(link.status()).toMatchObject({
      failure: { message: expect.stringMatching(/clock, which says 2027-01-15/) },
    });
  });
});

describe('a starting agent is told to enforce', () => {
  test('when the server has no newer catalog, and not by a mere hint', async () => {
    const { connect, enforcer } = startLink();
    const peer = await connect();
    await peer.say({ type: 'changed', version: 0 });
    await peer.say({ type: 'heartbeat', version: 1 });
    expect(enforcer.hasPulled).toBe(false);
    await peer.say({ type: 'heartbeat', version: 0 });
    expect(enforcer.hasPulled).toBe(true);
  });

  test('when it has taken the newer one, which it expects meanwhile', async () => {
    const { connect, enforcer } = startLink();
    const peer = await connect();
    await peer.say(catalogOf(1, { web: bodyOf('web') }));
    await peer.say({ type: 'heartbeat', version: 1 });
    expect([enforcer.hasPulled, enforcer.expected?.version]).toEqual([false, 1]);
    await peer.say(policiesOf(bodyOf('web')));
    expect([enforcer.hasPulled, enforcer.taken.length]).toEqual([true, 1]);
  });

  test('when each server has failed or refused', async () => {
    const { nextDial, enforcer } = startLink({ urls: ['https://one.test', 'https://two.test'] });
    (await nextDial()).hangUp(failing('ECONNREFUSED'));
    expect(enforcer.hasPulled).toBe(false);
    await (await nextDial()).say({ type: 'refusal', code: 'revoked', message: 'No.' });
    expect(enforcer.hasPulled).toBe(true);
  });
});

describe('confirm_within', () => {
  test('only a new connection confirms, and the old one serves until then', async () => {
    const { connect, nextDial, enforcer, peers, clock } = startLink();
    const old = await connect();

    enforcer.change({ mark: 7 });
    (await nextDial(250)).hangUp(failing('ETIMEDOUT'));
    await old.say({ type: 'heartbeat', version: 0 });
    expect([enforcer.confirmed, old.closed]).toEqual([[], false]);

    await connect();
    await clock.advance(20_000);
    expect([enforcer.confirmed, old.closed, peers.length]).toEqual([[7], true, 3]);
  });

  test('a connection that was opened before a change does not confirm it', async () => {
    const { nextDial, enforcer, connect } = startLink();
    const early = await nextDial();
    enforcer.change({ mark: 1 });
    await early.welcome();
    expect(enforcer.confirmed).toEqual([]);

    await connect();
    expect(enforcer.confirmed).toEqual([1]);
  });
});

describe('rotation', () => {
  test('a new trust is stored, and used from the next connection on', async () => {
    const { connect, nextDial, disk } = startLink();
    const trust = { urls: ['https://new.test'], ca: '' };
    (await connect({ trust })).hangUp();
    expect(disk.identity.trust).toEqual(trust);

    (await nextDial()).hangUp(failing('ECONNREFUSED'));
    const peer = await connect();
    expect([peer.url, peer.got('hello')[0].trustDigest]).toEqual(['https://new.test', sha256(canonicalJson(trust))]);
  });

  test.each([
    { urls: ['gopher://x'], ca: '' },
    { urls: [], ca: 'not a certificate' },
  ])('a trust that would cut the host off is reported and not stored: %j', async (trust) => {
    const { connect, disk } = startLink();
    const peer = await connect({ trust });
    expect(disk.identity.trust).toEqual({ urls: ['https://one.test'], ca: '' });
    expect(peer.got('checkpoint').at(-1)?.agent.problems).toMatchObject([{ code: 'trust-not-stored' }]);
  });

  test('a new key is stored with its credential, and then proved', async () => {
    const { connect, disk } = startLink();
    const before = disk.identity;
    const first = await connect({ rekey: true });
    const [{ publicKey }] = first.got('rekey');
    expect(disk.identity).toBe(before);

    await first.say({ type: 'credential', credential: 'second' });
    expect(disk.identity).toMatchObject({ credential: 'second', key: { publicKey }, digestKey: before.digestKey });
    const [hello] = (await connect()).got('hello');
    expect([hello.credential, verifyChallenge(publicKey, 'nonce', hello.signature)]).toEqual(['second', true]);
  });

  test('a key that could not be stored is never used', async () => {
    const { connect, disk } = startLink();
    const first = await connect({ rekey: true });
    disk.full = true;
    await first.say({ type: 'credential', credential: 'second' });
    first.hangUp();
    expect((await connect()).got('hello')).toMatchObject([{ credential: 'first' }]);
  });
});

describe('previews', () => {
  const requestOf = (policies: Record<string, string>, bodies: string[], request = 'r1') => ({
    type: 'preview',
    request,
    namespace: 'default',
    policies: Object.entries(policies).map(([policy, body]) => ({ policy, digest: sha256(body) })),
    bodies,
  });
  const [web, db] = [bodyOf('web'), bodyOf('db')];

  test('a candidate is made of held policies and sent ones', async () => {
    const peer = await startLink().connect();
    await peer.say(catalogOf(1, { web }));
    await peer.say(policiesOf(web));
    await peer.say(requestOf({ web, db }, [db]));
    expect(peer.got('previewed')[0].preview.changes.map(({ policy }) => policy)).toEqual(['web', 'db']);
  });

  test('one that lacks a body is refused by its id', async () => {
    const peer = await startLink().connect();
    await peer.say(requestOf({ web }, []));
    expect(peer.got('refusal')).toMatchObject([{ code: 'preview-failed', request: 'r1' }]);
  });

  test('too many at once are refused', async () => {
    const { connect, enforcer } = startLink();
    enforcer.preview = () => new Promise(() => {});
    const peer = await connect();
    for (let index = 0; index <= limits.previewsPerAgent; index++) await peer.say(requestOf({}, [], `r${index}`));
    expect(peer.got('refusal')).toMatchObject([{ request: `r${limits.previewsPerAgent}` }]);
  });
});

test('nothing that a server says crashes the link, or keeps it from working afterwards', async () => {
  const web = bodyOf('web');
  const session = { protocol: 1, epoch: 1, connection: 'c1', heartbeatMs: 1, now: 0, downloadToken: '', ranOnce: [] };
  const sound = fc.constantFrom<Record<string, unknown>>(
    { type: 'challenge', nonce: 'n' },
    { type: 'welcome', ...session, ahead: false, rekey: true, trust: { urls: ['https://two.test'], ca: '' } },
    { type: 'changed', version: 5 },
    { type: 'heartbeat', version: 2 },
    { type: 'ack', epoch: 1, connection: 'c1', seq: 2, verdict: 'gap' },
    { type: 'probe', request: 'p' },
    { type: 'preview', request: 'r', namespace: 'default', policies: [], bodies: ['{'] },
    { type: 'credential', credential: 'c' },
    { type: 'refusal', code: 'busy', message: '', retryAfterMs: 2 ** 50 },
    catalogOf(1, { web }),
    catalogOf(2, { web: 'null', db: web }),
    policiesOf(web),
    policiesOf('null', web),
  );
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(0, 2 ** 53 - 1, '__proto__', 'x'.repeat(20_000)));
  const spoilt = fc.tuple(sound, fc.nat(), odd).map(([message, index, value]) => {
    const keys = Object.keys(message);
    return { ...message, [keys[index % keys.length]]: value };
  });
  const said = fc.oneof({ arbitrary: sound, weight: 3 }, { arbitrary: spoilt, weight: 3 }, fc.string(), fc.json());

  await fc.assert(
    fc.asyncProperty(fc.boolean(), fc.array(said, { maxLength: 20, size: 'max' }), async (welcomed, messages) => {
      const { nextDial, connect, peers, enforcer, link } = startLink();
      const hostile = welcomed ? await connect() : await nextDial();
      for (const message of messages) await hostile.say(message);
      expect(link.status()).not.toMatchObject({ failure: { code: 'internal' } });
      hostile.hangUp();

      const peer = await connect();
      await peer.say(catalogOf(100, { app: bodyOf('app') }));
      await peer.say(policiesOf(bodyOf('app')));
      expect(enforcer.taken.at(-1)?.version).toBe(100);
      expect(enforcer.taken.map(({ version }) => version)).not.toContain(2);
      expect(peers.flatMap(({ invalid }) => invalid)).toEqual([]);
    }),
    { seed: 20_260_101, numRuns: 200 },
  );
});

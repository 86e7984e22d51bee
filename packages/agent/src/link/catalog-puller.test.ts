import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { expect, test, vi } from 'vitest';
import { bodyOf, catalogOf, type Peer, policiesOf, startLink } from './link.fixture.ts';

const [web, db] = [bodyOf('web'), bodyOf('db')];
const blob = { digest: sha256('large'), size: 5 };
const withBlob = bodyOf('web', { blobs: [blob] });

async function reportedProblems(peer: Peer, clock: { advance(ms: number): Promise<void> }) {
  for (let round = 0; round < 2; round++) {
    await peer.ack();
    await clock.advance(100);
  }
  return peer.got('checkpoint').at(-1)?.agent.problems;
}

test('only the policies that the host lacks are fetched', async () => {
  const { connect, enforcer } = startLink();
  const peer = await connect();
  await peer.say(catalogOf(1, { web }));
  await peer.say(policiesOf(web));
  await peer.say(catalogOf(2, { web, db }));
  await peer.say(policiesOf(db));

  expect(peer.got('fetch').map(({ digests }) => digests)).toEqual([[sha256(web)], [sha256(db)]]);
  expect(enforcer.taken.map(({ version }) => version)).toEqual([1, 2]);
});

test('a hint or a heartbeat leads to a pull only if its version is news', async () => {
  const peer = await startLink().connect();
  await peer.say(catalogOf(3, {}));
  await peer.say({ type: 'changed', version: 3 });
  await peer.say({ type: 'heartbeat', version: 4 });
  // The answer to that pull must not lead to the next.
  await peer.say({ type: 'heartbeat', version: 4 });
  expect(peer.got('pull')).toEqual([{ type: 'pull' }, { type: 'pull', held: { version: 3, id: 'v3' } }]);
});

test('a pull names the catalog that is being taken', async () => {
  const peer = await startLink().connect();
  await peer.say(catalogOf(1, { web }));
  await peer.say({ type: 'changed', version: 2 });

  expect(peer.got('pull').at(-1)).toEqual({ type: 'pull', held: { version: 1, id: 'v1' } });
});

test("a new connection's first pull waits until an earlier one's catalog is taken, and names it", async () => {
  let finish = () => {};
  const { connect, clock } = startLink({ download: () => new Promise<void>((resolve) => (finish = resolve)) });
  const old = await connect();
  await old.say(catalogOf(1, {}));
  old.hangUp();
  const current = await connect();
  await current.say({ type: 'changed', version: 2 });
  finish();
  await clock.advance(0);

  expect(current.got('pull')).toEqual([{ type: 'pull', held: { version: 1, id: 'v1' } }]);
});

test('an older catalog changes nothing, on whichever connection it comes', async () => {
  const { connect, enforcer } = startLink();
  const old = await connect();
  enforcer.change({ mark: 1 });
  const current = await connect();

  await current.say(catalogOf(5, { web }));
  await current.say(catalogOf(4, {}));
  await current.say(policiesOf(web));
  await old.say(catalogOf(3, {}));
  await current.say(catalogOf(5, {}));
  expect(enforcer.taken).toEqual([catalogOf(5, { web }).catalog]);
});

test('a catalog is taken only once its files are on disk', async () => {
  let finish = () => {};
  const download = vi.fn(() => new Promise<void>((resolve) => (finish = resolve)));
  const { connect, enforcer, clock } = startLink({ download });
  const peer = await connect();
  await peer.say(catalogOf(1, { web: withBlob }));
  await peer.say(policiesOf(withBlob));
  expect(download).toHaveBeenCalledWith([blob], { url: peer.url, ca: '', token: 'token' }, expect.anything());
  expect(enforcer.taken).toEqual([]);

  finish();
  await clock.advance(0);
  expect(enforcer.taken).toHaveLength(1);
});

test('a newer catalog does not wait for the downloads of an older one', async () => {
  const { connect, enforcer } = startLink({
    download: async (blobs, _source, signal) => {
      if (blobs.length > 0) await new Promise((_resolve, reject) => signal.addEventListener('abort', reject));
    },
  });
  const peer = await connect();
  await peer.say(catalogOf(1, { web: withBlob }));
  await peer.say(policiesOf(withBlob));
  await peer.say(catalogOf(2, {}));
  expect(enforcer.taken.map(({ version }) => version)).toEqual([2]);
});

test.each([
  ['a body that does not fit its digest', web, `${web} `, /digest/],
  ['a body that is not JSON', '{', '{', /default\/web is not JSON/],
  ['a body that breaks the schema', bodyOf('web', { resources: 1 }), undefined, /resources must be array/],
  ["another policy's body", bodyOf('other'), undefined, /came with the body of default\/other/],
])('%s is refused and reported, and nothing of the catalog is taken', async (_name, listed, sent, message) => {
  const { connect, enforcer, clock } = startLink();
  const peer = await connect();
  await peer.say(catalogOf(1, { db, web: listed }));
  await peer.say(policiesOf(db, sent ?? listed));

  expect(enforcer.taken).toEqual([]);
  expect(peer.got('refusal')).toMatchObject([{ code: 'malformed', message: expect.stringMatching(message) }]);
  expect(await reportedProblems(peer, clock)).toMatchObject([{ code: 'catalog-refused', fatal: true }]);

  await peer.say(catalogOf(2, {}));
  enforcer.change({ appliedVersion: 2 });
  expect(await reportedProblems(peer, clock)).toEqual([]);
});

test('a catalog message that breaks the schema is reported too', async () => {
  const { connect, clock } = startLink();
  const peer = await connect();
  await peer.say({ type: 'catalog', catalog: { version: 1 } });
  expect(await reportedProblems(peer, clock)).toMatchObject([{ code: 'catalog-refused', fatal: true }]);
});

test('a missing policy leads to a new pull', async () => {
  const { connect, clock } = startLink();
  const peer = await connect();
  await peer.say(catalogOf(1, { web }));
  await peer.say({ type: 'policies', bodies: [], missing: [sha256(web)] });
  await clock.advance(500);
  expect(peer.got('pull')).toHaveLength(2);
});

test('a catalog that failed on one connection is pulled when the next one hints at it', async () => {
  const { connect } = startLink();
  const first = await connect();
  await first.say(catalogOf(1, { web }));
  await first.say({ type: 'policies', bodies: [], missing: [sha256(web)] });
  first.hangUp();

  const second = await connect();
  await second.say({ type: 'changed', version: 1 });
  expect(second.got('pull')).toHaveLength(2);
});

test('a download that breaks off is tried again, and fails the host only when it keeps failing', async () => {
  const { connect, clock } = startLink({ download: () => Promise.reject(new Error('It broke off.')) });
  const peer = await connect();
  const fatal = [];
  for (let tries = 1; tries <= 3; tries++) {
    await peer.say(catalogOf(1, {}));
    fatal.push((await reportedProblems(peer, clock))?.[0].fatal);
    await clock.advance(5000);
    expect(peer.got('pull')).toHaveLength(tries + 1);
  }
  expect(fatal).toEqual([false, false, true]);
});

test('a catalog that failed is a problem only for as long as the server offers it', async () => {
  const full = new TrueupError('journal-unwritable', 'The disk is full.');
  const { connect, clock } = startLink({ download: () => Promise.reject(full) });
  const peer = await connect();
  await peer.say(catalogOf(1, {}));
  await peer.say({ type: 'heartbeat', version: 1 });
  expect(await reportedProblems(peer, clock)).toMatchObject([{ code: 'journal-unwritable', fatal: true }]);

  await peer.say({ type: 'heartbeat', version: 0 });
  expect(await reportedProblems(peer, clock)).toEqual([]);
});

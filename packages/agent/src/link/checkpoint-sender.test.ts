import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { fitPreview } from './fit-message.ts';
import { catalogOf, operationOf, reportOf, startLink } from './link.fixture.ts';

const bytesOf = (message: object) => Buffer.byteLength(JSON.stringify(message));

test('the first checkpoint is full, and later ones hold only what changed', async () => {
  const { connect, enforcer, clock, host } = startLink();
  const [web, db, old] = ['web', 'db', 'old'].map((name) => reportOf(name));
  enforcer.reports = [web, db, old];
  const peer = await connect();

  const failed = reportOf('db', { status: 'failed' });
  enforcer.change({ reports: [web, failed] });
  await clock.advance(10);
  await peer.ack();
  enforcer.change({});
  await clock.advance(1000);

  const [full, delta, ...rest] = peer.got('checkpoint');
  expect(full).toMatchObject({ seq: 1, full: true, policies: [web, db, old], facts: host.facts });
  expect(delta).toMatchObject({ seq: 2, full: false, policies: [failed], removed: [{ policy: 'old' }] });
  expect([full.packages, delta.facts, delta.packages, rest]).toEqual([{ nginx: '1' }, undefined, undefined, []]);
});

test('packages that the server has are not sent again', async () => {
  const peer = await startLink().connect({ packagesDigest: sha256('packages') });
  expect(peer.got('checkpoint')[0].packages).toBeUndefined();
});

test('a quick convergence is one checkpoint, and a slow one shows progress', async () => {
  const { connect, enforcer, clock } = startLink();
  const peer = await connect();
  await peer.say(catalogOf(1, {}));
  for (const id of ['a', 'b', 'c']) {
    enforcer.change({ operations: [...enforcer.operations, operationOf(id)] });
    await clock.advance(50);
  }
  enforcer.change({ appliedVersion: 1 });
  await clock.advance(10);
  expect(peer.got('checkpoint').map(({ operations }) => operations.length)).toEqual([0, 3]);

  await peer.ack();
  await peer.say(catalogOf(2, {}));
  await clock.advance(500);
  expect(peer.got('checkpoint')[2].agent).toMatchObject({ catalog: { version: 2 }, appliedVersion: 1 });
});

test.each(['accept', 'duplicate'])('operations are kept until their checkpoint gets %s', async (verdict) => {
  const { nextDial, enforcer, clock } = startLink();
  enforcer.operations = [operationOf('a')];
  const peer = await (await nextDial()).welcome();
  enforcer.change({ operations: [...enforcer.operations, operationOf('b')] });
  await clock.advance(1000);
  for (const other of [{ connection: 'other' }, { epoch: 9 }, { seq: 9 }]) await peer.ack(verdict, other);
  expect([enforcer.operations.length, peer.got('checkpoint').length]).toEqual([2, 1]);

  await peer.ack(verdict);
  expect(enforcer.operations).toEqual([operationOf('b')]);
  expect(peer.got('checkpoint')[1].operations).toEqual([operationOf('b')]);
});

test('a gap is answered with a full checkpoint, and stale with a new connection', async () => {
  const { nextDial, enforcer } = startLink();
  enforcer.operations = [operationOf('a')];
  const first = await (await nextDial()).welcome();
  await first.ack('gap');
  expect(first.got('checkpoint')[1]).toMatchObject({ seq: 2, full: true, operations: [{ id: 'a' }] });

  await first.ack('stale');
  const second = await (await nextDial()).welcome();
  expect(first.closed).toBe(true);
  expect(second.got('checkpoint')).toMatchObject([{ epoch: 2, seq: 1, full: true, operations: [{ id: 'a' }] }]);
});

test('a checkpoint that is never acknowledged is followed by a full one', async () => {
  const { nextDial, clock } = startLink();
  const peer = await (await nextDial()).welcome({ heartbeatMs: 600_000 });
  await clock.advance(121_000);
  expect(peer.got('checkpoint')).toMatchObject([{ seq: 1 }, { seq: 2, full: true }]);
});

test('huge reports are shortened to fit, and every operation still arrives whole and once', async () => {
  const { nextDial, enforcer } = startLink();
  const diff = 'é'.repeat(limits.diffChars);
  const drifted = (index: number) => ({ id: `file:/${index}`, appliedVersion: 1, status: 'drifted', diff }) as const;
  const small = reportOf('small', { resources: [drifted(0)] });
  enforcer.reports = [reportOf('large', { resources: Array.from({ length: 300 }, (_, at) => drifted(at)) }), small];
  const operations = Array.from({ length: 1200 }, (_, at) => operationOf(`o${at}`, at < 200 ? { diff } : {}));
  enforcer.operations = operations;

  const peer = await (await nextDial()).welcome();
  while (enforcer.operations.length > 0) await peer.ack();

  const checkpoints = peer.got('checkpoint');
  expect(Math.max(...checkpoints.map(bytesOf))).toBeLessThanOrEqual(limits.agentMessageBytes);
  expect(checkpoints.flatMap((checkpoint) => checkpoint.operations)).toEqual(operations);
  const [kept, shortened] = checkpoints[0].policies;
  expect(kept).toEqual(small);
  expect([shortened.resources.length, shortened.resources[0].diff, shortened.resources[299].diff]).toEqual([
    300,
    diff,
    undefined,
  ]);
  expect(peer.invalid).toEqual([]);
});

test('a huge preview loses diffs, and never a change', () => {
  const change = { namespace: 'n', policy: 'p', resource: 'file:/a', action: 'create', diff: 'x'.repeat(16_000) };
  const fitted = (changes: object[]) =>
    fitPreview({ type: 'previewed', request: 'r', preview: { changes, drift: [change], failures: [] } } as never);

  const message = JSON.parse(fitted(Array(600).fill(change)) ?? '');
  expect(bytesOf(message)).toBeLessThanOrEqual(limits.agentMessageBytes);
  expect([message.preview.changes.length, message.preview.drift.length]).toEqual([600, 1]);
  expect(fitted(Array(2200).fill({ ...change, diff: '', resource: 'x'.repeat(4000) }))).toBeUndefined();
});

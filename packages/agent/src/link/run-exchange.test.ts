import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { simulatedHost, task, value } from '../engine/simulated.fixture.ts';
import { give, orderOf, resultOf, summaryOf } from '../engine/tasks/tasks.fixture.ts';
import { type Peer, startLink } from './link.fixture.ts';
import type { LinkOptions } from './link.ts';

const command = (run: string, fields = {}) => orderOf(run, [task(run, { once: true })], { task: undefined, ...fields });
const withFile = (run: string) => command(run, { policy: { blobs: [{ digest: sha256('x'), size: 1 }] } });
const reportsOf = (peer: Peer) => peer.got('run-report').map(({ report }) => `${report.run} ${summaryOf(report)}`);

/** A link with a real engine. */
async function startAgent(options: Partial<LinkOptions> = {}, given?: Awaited<ReturnType<typeof simulatedHost>>) {
  const host = given ?? (await simulatedHost());
  const link = startLink({ enforcer: host.engine, ...options });
  async function pass(ms: number) {
    await host.pass(ms);
    await link.clock.advance(ms);
  }
  async function order(peer: Peer, orders: object[], cancel: string[] = []) {
    await peer.say({ type: 'runs', orders, cancel });
    await pass(0);
  }
  return { ...link, host, pass, order };
}

test('it offers runs, and says no more of them to a server that does not', async () => {
  const { connect, pass } = await startAgent();
  const peer = await connect();
  await peer.say({ type: 'heartbeat', version: 0 });
  await pass(20_000);
  expect(peer.got('hello')[0]?.features).toContain('runs');
  expect(peer.received.filter(({ type }) => type.includes('run'))).toEqual([]);
});

test('it pulls at each hint, one pull at a time, and again if the answer is lost', async () => {
  const { connect, order, pass, host } = await startAgent();
  host.faults.applyMs = 60_000;
  const peer = await connect({ runs: true });
  await peer.say({ type: 'runs-changed' });
  expect(peer.got('pull-runs')).toMatchObject([{ held: [] }]);
  await order(peer, [command('r1')]);
  expect(peer.got('pull-runs')).toMatchObject([{ held: [] }, { held: ['r1'] }]);
  await pass(20_000);
  await peer.say({ type: 'heartbeat', version: 0, runs: true });
  expect(peer.got('pull-runs')).toHaveLength(3);
  expect(new Set(peer.got('pull-runs').map(({ journal }) => journal)).size).toBe(1);
  expect(reportsOf(peer)).toEqual(['r1 running: running']);
  expect(peer.invalid).toEqual([]);
});

test('a short command sends only its result, which is repeated until it is acknowledged', async () => {
  const { connect, order, pass, host } = await startAgent();
  const first = await connect({ runs: true });
  await order(first, [command('r1')]);
  await pass(20_000);
  expect(reportsOf(first)).toEqual(['r1 succeeded: changed']);
  await first.say({ type: 'heartbeat', version: 0, runs: true });
  expect(reportsOf(first)).toHaveLength(2);
  first.hangUp();

  const second = await connect();
  expect(second.got('pull-runs')).toMatchObject([{ held: ['r1'] }]);
  expect(reportsOf(second)).toEqual(['r1 succeeded: changed']);
  await second.say({ type: 'run-ack', run: 'r1' });
  second.hangUp();
  expect(reportsOf(await connect())).toEqual([]);
  expect(host.runsOf('r1')).toBe(1);
});

test.each([
  [{ digest: sha256('other') }, "doesn't have its digest"],
  [{ body: '{', digest: sha256('{') }, 'is not JSON'],
  [{ body: '{}', digest: sha256('{}') }, 'is malformed'],
])('a bad order fails, and says why', async (fields, words) => {
  const { connect, order, host } = await startAgent();
  const peer = await connect({ runs: true });
  await order(peer, [command('r1', fields)]);
  expect(peer.got('run-report')).toMatchObject([
    { report: { status: 'failed', message: expect.stringContaining(words) } },
  ]);
  expect([host.batches, peer.invalid]).toEqual([[], []]);
});

test('a host whose disk is full says so at once, for a command and for a task', async () => {
  const { connect, order, host } = await startAgent();
  const peer = await connect({ runs: true });
  host.faults.diskFull = true;
  await order(peer, [command('r1')]);
  await order(peer, [command('r2'), command('r3', { task: 'job' })]);
  const failure = { report: { status: 'failed', message: expect.stringContaining('no space left') } };
  expect(peer.got('run-report')).toMatchObject([failure, failure, failure]);
  expect(host.batches).toEqual([]);
});

test('a download is tried again, also on the next connection, and fails the run in the end', async () => {
  let failures = 1;
  const download = async () => void (failures-- > 0 && (await Promise.reject(new Error('The line broke.'))));
  const { connect, order, pass } = await startAgent({ download });
  const first = await connect({ runs: true });
  await order(first, [withFile('r1')]);
  await pass(1000);
  expect(reportsOf(first).at(-1)).toBe('r1 succeeded: changed');
  await first.say({ type: 'run-ack', run: 'r1' });

  failures = 99;
  await order(first, [withFile('r2')]);
  first.hangUp();
  const second = await connect();
  expect(second.got('pull-runs')).toMatchObject([{ held: ['r2'] }]);
  failures = 0;
  await pass(2000);
  await pass(0);
  expect(reportsOf(second).at(-1)).toBe('r2 succeeded: changed');

  failures = 99;
  await order(second, [withFile('r3')]);
  await pass(30_000);
  expect(second.got('run-report').at(-1)?.report).toMatchObject({
    status: 'failed',
    message: 'The host could not take the run. The line broke.',
  });
});

test.each([
  ['cancelled', ['r1'], 'cancelled: cancelled skipped'],
  ['not cancelled', [], 'succeeded: changed changed'],
  ['never answered for', undefined, 'succeeded: changed changed'],
])('a starting agent asks before it goes on with a run, which was %s meanwhile', async (_how, cancel, summary) => {
  const host = await simulatedHost();
  host.faults.applyMs = 1000;
  await give(host, orderOf('r1', [value('a'), task('migrate', { once: true })]));
  await host.pass(0);
  host.faults.applyMs = 0;
  await host.crashAndRestart({ asksFirst: true });
  const { connect, order, pass } = await startAgent({}, host);
  const peer = await connect();
  await peer.say({ type: 'heartbeat', version: 0 });
  await pass(0);
  expect(host.done).toEqual([]);
  await (cancel ? order(peer, [], cancel) : pass(limits.firstPullMs));
  expect(summaryOf(resultOf(host, 'r1'))).toBe(summary);
});

test('orders past the limit are left until a result is stored', async () => {
  const { connect, order, host } = await startAgent();
  const peer = await connect({ runs: true });
  await order(
    peer,
    Array.from({ length: limits.runsPerHost + 1 }, (_, at) => command(`r${at}`)),
  );
  expect(host.done).toHaveLength(limits.runsPerHost);
  await peer.say({ type: 'run-ack', run: 'r0' });
  expect(peer.got('pull-runs')[1]?.held).toHaveLength(limits.runsPerHost - 1);
});

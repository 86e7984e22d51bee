import { limits } from '@trueup/shared/limits';
import { describe, expect, test } from 'vitest';
import { reviewDrain } from './draining.ts';
import { judgePull, judgeReport } from './hand-over.ts';
import { finish, isOver, outlookOf, review, roomIn, stopOf, tiersOf, withdraw } from './pace.ts';

const hour = 3_600_000;
const startedAt = 10 * hour;

const runOf = (fields = {}) => ({
  ...{ id: 'r', namespace: 'default', work: { command: 'true' }, batch: 2, maxFailed: 0, timeoutMs: 60_000 },
  ...{ startedAt, expiresAt: startedAt + hour, counts: { waiting: 3 }, phases: { queued: 3 } },
  ...fields,
});
const rowOf = (phase, fields = {}) => ({ run: 'r', enrolment: 'e', host: 'a', phase, status: 'waiting', ...fields });
const handover = { journal: 'j', epoch: 1, at: startedAt, startBy: startedAt + 1000 };
const handedRow = (fields = {}) => rowOf('handed', { status: 'running', handover, ...fields });
const standingOf = (fields = {}) => ({
  ...{ name: 'a', enrolment: 'e', labels: {}, server: 's', epoch: 1, state: 'converged', features: ['runs'] },
  ...fields,
});
const at = (after: number, run = {}, watchingSince = 0) => ({
  ...{ run: runOf(run), grants: [], now: startedAt + after, watchingSince },
});

describe('the batch', () => {
  test('has room for as many as have no place in it', () => {
    const room = (phases) => roomIn(runOf({ batch: 10, phases }));
    expect(room({ queued: 5, away: 5, done: 5 })).toBe(10);
    expect(room({ preparing: 1, draining: 1, offered: 1, handed: 1, undraining: 1, stranded: 1 })).toBe(4);
    expect(roomIn(runOf({ stop: { cause: 'cancel' } }))).toBe(0);
  });

  test.each([
    [{ maxFailed: 2, counts: { waiting: 1, failed: 1, unknown: 1, skipped: 9, expired: 9 } }, 0, undefined],
    [{ maxFailed: 2, counts: { waiting: 1, failed: 1, unknown: 1, 'timed-out': 1 } }, 0, 'failures'],
    [{ counts: { failed: 3 } }, 0, undefined],
    [{ phases: { stranded: 1 } }, 0, undefined],
    [{ phases: { stranded: 2 } }, 0, 'stranded'],
    [{}, hour - 1, undefined],
    [{}, hour, 'expiry'],
  ])('of %j, after %d ms, is stopped by %s', (fields, after, cause) => {
    expect(stopOf(runOf(fields), startedAt + after)?.cause).toBe(cause);
  });

  test('is over without its stranded hosts, and not before the others are back', () => {
    expect([{ stranded: 1 }, { undraining: 1 }, { away: 1 }].map((phases) => isOver(runOf({ phases })))).toEqual([
      true,
      false,
      false,
    ]);
  });

  test('takes one value of the label at a time, after the hosts that an earlier run left drained', () => {
    const hosts = ['x', 'y', undefined, 'x', 'y'].map((zone, index) => ({
      name: `h${index}`,
      labels: zone ? { zone } : {},
    }));
    expect(tiersOf(hosts, 'zone', new Map())).toEqual([0, 1, 2, 0, 1]);
    expect(tiersOf(hosts, 'constructor', new Map())).toEqual([0, 0, 0, 0, 0]);
    expect(tiersOf(hosts, 'zone', new Map([['h4', ['earlier']]]))).toEqual([1, 2, 3, 1, 0]);
  });
});

describe('an offline host', () => {
  const offline = (since: number) => standingOf({ server: null, since });

  test('is skipped at the start, unless a server has only just come back', () => {
    const outlook = (watchingSince) =>
      outlookOf(offline(startedAt - 5000), runOf(), [], { now: startedAt, watchingSince });
    expect(outlook(0)).toEqual({ skipped: 'It is offline.' });
    expect(outlook(startedAt - 1000)).toMatchObject({ until: startedAt - 1000 + limits.runReconnectMs });
  });

  test('gives up its place, and is skipped only after a lapse', () => {
    const away = review(rowOf('offered'), offline(startedAt + 10), at(5000));
    expect(away).toMatchObject({ phase: 'away', status: 'waiting', dueAt: startedAt + 10 + limits.runLapseMs });
    expect(review(away, offline(startedAt + 10), at(10 + limits.runLapseMs))).toMatchObject({ status: 'skipped' });
    expect(review(away, standingOf(), at(10 + limits.runLapseMs))).toMatchObject({ phase: 'queued' });
  });

  test('does not expire for the time that no server watched', () => {
    const [run, back] = [{ waitOfflineMs: 1000 }, startedAt + 5000];
    expect(review(rowOf('away'), offline(1), at(5000, run)).status).toBe('expired');
    expect(review(rowOf('away'), offline(1), at(5000, run, back)).dueAt).toBe(back + limits.runReconnectMs);
  });
});

test('a host that the namespace has lost gets no order', () => {
  const situation = at(0, { namespace: 'team' });
  expect(judgePull(rowOf('offered'), standingOf(), { journal: 'j', hasRoom: true }, situation)).toMatchObject({
    row: { status: 'skipped', message: expect.stringContaining('no longer a host') },
  });
});

describe('a host that has an order', () => {
  const deadline = 1000 + 60_000 + limits.runResultGraceMs;

  test('is unknown at its deadline, but not for an outage of the server', () => {
    expect(review(handedRow(), standingOf(), at(deadline - 1)).phase).toBe('handed');
    expect(review(handedRow(), standingOf(), at(deadline))).toMatchObject({ status: 'unknown' });
    expect(review(handedRow(), standingOf(), at(deadline, {}, startedAt + deadline)).phase).toBe('handed');
  });

  test('keeps its place past its deadline, until it sends a result or is removed', () => {
    const silent = review(handedRow(), standingOf(), at(deadline));
    const late = judgeReport(silent, { status: 'timed-out' }, runOf(), startedAt + deadline);
    const phaseOf = (row, standing) => reviewDrain(row, standing, at(deadline)).phase;
    expect([phaseOf(silent, standingOf()), phaseOf(late, standingOf()), phaseOf(silent, undefined)]).toEqual([
      'stranded',
      'done',
      'done',
    ]);
  });

  test('has an earlier deadline once it has begun, and not while it waits to', () => {
    const dueAfter = (steps) =>
      judgeReport(handedRow(), { status: 'running', steps }, runOf(), startedAt).dueAt - startedAt;
    expect([dueAfter([]), dueAfter([{ status: 'running' }])]).toEqual([deadline, deadline - 1000]);
  });

  const cancelled = { stop: { cause: 'cancel' } };
  test.each([
    ['again, on a new connection', { epoch: 2 }, at(0), 'running', true],
    ['not once it is too late', { epoch: 2 }, at(1000), 'expired', undefined],
    ['not after a cancel', { epoch: 2 }, at(0, cancelled), 'cancelled', undefined],
    ['not while it is held', { epoch: 2, state: 'paused' }, at(0), 'skipped', undefined],
    ['not after a cancel, but it may be on its way', { epoch: 1 }, at(0, cancelled), 'running', undefined],
  ])('and does not hold it gets it %s', (_name, standing, situation, status, send) => {
    const verdict = judgePull(handedRow(), standingOf(standing), { journal: 'j', hasRoom: true }, situation);
    expect([verdict.row.status, verdict.send]).toEqual([status, send]);
  });

  test('which a failover has forgotten is not sent it again', () => {
    const verdict = judgePull(rowOf('offered'), standingOf(), { journal: 'j', holds: true, hasRoom: true }, at(0));
    expect(verdict).toEqual({ row: expect.objectContaining({ phase: 'handed' }) });
  });

  test('for a task gets a command, and no second task', () => {
    const puller = { journal: 'j', hasRoom: true, hasTask: true };
    const sends = (work) => judgePull(rowOf('offered'), standingOf(), puller, at(0, { work })).send;
    expect([sends({ command: 'true' }), sends({ task: 'patch' })]).toEqual([true, undefined]);
  });
});

describe('a drained host', () => {
  const run = { drainTimeoutMs: 1000 };
  const drained = { drained: true, drainChangedAt: startedAt };
  const lb = { host: 'lb', namespace: 'default', policy: 'balance', reason: 'offline' };
  const withDrain = (fields = {}) => standingOf({ drain: { holders: [{ run: 'r' }], waitingFor: [lb], ...fields } });

  test('gets its order only when the drain is complete, and still holds', () => {
    const row = rowOf('draining', drained);
    expect(reviewDrain(row, withDrain(), at(999, run)).phase).toBe('draining');
    const offered = reviewDrain(row, withDrain({ isComplete: true }), at(0, run));
    expect(offered.phase).toBe('offered');
    const pulled = judgePull(offered, withDrain({ holders: [] }), { journal: 'j', hasRoom: true }, at(0, run));
    expect(pulled).toEqual({ row: expect.objectContaining({ status: 'skipped', phase: 'undraining' }) });
  });

  test('is undrained and skipped if that takes too long, counted from the end of an outage', () => {
    const row = rowOf('draining', drained);
    expect(reviewDrain(row, withDrain(), at(1000, run, startedAt + 1)).status).toBe('waiting');
    const skipped = reviewDrain(row, withDrain(), at(1000, run));
    expect(skipped).toMatchObject({ status: 'skipped', phase: 'undraining', drained: undefined });
    expect(skipped.message).toContain('lb (balance: offline)');
    const undraining = (reason) => withDrain({ holders: [], waitingFor: [{ ...lb, reason }] });
    expect(reviewDrain(skipped, undraining('converging'), at(1000, run)).phase).toBe('undraining');
    expect(reviewDrain(skipped, undraining('offline'), at(1000, run)).phase).toBe('done');
  });

  test("does not name another namespace's readers", () => {
    const situation = { ...at(1000, { ...run, namespace: 'team' }), grants: [{ labels: {} }] };
    expect(reviewDrain(rowOf('draining', drained), withDrain(), situation).message).toMatch(
      /for readers of another namespace\.$/,
    );
  });

  test.each([
    ['succeeded', 'undraining'],
    ['skipped', 'undraining'],
    ['expired', 'undraining'],
    ['failed', 'stranded'],
    ['timed-out', 'stranded'],
    ['unknown', 'stranded'],
    ['cancelled', 'stranded'],
  ])('whose task ends as %s is %s', (status, phase) => {
    expect(finish(handedRow(drained), status, undefined, 0)).toMatchObject({
      phase,
      drained: phase === 'stranded' || undefined,
    });
  });

  test('that is cancelled before its order reached it is undrained', () => {
    expect(withdraw(handedRow(drained), { cause: 'cancel' }, 0)).toMatchObject({ phase: 'undraining' });
  });

  test('keeps its place until its readers have it back, however late', () => {
    const row = finish(handedRow(drained), 'succeeded', undefined, startedAt);
    const waiting = withDrain({ holders: [] });
    expect(reviewDrain(row, waiting, at(999, run))).toBe(row);
    const late = reviewDrain(row, waiting, at(1000, run));
    expect(late).toMatchObject({ phase: 'stranded', status: 'succeeded', lateReaders: 'lb (balance: offline)' });
    expect(reviewDrain(late, standingOf(), at(2000, run))).toMatchObject({ phase: 'done', lateReaders: undefined });
    expect(reviewDrain(row, withDrain({ holders: [{ by: 'ann' }] }), at(0, run)).phase).toBe('done');
  });
});

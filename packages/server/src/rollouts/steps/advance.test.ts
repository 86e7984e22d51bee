import { expect, test } from 'vitest';
import { advance } from './advance.ts';

const minute = 60_000;
const defaults = {
  canary: { count: 1 },
  batch: { percent: 50 },
  maxFailed: { count: 0 },
  soakMs: 0,
  stepTimeoutMs: 10 * minute,
  windows: [],
};
const healthy = { health: 'healthy' };
const moving = { health: 'moving', message: 'It is converging.' };
const failed = { health: 'failed', message: 'It broke.' };
const silent = (since) => ({ health: 'silent', message: 'It went silent.', since });

/**
 * Each host is `[step, status, health]`, or nothing while it waits, and has a change of the policy "app". The step began
 * at minute 0. Those of step 1 are canaries.
 */
function judge(hosts, { now = minute, watchingSince = -minute, offline = [], rollout = {}, ...settings } = {}) {
  const last = Math.max(...Object.values(hosts).map(([step = 0]) => step));
  const rows = Object.entries(hosts).map(([name, [step = 0, status = 'waiting', health]], rank) => {
    const state = step === 0 ? 'waiting' : step < last || rollout.passed ? 'passed' : 'taken';
    return {
      name,
      step,
      status,
      health,
      rank,
      changes: [{ policy: 'app', kind: 'update', state, canary: step === 1 }],
    };
  });
  return advance({
    rollout: {
      state: 'running',
      step: last,
      passed: last === 0,
      startedAt: 0,
      stepStartedAt: 0,
      before: { revision: 1 },
      ...rollout,
    },
    settings: { ...defaults, ...settings },
    participants: rows,
    health: new Map(rows.filter(({ health }) => health).map(({ name, health }) => [name, health])),
    available: new Set(Object.keys(hosts).filter((name) => !offline.includes(name))),
    awaiting: new Set(),
    now,
    watchingSince,
  });
}
const next = (...given) => judge(...given).next;
const step = (...hosts) => ({ action: 'step', hosts, isCanary: false });
const canaries = (...hosts) => ({ action: 'step', hosts, isCanary: true });
const waitsForStep = { action: 'wait', for: 'step' };
const passed = { rollout: { passed: true } };

test('canaries go first, then batches of a share of all, then it completes', () => {
  expect(next({ a: [], b: [], c: [] })).toEqual(canaries('a'));
  expect(next({ a: [1, 'moving', moving], b: [], c: [] })).toEqual(waitsForStep);
  expect(next({ a: [1, 'moving', healthy], b: [], c: [] })).toEqual({ action: 'pass', hosts: ['a'] });
  expect(next({ a: [1, 'healthy', healthy], b: [], c: [] }, passed)).toEqual(step('b', 'c'));
  expect(next({ a: [1, 'healthy', healthy], b: [2, 'healthy', healthy] }, passed)).toEqual({
    action: 'complete',
    hosts: ['a', 'b'],
  });
});

test('the soak starts again after a lapse', () => {
  const soaking = { soakMs: 5 * minute, rollout: { soakingSince: minute } };
  expect(next({ a: [1, 'healthy', healthy] }, { ...soaking, now: 5 * minute })).toEqual({
    action: 'wait',
    for: 'soak',
    soakingSince: minute,
  });
  expect(next({ a: [1, 'healthy', moving] }, { ...soaking, now: 11 * minute })).toEqual(waitsForStep);
  expect(next({ a: [1, 'healthy', healthy] }, { ...soaking, now: 6 * minute })).toMatchObject({ action: 'pass' });
});

test('max_failed never covers the only canary, and counts failures of earlier steps', () => {
  const one = { maxFailed: { count: 1 } };
  expect(next({ a: [1, 'moving', failed], b: [] }, one)).toEqual({ action: 'fail', reason: 'a failed: It broke.' });
  expect(next({ a: [1, 'healthy', healthy], b: [2, 'moving', failed] }, one)).toMatchObject({ action: 'pass' });
  expect(next({ a: [1, 'healthy', healthy], b: [2, 'healthy', failed], c: [3, 'moving', failed] }, one)).toMatchObject({
    action: 'fail',
  });
});

test('max_failed still holds once the canary has left the fleet', () => {
  const hosts = { b: [2, 'moving', healthy], c: [2, 'moving', failed] };
  expect(next(hosts, { maxFailed: { count: 1 } })).toMatchObject({ action: 'pass' });
});

test('a canary that is healthy only without the change is followed by another canary', () => {
  const untried = [
    1,
    'healthy',
    { health: 'healthy', missing: [{ policy: 'app', state: 'missed', message: 'A hold keeps it out.' }] },
  ];
  expect(next({ a: untried, b: [], c: [] }, passed)).toEqual(canaries('b'));
  expect(next({ a: untried, b: [1, 'moving', failed], c: [] }, { maxFailed: { count: 1 } })).toMatchObject({
    action: 'fail',
  });
});

test('a silent canary fails after a short grace, also in a later step', () => {
  const away = (step) => ({ a: [1, 'healthy', silent(minute)], b: [step, 'moving', healthy] });
  expect(next(away(2), { now: minute + 1000 })).toEqual(waitsForStep);
  expect(next(away(2), { now: 2 * minute })).toEqual({ action: 'fail', reason: 'a failed: It went silent.' });
});

test('a host of an earlier batch that goes silent stops the next step, and then fails', () => {
  const hosts = { a: [1, 'healthy', healthy], b: [2, 'healthy', silent(minute)], c: [] };
  expect(next(hosts, { ...passed, now: minute + 1000 })).toMatchObject(waitsForStep);
  expect(next(hosts, { ...passed, now: 2 * minute })).toEqual({ action: 'fail', reason: 'b failed: It went silent.' });
});

test('a paused rollout is judged, and does nothing', () => {
  const { participants, next } = judge({ a: [1, 'healthy', failed], b: [] }, { rollout: { state: 'paused' } });
  expect([participants[0].status, next]).toEqual(['failed', { action: 'wait', for: 'resume' }]);
});

test('a canary that fails within max_failed is replaced before any batch', () => {
  const hosts = { a: [1, 'healthy', healthy], b: [1, 'failed'], c: [], d: [] };
  expect(next(hosts, { ...passed, canary: { count: 2 }, maxFailed: { count: 1 } })).toEqual(canaries('c'));
});

test('"canary: 0" starts with a batch', () => {
  expect(next({ a: [], b: [], c: [] }, { canary: { count: 0 } })).toEqual(step('a', 'b'));
});

test('time in which no server was watching counts against no host', () => {
  const restarted = { watchingSince: 60 * minute, now: 61 * minute };
  expect(next({ a: [1, 'moving', silent(60 * minute)] }, restarted)).toEqual(waitsForStep);
  expect(next({ a: [1, 'healthy', healthy], b: [] }, { ...restarted, ...passed, offline: ['b'] })).toMatchObject({
    action: 'wait',
  });
  expect(next({ a: [1, 'moving', moving] }, { ...restarted, now: 70 * minute })).toMatchObject({ action: 'fail' });
});

test('with no host to prove it on, a revision does not go out', () => {
  expect(next({ a: [] }, { offline: ['a'] })).toMatchObject({
    action: 'wait',
    reason: expect.stringContaining('canary'),
  });
  const late = (reason) => next({ a: [] }, { offline: ['a'], now: 10 * minute, rollout: { reason } });
  const { reason } = late('It waits for a maintenance window.');
  expect(late('It waits for a maintenance window.')).toMatchObject({ action: 'wait' });
  expect(late(reason)).toMatchObject({ action: 'fail' });
});

test.each([
  ['2026-01-03T20:59Z', 'wait'],
  ['2026-01-03T21:00Z', 'step'],
  ['2026-01-04T00:59Z', 'step'],
  ['2026-01-04T01:00Z', 'wait'],
  ['2026-01-04T21:30Z', 'wait'],
  ['2026-07-04T20:00Z', 'step'],
])('with a window on Saturdays from 22:00 to 02:00 in Berlin, at %s it does: %s', (time, action) => {
  const windows = [{ days: [6], from: 22 * 60, to: 2 * 60, timezone: 'Europe/Berlin' }];
  expect(next({ a: [] }, { windows, now: Date.parse(time) }).action).toBe(action);
});

test.each([
  ['2026-01-03T20:59:30Z', 22 * 60 + 7, '2026-01-03T21:07:00.000Z'],
  ['2026-01-04T01:00:00Z', 22 * 60, '2026-01-10T21:00:00.000Z'],
  ['2026-03-28T02:00:00Z', 22 * 60, '2026-03-28T21:00:00.000Z'],
  ['2026-03-29T02:00:00Z', 22 * 60, '2026-04-04T20:00:00.000Z'],
])('at %s, that window from minute %d next opens at %s', (time, from, opening) => {
  const windows = [{ days: [6], from, to: 2 * 60, timezone: 'Europe/Berlin' }];
  expect(new Date(next({ a: [] }, { windows, now: Date.parse(time) }).until).toISOString()).toBe(opening);
});

test('a window whose start the clocks skip opens when they land in it', () => {
  const windows = [{ days: [0], from: 2 * 60 + 30, to: 4 * 60, timezone: 'Europe/Berlin' }];
  const { until } = next({ a: [] }, { windows, now: Date.parse('2026-03-28T12:00Z') });
  expect(new Date(until).toISOString()).toBe('2026-03-29T01:00:00.000Z');
});

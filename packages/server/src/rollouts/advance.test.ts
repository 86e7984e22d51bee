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

/** Each host is `[step, status, health]`, or nothing while it waits. The step began at minute 0. */
function next(hosts, { now = minute, watchingSince = -minute, offline = [], rollout = {}, ...settings } = {}) {
  const rows = Object.entries(hosts).map(([name, [step = 0, status = 'waiting', health]], rank) => ({
    name,
    step,
    status,
    health,
    rank,
  }));
  const step = Math.max(...rows.map((row) => row.step));
  return advance({
    rollout: { step, passed: step === 0, startedAt: 0, stepStartedAt: 0, ...rollout },
    settings: { ...defaults, ...settings },
    participants: rows,
    health: new Map(rows.filter(({ health }) => health).map(({ name, health }) => [name, health])),
    available: new Set(Object.keys(hosts).filter((name) => !offline.includes(name))),
    now,
    watchingSince,
  }).next;
}
const passed = { rollout: { passed: true } };

test('canaries go first, then batches of a share of all, then it completes', () => {
  expect(next({ a: [], b: [], c: [] })).toEqual({ action: 'step', hosts: ['a'] });
  expect(next({ a: [1, 'moving', moving], b: [], c: [] })).toEqual({ action: 'wait' });
  expect(next({ a: [1, 'moving', healthy], b: [], c: [] })).toEqual({ action: 'pass', hosts: ['a'] });
  expect(next({ a: [1, 'healthy', healthy], b: [], c: [] }, passed)).toEqual({ action: 'step', hosts: ['b', 'c'] });
  expect(next({ a: [1, 'healthy', healthy], b: [2, 'healthy', healthy] }, passed)).toEqual({ action: 'complete' });
});

test('the soak starts again after a lapse', () => {
  const soaking = { soakMs: 5 * minute, rollout: { soakingSince: minute } };
  expect(next({ a: [1, 'healthy', healthy] }, { ...soaking, now: 5 * minute })).toEqual({
    action: 'wait',
    soakingSince: minute,
  });
  expect(next({ a: [1, 'healthy', moving] }, { ...soaking, now: 11 * minute })).toEqual({ action: 'wait' });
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
  const untried = [1, 'healthy', { health: 'healthy', missing: 'A hold keeps it out.' }];
  expect(next({ a: untried, b: [], c: [] }, passed)).toEqual({ action: 'step', hosts: ['b'] });
  expect(next({ a: untried, b: [1, 'moving', failed], c: [] }, { maxFailed: { count: 1 } })).toMatchObject({
    action: 'fail',
  });
});

test('a silent canary fails after a short grace, also in a later step', () => {
  const away = (step) => ({ a: [1, 'healthy', silent(minute)], b: [step, 'moving', healthy] });
  expect(next(away(2), { now: minute + 1000 })).toEqual({ action: 'wait' });
  expect(next(away(2), { now: 2 * minute })).toEqual({ action: 'fail', reason: 'a failed: It went silent.' });
});

test('time in which no server was watching counts against no host', () => {
  const restarted = { watchingSince: 60 * minute, now: 61 * minute };
  expect(next({ a: [1, 'moving', silent(60 * minute)] }, restarted)).toEqual({ action: 'wait' });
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

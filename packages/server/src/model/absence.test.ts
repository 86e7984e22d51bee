import { expect, test } from 'vitest';
import { absenceOf, withSpan } from './absence.ts';

const minute = 60_000;
const away = (since: number) => ({ server: null, since: since * minute, enrolledAt: 0 });
const spans = (...minutes: [number, number][]) => minutes.map(([from, until]) => [from * minute, until * minute]);

test('an absence counts from the disconnect, or from the enrolment of a host that never connected', () => {
  expect(absenceOf(away(10), spans([0, 30]))).toBe(20 * minute);
  expect(absenceOf({ server: null, enrolledAt: 25 * minute }, spans([0, 30]))).toBe(5 * minute);
  expect(absenceOf({ ...away(10), server: 'a' }, spans([0, 30]))).toBe(0);
});

test('an outage adds nothing, and neither does the time that agents need to return after it', () => {
  expect(absenceOf(away(10), spans([0, 30], [1000, 1002]))).toBe(20 * minute);
  expect(absenceOf(away(10), spans([0, 30], [1000, 1012]))).toBe(30 * minute);
});

test('an announced reboot counts only from its deadline', () => {
  const rebooting = { id: 'r', deadline: 25 * minute };
  expect(absenceOf({ ...away(10), rebooting }, spans([0, 30]))).toBe(5 * minute);
});

test('a restart takes nothing from the absence before it', () => {
  expect(absenceOf(away(10), spans([0, 30], [30, 40]))).toBe(30 * minute - 8000);
});

test('a clock that was set back counts no time twice', () => {
  const uptime = withSpan(spans([0, 100], [200, 300]), [50 * minute, 60 * minute]);
  expect(uptime).toEqual(spans([0, 50], [50, 60]));
  expect(withSpan(uptime, [50 * minute, 70 * minute])).toEqual(spans([0, 50], [50, 70]));
});

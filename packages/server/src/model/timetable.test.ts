import { expect, test } from 'vitest';
import { timeToRun, timetableFor } from './timetable.ts';

const at = (time: string) => Date.parse(`2026-06-01T${time}Z`);
const entry = (cron: string, next: string) => ({ task: 't', cron, timezone: 'UTC', next: at(next) });

test.each([
  ['0 3 * * *', '03:00', '03:00', '03:00'],
  ['0 3 * * *', '03:00', '04:00', '03:00'],
  ['0 3 * * *', '03:00', '04:01', undefined],
  ['*/10 * * * *', '03:00', '09:25', '09:20'],
  ['0 3,5 * * *', '03:00', '06:00', '05:00'],
])('"%s", due at %s and looked at at %s, runs for %s', (cron, next, now, time) => {
  expect(timeToRun(entry(cron, next), at(now))).toBe(time && at(time));
});

test('an apply keeps a time that has just come, unless it changes the times', () => {
  const before = [entry('0 3 * * *', '03:00')];
  const after = (cron: string) =>
    timetableFor([{ name: 't', schedule: { cron, timezone: 'UTC' } }], before, at('03:01'));
  expect(after('0 3 * * *')).toEqual(before);
  expect(after('0 3,5 * * *')).toMatchObject([entry('0 3,5 * * *', '05:00')]);
  expect(timetableFor([{ name: 't' }], before, at('03:01'))).toEqual([]);
});

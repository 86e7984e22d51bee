import { expect, test } from 'vitest';
import { givenUp } from './deliver.ts';

test.each([
  ['a receiver that is down', [2, 1], false, 50, 0],
  ['a receiver that has been down for over a day', [30, 25, 1], false, 50, 2],
  ['a first refusal', [2, 1], true, 1, 0],
  ['a fifth refusal', [2, 1], true, 5, 1],
])('%s, with events of %j hours', (_name, ages, isRefusal, failures, dropped) => {
  const now = Date.UTC(2030, 0);
  const events = ages.map((hours) => ({ at: new Date(now - hours * 3_600_000).toISOString() }));
  expect(givenUp(events, { error: '', isRefusal }, failures, now)).toEqual(events.slice(0, dropped));
});

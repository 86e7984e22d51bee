import { expect, test } from 'vitest';
import { judge } from './judge.ts';

test.each([
  // stored seq, what differs in the checkpoint, verdict
  [4, { seq: 5 }, 'accept'],
  [4, { seq: 9, full: true }, 'accept'],
  [0, { seq: 1, full: true }, 'accept'],
  [0, { seq: 1 }, 'gap'],
  [4, { seq: 6 }, 'gap'],
  [4, { seq: 4 }, 'duplicate'],
  [4, { seq: 2, full: true }, 'duplicate'],
  [4, { seq: 5, epoch: 1 }, 'stale'],
  [4, { seq: 5, epoch: 3, full: true }, 'stale'],
  [4, { seq: 5, connection: 'other' }, 'stale'],
])('after seq %i, %o is judged: %s', (seq, incoming, verdict) => {
  const current = { epoch: 2, connection: 'current' };
  expect(judge({ ...current, seq }, { ...current, full: false, ...incoming })).toBe(verdict);
});

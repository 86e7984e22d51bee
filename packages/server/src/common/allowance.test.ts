import { expect, test } from 'vitest';
import { Allowance, perMinute } from './allowance.ts';

test('an allowance can be spent at once, comes back evenly, and never piles up', () => {
  let now = 0;
  const allowance = new Allowance({ elapsed: () => now }, perMinute(60));

  expect([allowance.spend('a', 60), allowance.spend('a'), allowance.spend('a', 5)]).toEqual([0, 1000, 5000]);
  expect(allowance.spend('b')).toBe(0);
  now = 2000;
  expect([allowance.spend('a', 2), allowance.spend('a')]).toEqual([0, 1000]);
  now = 1e9;
  expect([allowance.spend('a', 60), allowance.spend('a')]).toEqual([0, 1000]);
});

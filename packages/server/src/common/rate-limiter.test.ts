import { expect, test } from 'vitest';
import { perMinute, RateLimiter } from './rate-limiter.ts';

test('a bucket can be spent at once, comes back evenly, and never piles up', () => {
  let now = 0;
  const limiter = new RateLimiter({ elapsed: () => now }, perMinute(60));

  expect([limiter.spend('a', 60), limiter.spend('a'), limiter.spend('a', 5)]).toEqual([0, 1000, 5000]);
  expect(limiter.spend('b')).toBe(0);
  now = 2000;
  expect([limiter.spend('a', 2), limiter.spend('a')]).toEqual([0, 1000]);
  now = 1e9;
  expect([limiter.spend('a', 60), limiter.spend('a')]).toEqual([0, 1000]);
});

import { expect, test } from 'vitest';
import { parsedBytes } from './parsed-bytes.ts';

test('text counts by its length, whatever it holds', () => {
  const json = JSON.stringify('[{a, "b", \\"c"}],\\'.repeat(100));
  expect(parsedBytes(json)).toBe(json.length);
});

test.each([
  [{}, 64],
  [[[]], 96],
  ['\\', 32],
])('a list of many %j counts at least %d bytes for each', (item, bytes) => {
  expect(parsedBytes(JSON.stringify(Array(1000).fill(item)))).toBeGreaterThan(1000 * bytes);
});

import { expect, test } from 'vitest';
import { formatDuration, parseDuration } from './duration.ts';

test.each([
  ['500ms', 500],
  ['30s', 30_000],
  ['1h30m', 5_400_000],
  ['2d', 172_800_000],
])('%s is %i ms, and back', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
  expect(formatDuration(ms)).toBe(text);
});

test.each(['', '30', 's', '-1s', '1 h', '1w', '999999999d'])('"%s" is refused with an example', (text) => {
  expect(() => parseDuration(text)).toThrow(/not a duration.*30s/);
});

import { matchesAnyLine } from '@trueup/shared/resources/line-hazards';
import { expect, test } from 'vitest';
import { readWithin, renderWithin } from './time-limits.ts';

const backtrack = () => matchesAnyLine(`${'(.*)'.repeat(60)}(Q|9)`);

test('a regular expression that backtracks is stopped with a message', () => {
  expect(() => readWithin(50, backtrack)).toThrow('Reading the site took more than 50ms.');
  expect(() => renderWithin(50, backtrack)).toThrow('Rendering the site took more than 50ms.');
  expect(readWithin(60_000, () => 'read')).toBe('read');
});

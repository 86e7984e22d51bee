import { expect, test } from 'vitest';
import { troubleIn } from './host-state.ts';

test.each([
  ['check:answers: It gave 503.', 'check:answers: It gave 503.'],
  ['No server could be reached.', 'shop: No server could be reached.'],
  [undefined, 'check:answers: It gave 503.'],
])('a report that says %j is told with one subject', (message, sentence) => {
  const resources = [{ id: 'check:answers', status: 'failed', message: 'It gave 503.' }];
  expect(troubleIn({ policy: 'shop', status: 'failed', message, resources })).toBe(sentence);
});

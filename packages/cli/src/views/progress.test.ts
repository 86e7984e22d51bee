import { expect, test } from 'vitest';
import { render } from '../terminal/text.ts';
import { outcomeLines, progressLine } from './progress.ts';

const converged = { settled: true, succeeded: true, hosts: 2, states: { converged: 2 }, unconverged: [], kept: [] };
const lastLines = (progress, amount = 1) =>
  outcomeLines({ ...converged, ...progress })
    .slice(-amount)
    .map((line) => render(line, false));
const open = (more) => ({ namespace: 'default', id: 2, revision: 2, step: 1, waiting: [], failed: [], ...more });

test('"N hosts converged" is said only when that is the whole story', () => {
  expect(lastLines({ open: [] })).toEqual(['2 hosts converged.']);
  expect(lastLines({ rollout: { revision: 2, state: 'running', hosts: { healthy: 2, waiting: 5 } } })).toEqual([
    'Revision 2 is not rolled out yet: 5 waiting, 2 healthy.',
  ]);
  expect(lastLines({ recorded: true })).toEqual([expect.stringContaining('A later change has taken over')]);
});

test.each([
  ['catch-up', 'The catch-up with revision 2'],
  ['inputs', 'The change of inputs'],
])('a wait that fails by a stopped %s says so, although its hosts have converged', (kind, title) => {
  const waits = { for: 'resume', message: 'lb-1 failed.' };
  const stopped = open({ kind, state: 'paused', hasFailed: true, waits, hosts: { failed: 1 }, failed: ['lb-1'] });
  expect(lastLines({ succeeded: false, open: [stopped] })).toEqual([`${title} has stopped: lb-1 failed.`]);
});

test('the line of progress says what is awaited before it says who waits', () => {
  const waits = { for: 'window', message: '', until: new Date(Date.now() + 3_600_400).toISOString() };
  const late = open({
    kind: 'catch-up',
    state: 'running',
    waits,
    step: 3,
    hosts: { waiting: 30 },
    waiting: ['a', 'b'],
  });
  expect(progressLine({ ...converged, open: [late] })).toMatch(
    /^Catching up \(step 3\): 30 waiting; a window opens in (1h|59m\d+s). Waiting: a, b and 28 more$/,
  );
});

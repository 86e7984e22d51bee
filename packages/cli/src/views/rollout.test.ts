import { expect, test } from 'vitest';
import { render } from '../terminal/text.ts';
import { rolloutLines } from './rollout.ts';

test('an aborted catch-up says how its hosts get the revision', () => {
  const rollout = {
    ...{ id: 2, namespace: 'default', kind: 'apply', revision: 2, from: 1, author: 'admin', message: '', step: 1 },
    ...{ state: 'completed', startedAt: '2026-01-01T00:00:00Z', hosts: [{ name: 'a', step: 0, status: 'waiting' }] },
  };
  const shown = (state) =>
    rolloutLines({ rollout, catchUp: { ...rollout, beside: 'catch-up', state } }, [])
      .map((line) => render(line, false))
      .join('\n');

  expect(shown('aborted')).toContain('Apply the site again for them.');
  expect(shown('running')).not.toContain('Apply the site again');
});

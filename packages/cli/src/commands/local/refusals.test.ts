import { expect, test } from 'vitest';
import { policyFailure } from './local-catalog.ts';
import { spreadRefusals } from './refusals.ts';

const policy = (name, rest = {}) => ({ rendered: { name }, waitsFor: [], linked: [], ...rest });

test('a refusal spreads along waits, and both ways along edges, but no further', () => {
  const candidates = [
    policy('awaited'),
    policy('broken', { waitsFor: ['awaited'], linked: ['notified'] }),
    policy('free'),
    policy('last', { waitsFor: ['notifier'] }),
    policy('notified'),
    policy('notifier', { linked: ['broken'] }),
    policy('orphan', { waitsFor: ['elsewhere'] }),
  ];
  const { policies, refused } = spreadRefusals(candidates, [policyFailure('broken', 'It is broken.')]);
  expect(policies.map(({ rendered }) => rendered.name)).toEqual(['awaited', 'free']);
  expect(refused.map((failure) => failure.policy).sort()).toEqual(['broken', 'last', 'notified', 'notifier', 'orphan']);
});

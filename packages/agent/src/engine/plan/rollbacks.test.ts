import { expect, test } from 'vitest';
import { rolledBackBetween } from './rollbacks.ts';

const catalog = (version, revision, rollbacks = []) => ({
  version,
  policies: [{ namespace: 'default', policy: 'app', revision }],
  rollbacks,
});

test.each([
  { current: 3, next: 2, abandoned: true, restored: true },
  { current: 3, next: 4, abandoned: true, restored: false },
  { current: 2, next: 4, abandoned: false, restored: false },
  { current: 1, next: 2, abandoned: false, restored: false },
])('from revision $current to $next, past a rollback to 2', ({ current, next, ...expected }) => {
  const rollbacks = [{ namespace: 'default', version: 8, revision: 2 }];
  const { abandoned, restored } = rolledBackBetween(catalog(7, current), catalog(9, next, rollbacks));
  expect({ abandoned: abandoned.has('default/app'), restored: restored.has('default/app') }).toEqual(expected);
});

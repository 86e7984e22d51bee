import { expect, test } from 'vitest';
import { healthOf, priorFailuresOf } from './health.ts';

const rollout = { namespace: 'default', revision: 2 };

/** A host with one policy, whose resources in trouble are given as `{ id: status }`. */
function hostWith(status, troubles, holds = []) {
  const policy = { policy: 'app', digest: 'd' };
  const resources = Object.entries(troubles).map(([id, status]) => ({ id, status }));
  const placement = { namespace: 'default', target: 2, assignments: [policy], blocked: [], errors: [] };
  return {
    server: 's',
    desired: { version: 2, placements: [placement], holds },
    report: {
      agent: { appliedVersion: 2, holds: [], problems: [] },
      policies: [{ namespace: 'default', ...policy, status, resources }],
    },
  };
}

const judge = (host, before?) =>
  healthOf(host, rollout, { priorFailures: before ? priorFailuresOf(before, 'default') : [], changes: [] }, () => true)
    .health;

test('what failed before does not count, and what begins to fail beside it does', () => {
  const before = hostWith('failed', { 'check:disk': 'failed' });
  expect(judge(before, before)).toBe('healthy');
  expect(judge(before, hostWith('converging', { 'check:disk': 'failed' }))).toBe('healthy');
  expect(judge(hostWith('failed', { 'check:disk': 'failed', 'check:app': 'failed' }), before)).toBe('failed');
  expect(judge(before, hostWith('drifted', { 'file:/a': 'drifted' }))).toBe('failed');
});

test('drift keeps a host from being healthy, unless a hold asks for it', () => {
  const troubles = { 'file:/a': 'drifted', 'exec:reload': 'skipped' };
  const holds = [{ resource: 'file:/a' }];
  expect(judge(hostWith('drifted', troubles))).toBe('moving');
  expect(judge(hostWith('drifted', troubles, holds))).toBe('healthy');
  expect(judge(hostWith('drifted', { ...troubles, 'file:/b': 'flapping' }, holds))).toBe('moving');
});

test('a failure in what the host is no longer assigned counts when that comes again', () => {
  const broken = hostWith('failed', { 'check:app': 'failed' });
  const rollingBack = structuredClone(broken);
  rollingBack.desired.placements[0].assignments[0].digest = 'earlier';
  expect(judge(broken, rollingBack)).toBe('failed');
});

import { expect, test } from 'vitest';
import { advance } from './advance.ts';
import { healthOf } from './health.ts';

const minute = 60_000;
const request = { id: 'r', resources: [{ namespace: 'default', policy: 'os', resource: 'reboot:now' }] };

/** What becomes of a lone canary, whose step began at minute 0 and has 10 minutes. */
function judge(at: number, fields: object, { status = 'pending', reboot = undefined, priorFailures = [] } = {}) {
  const policy = { policy: 'os', digest: 'd' };
  const placements = [{ namespace: 'default', target: 2, assignments: [policy], blocked: [], errors: [] }];
  const host = {
    ...{ server: 's', since: 0, desired: { version: 2, placements, holds: [] }, ...fields },
    report: {
      agent: { appliedVersion: 2, holds: [], problems: [], reboot },
      policies: [{ namespace: 'default', ...policy, status, resources: [] }],
    },
  };
  const changes = [{ policy: 'os', kind: 'update', state: 'taken', canary: true }];
  const canary = { name: 'a', step: 1, rank: 0, status: 'moving', changes, priorFailures };
  const rollout = { namespace: 'default', revision: 2, state: 'running', step: 1, startedAt: 0, stepStartedAt: 0 };
  const sizes = { canary: { count: 1 }, batch: { count: 1 }, maxFailed: { count: 0 } };
  const { next } = advance({
    ...{ rollout, participants: [canary], now: at * minute, watchingSince: -minute },
    ...{ available: new Set(), awaiting: new Set() },
    settings: { ...sizes, soakMs: 0, stepTimeoutMs: 10 * minute, windows: [] },
    health: new Map([['a', healthOf(host, rollout, canary, () => true)]]),
  });
  return next.reason ?? next.action;
}

test("a canary that is away for an announced reboot is neither silent nor late, even past the step's timeout", () => {
  const rebooting = { id: 'r', deadline: 15 * minute };
  expect(judge(1, { server: null })).toContain('It went silent.');
  expect(judge(14, { server: null, rebooting })).toBe('wait');
  expect(judge(16, { server: null, rebooting: { ...rebooting, isOverdue: true } })).toContain('did not come back');
});

test("a check that fails as the host shuts down doesn't count", () => {
  expect(judge(1, { rebooting: { id: 'r', deadline: 15 * minute } }, { status: 'failed' })).toBe('wait');
});

test("the wait for a turn isn't timed, and the step's timeout starts again after the reboot", () => {
  expect(judge(600, {}, { reboot: request })).toBe('wait');
  expect(judge(609, { rebootEndedAt: 600 * minute }, { status: 'converging' })).toBe('wait');
  expect(judge(611, { rebootEndedAt: 600 * minute }, { status: 'converging' })).toContain('not healthy within 10m');
});

test("a reboot that an unchanged policy was waiting for already doesn't hold the rollout up", () => {
  expect(judge(1, {}, { reboot: request, priorFailures: ['d'] })).toBe('pass');
});

test('a host on which a hold keeps the reboot from happening proves nothing, unless it did so before', () => {
  const policy = { policy: 'os', digest: 'd', since: 1, changed: {} };
  const placements = [{ namespace: 'default', target: 2, assignments: [policy], blocked: [], errors: [] }];
  const resources = [{ id: 'reboot:now', status: 'drifted', appliedVersion: 1 }];
  const host = {
    ...{ server: 's', desired: { version: 2, placements, holds: [{ resource: 'reboot:now' }] } },
    report: {
      agent: { appliedVersion: 2, holds: [], problems: [] },
      policies: [{ namespace: 'default', ...policy, status: 'drifted', resources }],
    },
  };
  const changes = [{ policy: 'os', kind: 'update', state: 'taken', canary: true }];
  const missingWith = (priorFailures: string[]) =>
    healthOf(host, { namespace: 'default', revision: 2 }, { changes, priorFailures }, () => true).missing;
  expect(missingWith([])).toMatchObject([
    { policy: 'os', state: 'missed', message: expect.stringContaining('reboot:now') },
  ]);
  expect(missingWith(['d'])).toEqual([]);
});

import { expect, test } from 'vitest';
import { render } from '../terminal/text.ts';
import { planLines } from './plan.ts';

const change = (resource, diff) => ({ namespace: 'default', policy: 'web', resource, action: 'update', diff });
const empty = { id: 'p', hosts: [], failures: [], offline: [], ahead: [], blocked: [], warnings: [], unchanged: false };
const shown = (plan) => planLines({ ...empty, ...plan }).map((line) => render(line, false));

test('a change that hosts share is shown once, also where they have others of their own', () => {
  const hosts = Array.from({ length: 212 }, (_, at) => ({
    name: `web-${at}`,
    changes: [change('file:/shared', '-old\n+new\n'), ...(at === 7 ? [change('file:/own', '+mine')] : [])],
    drift: [],
  }));
  expect(shown({ hosts: [...hosts, { name: 'db', changes: [], drift: [] }] })).toEqual([
    '212 hosts: web-0, web-1, web-2, web-3, web-4, web-5, web-6, web-7 and 204 more',
    '  ~ update file:/shared  (web)',
    '      -old',
    '      +new',
    '',
    '1 host: web-7',
    '  ~ update file:/own  (web)',
    '      +mine',
    '',
    '213 changes on 212 of 213 hosts.',
  ]);
});

test('every failure is listed, however many are alike', () => {
  const failures = Array.from({ length: 30 }, (_, at) => ({
    host: `h-${at}`,
    reason: 'timeout',
    message: 'No answer.',
  }));
  const lines = shown({ failures });
  expect(lines.filter((line) => line.endsWith('timeout  No answer.'))).toHaveLength(30);
  expect(lines.at(-1)).toContain('30 hosts failed');
});

test('thousands of steps are shortened, but never a canary or a wait for a promotion', () => {
  const steps = Array.from({ length: 3000 }, (_, at) => ({
    hosts: [`h-${at + 1}`],
    canaries: at === 0 || at === 2997 ? [{ host: `h-${at + 1}`, policies: [at === 0 ? 'app' : 'db'] }] : [],
    spread: `rack=${Math.floor(at / 100)}`,
    promoted: at === 2999,
  }));
  const lines = shown({ rollout: { steps, late: ['away'], soakSeconds: 60, notes: ['Mind this.'] } });
  expect(lines.slice(0, -2)).toEqual([
    'Rollout',
    '  Step 1           h-1  canary for app  (rack=0)',
    ...[2, 3, 4, 5].map((step) => `  Step ${step}           1 host: h-${step}  (rack=0)`),
    '  Steps 6 to 2996  2991 hosts: h-6, h-7, h-8, h-9, h-10, h-11, h-12, h-13 and 2983 more  (30 values in turn)',
    '  Step 2997        1 host: h-2997  (rack=29)',
    '  Step 2998        h-2998  canary for db  (rack=29)',
    '  Step 2999        1 host: h-2999  (rack=29)',
    '  It waits for "trueup rollout promote".',
    '  Step 3000        1 host: h-3000  (rack=29)',
    '  Later, once they and their canaries are online and not paused or blocked: away',
    '  Each step soaks for 1m, so it takes at least 2d2h.',
    '  Note: Mind this.',
  ]);
});

test('a plan that touches only tasks says so', () => {
  const schedule = { target: 'web', cron: '0 3 * * tue', timezone: 'UTC', next: '2030-01-01T03:00:00.000Z' };
  const task = { params: [], steps: ['exec:a', 'reboot:b'], drain: false };
  const tasks = [
    { name: 'deploy', action: 'update', parts: ['schedule'], task },
    { name: 'old', action: 'delete' },
    { name: 'patch', action: 'create', task: { ...task, schedule }, missingSecrets: ['key'] },
  ];
  expect(shown({ tasks }).slice(1)).toEqual([
    '  ~ update deploy',
    '      changed: schedule',
    '      no longer runs by itself',
    '  - delete old',
    '  + create patch',
    '      steps: exec:a, reboot:b',
    expect.stringMatching(/^ {6}runs on web at "0 3 \* \* tue" in UTC, next at 20\d\d-/),
    expect.stringContaining('a secret that is not set: key.'),
    '',
    '3 tasks change; no host is affected.',
  ]);
});

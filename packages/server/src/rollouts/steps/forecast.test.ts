import { expect, test } from 'vitest';
import { newParticipant } from '../../model/rollout.ts';
import { forecast } from './forecast.ts';

// A forecast plays `chooseSteps` to the end, so these tables cover the choice of steps too.

const defaults = { canary: { count: 1 }, batch: { percent: 100 }, soakMs: 0, stepTimeoutMs: 600_000, windows: [] };

/** A change is a policy's name, with any of `:removal`, `:idle`, `:blocked`, `:proven` and `:installed` after it. */
function changeOf(text) {
  const [policy, ...marks] = text.split(':');
  const has = (mark) => marks.includes(mark) || undefined;
  const [kind, state] = [has('removal') ? 'removal' : 'update', has('blocked') ? 'blocked' : 'waiting'];
  return { policy, kind, state, idle: has('idle'), proven: has('proven'), installed: has('installed') };
}

function plan(hosts, { offline = [], pool, zones, limit, waits = {}, ...settings } = {}) {
  const participants = Object.entries(hosts).map(([name, changes], rank) => ({
    ...newParticipant(name, rank, changes.split(' ').map(changeOf)),
    inLimit: limit?.includes(name),
  }));
  return forecast({
    participants,
    settings: { ...defaults, spread: zones && 'zone', canaryHosts: pool && { label: 'staging' }, ...settings },
    waits: Object.entries(waits).map(([policy, awaited]) => ({ policy, awaited, hosts: new Set(Object.keys(hosts)) })),
    before: { revision: 1 },
    limit: limit?.join(),
    available: new Set(Object.keys(hosts).filter((name) => !offline.includes(name))),
    pool: pool && new Set(pool),
    spread: zones && new Map(Object.entries(zones)),
    now: 0,
  });
}

/** Steps between bars, a canary with its policies in brackets, and the late hosts at the end. */
function stepsOf(...given) {
  const { steps, late } = plan(...given);
  const shown = steps.map(({ hosts, canaries, promoted }) => {
    const names = canaries.length > 0 ? canaries.map(({ host, policies }) => `${host}(${policies})`) : hosts;
    return `${promoted ? 'promote ' : ''}${names.join(' ')}`;
  });
  return [...shown, ...(late.length > 0 ? [`late ${late.join(' ')}`] : [])].join(' | ');
}

const tiers = { a1: 'app', a2: 'app', d1: 'db', d2: 'db' };
const four = { a: 'app', b: 'app', c: 'app', d: 'app' };

test.each([
  ['each tier has a canary in the first step', tiers, {}, 'a1(app) d1(db) | a2 d2'],
  [
    'a policy that tiers share is on one host until it is proven',
    { a1: 'app base', a2: 'app base', d1: 'base db', d2: 'base db' },
    {},
    'a1(app,base) | d1(db) | a2 d2',
  ],
  [
    'canaries are capped at the hosts that change',
    { a1: 'app', a2: 'app', a3: 'app', d1: 'db' },
    { canary: { count: 2 } },
    'a1(app) a2(app) d1(db) | a3',
  ],
  [
    'a share counts the hosts of each policy',
    { ...four, e: 'db' },
    { canary: { percent: 50 } },
    'a(app) b(app) e(db) | c d',
  ],
  [
    'a removal needs its own canary',
    { a: 'app', b: 'app', c: 'app:removal', d: 'app:removal' },
    {},
    'a(app) c(app) | b d',
  ],
  [
    'a host with nothing to do is no canary beside one that has',
    { a: 'app:idle', b: 'app', c: 'app' },
    {},
    'b(app) | a c',
  ],
  [
    'nor does it prove the change for one that is away',
    { a: 'app:idle', b: 'app:idle', c: 'app' },
    { offline: ['c'] },
    'a(app) | b | late c',
  ],
  ['what is proven needs no canary', { a: 'app:proven', b: 'app:proven' }, {}, 'a b'],
  ['a blocked policy is left for later', { a: 'app db:blocked', b: 'app db:blocked' }, {}, 'a(app) | b | late a b'],
  ['too few canaries prove nothing', four, { canary: { count: 2 }, offline: ['b', 'c', 'd'] }, 'a(app) | late b c d'],
  [
    'a policy that waits gets its canary before any further batch',
    { d1: 'db', d2: 'db', m1: 'mail', m2: 'mail', a1: 'app', a2: 'app' },
    { waits: { app: 'db' }, batch: { count: 1 } },
    'd1(db) m1(mail) | d2 | a1(app) | m2 | a2',
  ],
  [
    'a host can take one policy before another that waits for it',
    { a: 'app db', b: 'app db' },
    { waits: { app: 'db' } },
    'a(db) | b | a(app) | b',
  ],
  ['canaries come from canary_hosts', four, { pool: ['c'], canary: { count: 2 } }, 'c(app) | a b d'],
  ['they are waited for', four, { pool: ['c'], offline: ['c'] }, 'late a b c d'],
  ['a policy that none of them has takes another host', tiers, { pool: ['a2'] }, 'a2(app) d1(db) | a1 d2'],
  ['a promotion follows the canaries', four, { promote: 'manual', batch: { count: 2 } }, 'a(app) | promote b c | d'],
  ['a limit has its canary, and the rest wait', tiers, { limit: ['a1', 'a2'] }, 'a1(app) | a2 | promote d1(db) | d2'],
  ['a limit goes before canary_hosts', four, { limit: ['d'], pool: ['a'] }, 'd(app) | promote a b c'],
  [
    'a step keeps to one zone, canaries too',
    tiers,
    { zones: { a1: 'x', a2: 'y', d1: 'y', d2: 'z' } },
    'a1(app) | d1(db) | a2 | d2',
  ],
  [
    'a zone is finished before the next',
    { ...four, e: 'app' },
    { zones: { a: 'x', b: 'y', c: 'x', d: 'y', e: 'x' }, batch: { count: 1 } },
    'a(app) | c | e | b | d',
  ],
])('%s', (_rule, hosts, settings, expected) => {
  expect(stepsOf(hosts, settings)).toBe(expected);
});

test('it says where it cannot do what the site asks', () => {
  expect(plan(tiers, { pool: ['a2'], zones: { a1: 'x' } }).notes).toEqual([
    'd1 is not in canary_hosts, but is the canary for db: no host there can prove that.',
    'Hosts with no label "zone" count as one value of it: 3 of 4.',
  ]);
  expect(plan(four, { pool: [] }).notes[0]).toBe('canary_hosts (staging) matches no host.');
});

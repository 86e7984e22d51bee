import { expect, test } from 'vitest';
import { rendering } from './slots.fixture.ts';
import { earlierRevision, openSlots } from './slots.ts';

const [before, after] = [rendering(1, { f: 'before' }).index, rendering(2, { f: 'after' }).index];
const reads = { facts: [], fleet: false, store: [], secrets: ['key'] };
const written = [{ id: 'file:/f' }];

const rendered = (more = {}, { digest } = after) => ({
  policy: 'app',
  reads,
  outcome: 'rendered',
  rendered: { digest },
  outline: { types: { file: 2 }, linked: ['db'] },
  unmet: [],
  ...more,
});
const failed = (more = {}) => ({ policy: 'app', reads, outcome: 'error', message: 'A typo.', ...more });
const unmet = { unmet: ['It requires a.', 'It requires b.'] };

/** A host that has "app" at revision `from`, on its way to `target`. */
function move(from: number | undefined, target: number, { rollsBack = false, previous = undefined } = {}) {
  const assignments = [{ policy: 'app', revision: from, digest: before.digest }];
  const assigned = from === undefined ? undefined : { target: from, assignments, previous };
  return { namespace: 'default', target, from: assigned, rollsBack };
}

function open(where, compiled, more = {}) {
  const indexOf = (digest: string) => (digest === before.digest ? before : after);
  const unmetWait = ({ policy }) => (policy === 'db' ? { reason: 'It waits.', token: 't' } : undefined);
  const waitsOf = () => [{ policy: 'over' }, { policy: 'db' }];
  return openSlots(where, {
    types: { file: 2 },
    compiled,
    indexOf,
    written: () => written,
    waitsOf,
    unmetWait,
    ...more,
  });
}

const requires = { cause: 'requires', reason: 'It requires a. It requires b.' };
const waits = { cause: 'waits_for', reason: 'It waits.', token: 't', awaited: 'db' };
const lacks = (what: string) => ({ cause: 'missing-type', reason: `The agent lacks ${what}. Upgrade it.` });

test.each([
  ['a new policy is blocked by its first unmet wait', move(undefined, 2), rendered(), { wanted: 2, obstacle: waits }],
  ['so is a new revision', move(1, 2), rendered(), { current: 1, wanted: 2, obstacle: waits }],
  ['a policy that no longer targets the host leaves', move(1, 2), [], { current: 1 }],
  ['so does one whose "when" is false', move(1, 2), { policy: 'app', reads, outcome: 'absent' }, { current: 1 }],
  ['a false "requires" blocks', move(1, 2), rendered(unmet), { current: 1, wanted: 2, obstacle: requires }],
  ['nothing is asked of an unchanged policy', move(1, 2), rendered(unmet, before), { current: 1, wanted: 2 }],
  ['nor of one that only follows its inputs', move(2, 2), rendered(unmet), { current: 2, wanted: 2 }],
  ['nor of one that rolls back', move(3, 2, { rollsBack: true }), rendered(unmet), { current: 3, wanted: 2 }],
  [
    'a rollback does ask of a policy that never got as far as its target',
    move(1, 2, { rollsBack: true }),
    rendered(unmet),
    { current: 1, wanted: 2, obstacle: requires },
  ],
  ['a compile error is an error', move(1, 2), failed(), { current: 1, error: 'A typo.' }],
  ['a false "requires" explains an error', move(1, 2), failed(unmet), { current: 1, obstacle: requires }],
  ['but not in a revision that has gone out', move(2, 2), failed(unmet), { current: 2, error: 'A typo.' }],
])('%s', async (_rule, where, compiled, expected) => {
  const [slot] = await open(where, [compiled].flat());
  const { current, wanted, obstacle, error } = slot;
  const seen = { current: current?.revision, wanted: wanted?.revision, obstacle, error };
  expect(seen).toEqual(expected);
  expect(slot.written).toBe(compiled.outcome === 'error' ? written : undefined);
});

test.each([
  [{}, lacks('the resource type "file"')],
  [{ file: 1 }, lacks('version 2 of "file"')],
  [{ file: 3 }, requires],
])('an agent with the types %o: a missing type blocks before "requires" does', async (types, obstacle) => {
  expect(await open(move(1, 2), [rendered(unmet)], { types })).toMatchObject([{ obstacle }]);
});

test.each([
  [unmet, requires],
  [{}, waits],
])('without a server, an unchanged policy is asked too', async (more, obstacle) => {
  expect(await open(move(2, 2), [rendered(more, before)], { alwaysAsks: true })).toMatchObject([{ obstacle }]);
});

test('slots are in name order, and carry the links and secrets of what is wanted', async () => {
  const slots = await open(move(1, 2), [rendered({ policy: 'web' }), rendered({ policy: 'api' })]);
  expect(slots.map(({ policy }) => policy)).toEqual(['api', 'app', 'web']);
  expect(slots[0]).toMatchObject({ linked: ['db'], wanted: { index: after, secrets: ['key'] } });
});

test.each([
  ['the one that the host has', move(3, 4), 3],
  ['none for a new host', move(undefined, 4), undefined],
  [
    'in a rollback, the one before',
    move(3, 2, { rollsBack: true, previous: { target: 2, revisions: [['app', 1]] } }),
    1,
  ],
  ['or none, if it came later', move(3, 2, { rollsBack: true, previous: { target: 2, revisions: [] } }), undefined],
  ['in a rollback further back, its own', move(3, 1, { rollsBack: true, previous: { target: 2, revisions: [] } }), 3],
])('the revision that a blocked policy stays at: %s', (_rule, where, revision) => {
  expect(earlierRevision(where, 'app')).toBe(revision);
});

import { expect, test } from 'vitest';
import { settle } from './settle.ts';
import { rendering, slotOf } from './slots.fixture.ts';
import { chosen, type Slot } from './slots.ts';

type Files = Record<string, string>;

const arrives = (policy: string, files: Files, more = {}) => slotOf(policy, { wanted: rendering(2, files), ...more });
const leaves = (policy: string, files: Files) => slotOf(policy, { current: rendering(1, files) });
const changes = (policy: string, from: Files, to: Files, more = {}) =>
  slotOf(policy, { current: rendering(1, from), wanted: rendering(2, to), ...more });
const stays = (policy: string, files: Files, more = {}) => changes(policy, files, files, more);

const blocked = { obstacle: { cause: 'requires', reason: 'It requires more.' } };
const broken = { wanted: undefined, error: 'It has a typo.' };

/** The revision that the host gets, and what stopped the wanted one. */
function outcomeOf(slot: Slot): string {
  const why = slot.error === undefined ? slot.obstacle?.cause : 'error';
  return [chosen(slot)?.revision ?? 'none', ...(why ? [why] : [])].join(' ');
}

test.each<[string, Slot[], string[]]>([
  ['unrelated policies all go', [arrives('a', { a: '1' }), changes('b', { b: '1' }, { b: '2' })], ['2', '2']],
  ['a policy that is not wanted leaves', [leaves('a', { a: '1' })], ['none']],
  ['a blocked policy keeps what it has', [changes('a', { a: '1' }, { a: '2' }, blocked)], ['1 requires']],
  ["a policy that doesn't compile keeps what it has", [stays('a', { a: '1' }, broken)], ['1 error']],
  [
    'a blocked policy takes its fallback',
    [changes('a', { a: '1' }, { a: '2' }, { ...blocked, fallback: rendering(0, { a: '0' }) })],
    ['0 requires'],
  ],
  [
    'a blocked policy leaves if its earlier revision has nothing for the host',
    [changes('a', { a: '1' }, { a: '2' }, { ...blocked, fallback: null })],
    ['none requires'],
  ],

  ['policies that agree on a file both go', [arrives('a', { f: 'x' }), arrives('b', { f: 'x' })], ['2', '2']],
  ['of two new ones, the first wins', [arrives('a', { f: 'a' }), arrives('b', { f: 'b' })], ['2', 'none conflict']],
  ['an unchanged one beats a new one', [arrives('a', { f: 'a' }), stays('b', { f: 'b' })], ['none conflict', '2']],
  [
    'an installed one that changes beats a new one',
    [arrives('a', { f: 'a' }), changes('b', { b: '1' }, { f: 'b' })],
    ['none conflict', '2'],
  ],
  [
    'of two that change, the one that had the file wins',
    [changes('a', { a: '1' }, { f: 'a' }), changes('b', { f: '1' }, { f: '2' })],
    ['1 conflict', '2'],
  ],
  ['a file can move from a policy that leaves', [arrives('a', { f: 'a' }), leaves('b', { f: 'b' })], ['2', 'none']],
  [
    "a file can't move from a policy that is blocked",
    [arrives('a', { f: 'a' }), changes('b', { f: 'b' }, {}, blocked)],
    ['none conflict', '1 requires'],
  ],
  [
    'no policy loses to one that loses itself',
    [arrives('a', { f: 'a', g: 'a' }), arrives('b', { g: 'b' }), stays('c', { f: 'c' })],
    ['none conflict', '2', '2'],
  ],
  [
    'what a loser keeps can stop another',
    [changes('a', { g: 'a' }, { f: 'a' }), arrives('b', { g: 'b' }), stays('c', { f: 'c' })],
    ['1 conflict', 'none conflict', '2'],
  ],
  [
    'a fallback that clashes gives way to what the host has',
    [changes('a', { a: '1' }, { a: '2' }, { ...blocked, fallback: rendering(0, { f: 'a' }) }), stays('b', { f: 'b' })],
    ['1 requires', '2'],
  ],
  ['a clash that the host has already is left', [stays('a', { f: 'a' }), stays('b', { f: 'b' })], ['2', '2']],

  [
    'an edge to a blocked policy blocks',
    [arrives('a', { a: '1' }, { linked: ['b'] }), arrives('b', { b: '1' }, blocked)],
    ['none linked', 'none requires'],
  ],
  [
    'so does an edge from it, and on along the chain',
    [
      arrives('a', { a: '1' }, { ...blocked, linked: ['b'] }),
      arrives('b', { b: '1' }),
      arrives('c', { c: '1' }, { linked: ['b'] }),
    ],
    ['none requires', 'none linked', 'none linked'],
  ],
  [
    'the chain ends at a policy that does not change',
    [
      stays('a', { a: '1' }, broken),
      stays('b', { b: '1' }, { linked: ['a'] }),
      arrives('c', { c: '1' }, { linked: ['b'] }),
    ],
    ['1 error', '2', '2'],
  ],
  [
    'a linked policy still follows its inputs within one revision',
    [stays('a', { a: '1' }, broken), changes('b', {}, {}, { wanted: rendering(1, { b: '2' }), linked: ['a'] })],
    ['1 error', '1'],
  ],
  [
    'the policy that another waits for goes first, though they are linked',
    [
      arrives('a', { a: '1' }, { linked: ['b'], obstacle: { cause: 'waits_for', reason: '', awaited: 'b' } }),
      arrives('b', { b: '1' }),
    ],
    ['none waits_for', '2'],
  ],
  [
    "an edge doesn't reach a policy of that name in another namespace",
    [arrives('a', { a: '1' }, { linked: ['b'] }), arrives('b', { b: '1' }, { ...blocked, namespace: 'other' })],
    ['2', 'none requires'],
  ],
  [
    'the loser of a conflict blocks what is linked to it',
    [stays('a', { f: 'a' }), arrives('b', { f: 'b' }), arrives('c', { c: '1' }, { linked: ['b'] })],
    ['2', 'none conflict', 'none linked'],
  ],
])('%s', (_rule, slots, outcomes) => {
  const given = slots.map((slot) => ({ ...slot }));
  expect(settle(slots).map(outcomeOf)).toEqual(outcomes);
  expect(slots).toEqual(given);
});

test('a policy whose own resources disagree is an error', () => {
  const wanted = rendering(2, { f: '1', g: '2' });
  Object.assign(wanted.index.policy.resources[1], { id: 'file:other', name: '/f' });
  expect(settle([slotOf('a', { wanted })])[0].error).toContain('file:other conflicts with file:/f of policy "a"');
});

test("a conflict names the other policy's resource only within one namespace", () => {
  const reasonBeside = (namespace: string) =>
    settle([arrives('a', { f: 'a' }), stays('b', { f: 'b' }, { namespace })])[0].obstacle?.reason;
  expect(reasonBeside('default')).toContain('file:/f conflicts with file:/f of policy "b"');
  expect(reasonBeside('other')).toContain('file:/f conflicts with policy "other/b" of another namespace');
});

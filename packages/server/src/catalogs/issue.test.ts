import { rendering, slotOf } from '@trueup/language/settle/slots.fixture';
import { expect, test } from 'vitest';
import { type Host, newHost } from '../model/host.ts';
import { adopt, catalogOf, digestsOf, endExpiredHolds } from './issue.ts';

type Files = Record<string, string>;

interface Step {
  target: number;
  files?: Files;
  slot?: object;
  rollsBack?: boolean;
  manifest?: string;
  reaches?: boolean;
  /** What happens to the host before the step. */
  first?(host: Host): void;
}

/** Takes a new host through decisions about one policy. The nth is made at the time n. */
function hostAfter(...steps: Step[]): Host {
  const host = newHost({ name: 'a', enrolment: 'e', keySerial: 1, publicKey: '', labels: {} }, 0);
  let current: ReturnType<typeof rendering> | undefined;
  for (const [at, { target, files, slot, rollsBack = false, manifest, reaches = true, first }] of steps.entries()) {
    first?.(host);
    const wanted = files && rendering(target, files);
    const decided = {
      move: { namespace: 'default', target, from: host.desired.placements[0], rollsBack },
      slots: [slotOf('app', { current, wanted, ...slot })],
      manifest: manifest && { digest: manifest },
      reaches,
      lagging: [],
      lastChange: 100 + at,
      lastRollback: 0,
    };
    adopt(host, [decided], at + 1, () => `id-${at + 1}`);
    if (!slot) current = wanted;
  }
  return host;
}

const start = { target: 1, files: { a: '1', b: '1' } };
const changed = { target: 2, files: { a: '1', b: '2' } };
const blocked = { ...changed, slot: { obstacle: { cause: 'requires', reason: 'It requires more.' } } };
const holdUntil = (until: number) => (host: Host) => host.desired.holds.push({ reason: '', by: '', until });
const resyncFrom = (version: number) => (host: Host) => {
  host.ahead = { catalog: { version, id: 'foreign' }, unknownHost: false, resync: true };
};

test.each<[string, Step[], version: number, changedIn: number]>([
  ['a new host gets a catalog, even an empty one', [{ target: 1 }], 1, 0],
  ['no apply has affected a host that joins', [start], 1, 0],
  ['a change is a new catalog', [start, changed], 2, 101],
  ['one that no revision caused does not count the host as affected', [start, { ...changed, target: 1 }], 2, 0],
  ['a revision that renders alike is none', [start, { ...start, target: 2 }], 1, 0],
  ['a blocked revision is none, but it concerns the host', [start, blocked], 1, 101],
  ['so does one that does not compile', [start, { target: 2, slot: { error: 'A typo.' } }], 1, 101],
  ['a new manifest is a new catalog', [start, { ...start, target: 2, manifest: 'm' }], 2, 101],
  ['so is the end of a hold', [start, { ...start, first: holdUntil(2) }], 2, 0],
  ['a hold that lasts is none', [start, { ...start, first: holdUntil(3) }], 1, 0],
  ["a resync goes above the host's own version", [start, { ...start, first: resyncFrom(7) }], 8, 0],
])('%s', (_rule, steps, version, changedIn) => {
  expect(hostAfter(...steps)).toMatchObject({ desired: { version }, changedIn, decisions: steps.length });
});

test.each<[string, Step[], since: number, changed: object]>([
  ['all start at the catalog that brought them', [start], 1, {}],
  ['only one that changes gets a new version', [start, changed], 1, { 'file:/b': 2 }],
  ['so does one that is added', [start, { target: 2, files: { ...start.files, c: '1' } }], 1, { 'file:/c': 2 }],
  [
    'it keeps that version while others change',
    [start, changed, { target: 3, files: { ...changed.files, c: '1' } }],
    1,
    { 'file:/b': 2, 'file:/c': 3 },
  ],
  ['one that leaves is forgotten', [start, changed, { target: 3, files: { a: '1' } }], 1, {}],
  ['when all change, none is listed', [start, { target: 2, files: { a: '2', b: '2' } }], 2, {}],
  ['a resync starts them afresh', [start, changed, { ...changed, first: resyncFrom(7) }], 8, {}],
])('versions of resources: %s', (_rule, steps, since, listed) => {
  const [entry] = catalogOf(hostAfter(...steps).desired).policies;
  expect([entry.since, entry.changed]).toEqual([since, listed]);
});

const back = (target: number) => ({ target, files: { a: `back to ${target}` }, rollsBack: true });
const later = { target: 3, files: { a: '3' } };
const reported = (version: number) => (host: Host) => {
  host.report = { agent: { catalog: { version } }, policies: [] };
};

test.each<[string, Step[], [version: number, revision: number][]]>([
  ['one is listed with the catalog that carries it', [start, changed, back(1)], [[3, 1]]],
  ['one that changes nothing is not', [start, { ...start, target: 2 }, { ...start, rollsBack: true }], []],
  [
    'one that the host missed stays beside a shallower one',
    [changed, back(1), later, back(2)],
    [
      [2, 1],
      [4, 2],
    ],
  ],
  ['one that the host took is replaced', [changed, back(1), later, { ...back(2), first: reported(2) }], [[4, 2]]],
  ['a deeper one replaces it too', [later, back(2), later, back(1)], [[4, 1]]],
  ['a resync forgets them', [changed, back(1), { ...later, first: resyncFrom(7) }], []],
])('rollbacks: %s', (_rule, steps, expected) => {
  const { rollbacks } = hostAfter(...steps).desired;
  expect(rollbacks.map(({ version, revision }) => [version, revision])).toEqual(expected);
});

test('a blocked policy stays at its revision, and counts as blocked since its target was set', () => {
  const [placement] = hostAfter(start, blocked, blocked).desired.placements;
  expect(placement).toMatchObject({
    target: 2,
    assignments: [{ revision: 1 }],
    blocked: [{ policy: 'app', cause: 'requires', since: 2 }],
    previous: { target: 1, revisions: [['app', 1]] },
  });
  expect(hostAfter(start, blocked, { ...blocked, target: 3 }).desired.placements[0].blocked[0].since).toBe(3);
});

test('a resync tells the host to revert only what the manifests of this store list', () => {
  const host = hostAfter(start, { ...start, first: resyncFrom(7) });
  expect(catalogOf(host.desired)).toMatchObject({ version: 8, resyncedAt: 8, manifestsSince: 0, retryAt: 0 });
  expect(host.ahead).toBeUndefined();
});

test('the manifest of a namespace that has left stays until a catalog follows its reverts', () => {
  const host = hostAfter(start, { target: 0, reaches: false, manifest: 'm' });
  const endHold = () => {
    holdUntil(0)(host);
    adopt(host, [], 9, () => 'id');
    return digestsOf(host.desired);
  };
  expect(endHold()).toEqual(['m']);

  host.report = { agent: { appliedVersion: host.desired.version }, policies: [] };
  const web = slotOf('web', { wanted: rendering(1, {}, 'other') });
  adopt(host, [{ move: { namespace: 'other', target: 1 }, slots: [web], reaches: true, lastChange: 0 }], 9, () => 'id');
  expect(digestsOf(host.desired)).toEqual([web.wanted?.index.digest]);
});

test('a host that is not compiled for gets a new catalog when a hold ends, and not before', () => {
  const host = hostAfter({ ...start, first: holdUntil(5) });
  endExpiredHolds(host, 4, () => 'next');
  expect(host.desired).toMatchObject({ version: 1, id: 'id-1', holds: [{ until: 5 }] });
  endExpiredHolds(host, 5, () => 'next');
  expect(host.desired).toMatchObject({ version: 2, id: 'next', holds: [] });
});

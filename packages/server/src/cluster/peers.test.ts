import { expect, test } from 'vitest';
import { watchPeers } from './peers.ts';

test.each([
  ['one that renews', [1, 2, 3, 4, 5, 6, 7], false],
  ['one that is slow', [1, 1, 1, 1, 1, 2, 2, 2, 2, 2], false],
  ['one whose count began again', [9, 9, 9, 9, 1, 1], false],
  ['one that stands still', [1, 2, 2, 2, 2, 2, 2], true],
])('%s: seen at %j, it is dead: %s', (_name, counts, isDead) => {
  let seen = watchPeers(new Map(), []);
  const dead = counts.flatMap((renewals) => {
    seen = watchPeers(seen.peerRenewals, [{ id: 'peer', renewals }]);
    return seen.dead;
  });
  expect(dead).toEqual(isDead ? ['peer'] : []);
});

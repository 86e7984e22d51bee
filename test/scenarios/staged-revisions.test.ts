import { expect, test } from 'vitest';
import { file, policy } from '../support/sites.ts';
import { lb, stagedSite, startTier } from '../support/staged-tier.ts';

/** It copes with the address that fails `lb`, since a reader rejects only "bad" in small letters. */
const coping = policy([file('/list', "{{ fleet('web') | map(attribute='facts.ip') | join(' ') | upper }}")], {
  target: 'lb-*',
});
const atOnce = { batch: '100%' };
const timesBad = (seen: string[][]) => seen.map((each) => each.filter((list) => list === 'bad').length);

test('a reader that tries another revision of the policy proves no input for the rest', async () => {
  const { server, web, settled, seen } = await startTier(stagedSite({ lb }, atOnce));
  await server.apply(stagedSite({ lb: coping }, atOnce), 'wait&limit=lb-1');

  await web.report({ facts: { ip: 'bad' } });
  await settled();

  expect(seen()).toEqual([['a', 'A'], ['a', 'bad', 'a'], ['a']]);
});

test("a reader that tries another revision doesn't stand in for those that are only busy", async () => {
  const { server, web, lbs, settled, seen, inputs } = await startTier(stagedSite({ lb }, atOnce));
  await server.apply(stagedSite({ lb: coping }, atOnce), 'wait&limit=lb-1');
  for (const each of lbs.slice(1)) await each.report({ agent: { appliedVersion: 0, holds: [], problems: [] } });

  await web.report({ facts: { ip: 'bad' } });
  await expect.poll(inputs).toMatchObject({ waits: { for: 'hosts' } });
  await lbs[1].report();
  await expect.poll(() => seen()[1]).toContain('bad');
  await lbs[2].report();
  await settled();

  expect(seen()).toEqual([['a', 'A'], ['a', 'bad', 'a'], ['a']]);
});

test('a host of canary_hosts stays the canary while it tries a change to another policy', async () => {
  const rollout = { ...atOnce, canary_hosts: 'lb-3' };
  const { server, web, settled, seen } = await startTier(stagedSite({ lb }, rollout));
  await server.apply(stagedSite({ lb, other: policy([file('/other', 'x')]) }, rollout), 'wait&limit=lb-3');

  await web.report({ facts: { ip: 'bad' } });
  await settled();

  expect(seen()).toEqual([['a'], ['a'], ['a', 'bad', 'a']]);
});

test.each([
  ['copes with it', { lb: coping }],
  ['renamed the policy', { renamed: coping }],
])('a failed input meets a canary again in the rollback of a revision that %s', async (_, policies) => {
  const { server, web, settled, seen, lists, open } = await startTier(stagedSite({ lb }, atOnce));
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await server.apply(stagedSite(policies, atOnce));
  expect([lists(), await open()]).toEqual([['BAD', 'BAD', 'BAD'], []]);

  await server.rollback({}, '');
  await settled();

  expect([lists(), timesBad(seen()).reduce((a, b) => a + b)]).toEqual([['a', 'a', 'a'], 2]);
  expect(await open()).toMatchObject([{ kind: 'inputs', state: 'paused' }]);
});

test('readers that are late for the revision that copes with a failed input are kept from it', async () => {
  const { server, web, lbs, settled, seen, lists, whileAway } = await startTier(stagedSite({ lb }, atOnce));
  await web.report({ facts: { ip: 'bad' } });
  await settled();

  await whileAway(lbs.slice(1), () => server.apply(stagedSite({ lb: coping }, atOnce)));

  await expect.poll(lists).toEqual(['BAD', 'BAD', 'BAD']);
  expect(timesBad(seen())).toEqual([1, 0, 0]);
});

test('a rollback brings no old entry back for a host that was mended meanwhile', async () => {
  const { server, web, settled, seen, open } = await startTier(stagedSite({ lb }, atOnce), ['lb-1']);
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await server.apply(stagedSite({ lb: coping }, atOnce));
  await web.report({ facts: { ip: 'c' } });
  await settled();

  await server.rollback();

  expect([seen()[0].slice(-2), await open()]).toEqual([['C', 'c'], []]);
});

test.each([
  ['changes in another way', { ip: 'bad', uptime: 2 }, ['a']],
  ['is mended', { ip: 'c' }, ['a', 'c']],
])('readers that stay late never get a failed input when its host %s', async (_, facts, expected) => {
  const { server, web, settled, seen, lists } = await startTier(stagedSite({ lb }, atOnce));
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await server.apply(stagedSite({ lb: { ...coping, requires: "host.name == 'lb-1'" } }, atOnce));
  expect(lists()).toEqual(['BAD', 'a', 'a']);

  await web.report({ facts });
  await settled();

  expect(seen().slice(1)).toEqual([expected, expected]);
});

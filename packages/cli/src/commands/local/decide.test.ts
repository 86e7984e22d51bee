import { filesOf } from '@trueup/language/check/site.fixture';
import { expect, test } from 'vitest';
import { runnablesOf } from './compiled-site.ts';
import { decide } from './decide.ts';
import { SiteCompiler } from './site-compiler.ts';

async function compiled(policies: object) {
  const problems = { refuse: ({ errors }) => new Error(JSON.stringify(errors)) };
  const compiler = await SiteCompiler.open(filesOf(JSON.stringify({ policies })), { name: 'a', labels: {} }, problems);
  return compiler.compile({ facts: {}, store: {}, secrets: {} });
}

const policy = (name: string, content = '', keys = {}, resource = {}) => ({
  target: 'all',
  resources: [{ type: 'file', name, content, ...resource }],
  ...keys,
});
const broken = policy('/broken', '{{ host.labels.none }}');
const waiting = (name: string, awaited: string | object, content = '') => policy(name, content, { waits_for: awaited });

test.each([
  [
    'a failure stops the policies that wait for it or are linked to it, and those that wait for them',
    {
      broken,
      free: policy('/free'),
      last: waiting('/last', 'linked'),
      linked: policy('/linked', '', {}, { after: 'file:/broken' }),
      next: waiting('/next', 'broken'),
    },
    ['free'],
    {
      broken: 'host.labels.none',
      last: 'It waits for "linked", which can\'t run.',
      linked: 'An edge links it to policy "broken"',
      next: 'It waits for "broken", which can\'t run.',
    },
  ],
  [
    'a wait for what is not on this host never ends',
    {
      db: policy('/db', '', { target: 'db-*' }),
      here: waiting('/here', { policy: 'db', hosts: 'all' }),
      there: waiting('/there', 'db'),
    },
    [],
    { here: 'does not apply to this host', there: 'there is no host but a' },
  ],
  [
    'the loser of a conflict stops those that wait for it',
    { a: policy('/f', 'a'), b: policy('/f', 'b'), c: waiting('/c', 'b') },
    ['a'],
    { b: 'conflicts with file:/f of policy "a"', c: 'It waits for "b"' },
  ],
  [
    'a policy that waits for ever wins no conflict',
    { a: waiting('/f', 'broken', 'a'), b: policy('/f', 'b'), broken, c: waiting('/c', 'b') },
    ['b', 'c'],
    { a: 'It waits for "broken"', broken: 'host.labels.none' },
  ],
  [
    'the loser of a conflict stops a linked policy that it waits for, and still names the conflict',
    { a: policy('/f', 'a'), db: policy('/db'), web: policy('/f', 'b', { waits_for: 'db' }, { after: 'file:/db' }) },
    ['a'],
    { db: 'An edge links it to policy "web"', web: 'conflicts with file:/f of policy "a"' },
  ],
  [
    'a policy does not win a conflict because its rival waits for it',
    { a: waiting('/f', 'b', 'a'), b: policy('/f', 'b') },
    [],
    { a: 'It waits for "b"', b: 'conflicts with file:/f of policy "a"' },
  ],
  [
    'a policy is said to wait only for one that is stuck',
    { broken, db: policy('/db'), web: policy('/f', '', { waits_for: ['db', 'broken'] }, { after: 'file:/db' }) },
    [],
    { broken: 'host.labels.none', db: 'An edge links it to policy "web"', web: 'It waits for "broken"' },
  ],
])('%s', async (_rule, site, running, reasons) => {
  const { policies, refused } = await decide(await compiled(site), { policies: [] });
  expect(policies.map(({ policy }) => policy.name)).toEqual(running);
  expect(Object.fromEntries(refused.map(({ policy, message }) => [policy, message]))).toEqual(
    Object.fromEntries(Object.entries(reasons).map(([name, reason]) => [name, expect.stringContaining(reason)])),
  );
});

test('an unchanged policy whose "requires" has turned false fails, and is kept', async () => {
  const installed = { policies: runnablesOf(await compiled({ app: policy('/f') })) };
  const site = await compiled({ app: policy('/f', '', { requires: ['host.name == "b"'] }) });
  expect(await decide(site, installed)).toMatchObject({
    policies: [],
    refused: [{ resource: 'policy:app', message: expect.stringContaining('which is false') }],
    keep: ['app'],
  });
});

test('a policy names each of its conflicts, and each wait for another host', async () => {
  const both = { target: 'all', resources: ['/f', '/g'].map((name) => ({ type: 'file', name, content: 'other' })) };
  const far = waiting('/far', [
    { policy: 'a', hosts: 'db-*' },
    { policy: 'b', hosts: 'web-*' },
  ]);
  const { refused } = await decide(await compiled({ a: policy('/f'), b: policy('/g'), both, far }), { policies: [] });
  expect(refused).toEqual([
    { policy: 'far', resource: 'policy:far', message: expect.stringContaining('"a" on db-*') },
    { policy: 'far', resource: 'policy:far', message: expect.stringContaining('"b" on web-*') },
    { policy: 'both', resource: 'file:/f', message: expect.stringContaining('of policy "a"') },
    { policy: 'both', resource: 'file:/g', message: expect.stringContaining('of policy "b"') },
  ]);
});

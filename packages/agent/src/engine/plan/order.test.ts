import type { Resource } from '@trueup/shared/protocol/catalog';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { policy } from '../engine.fixture.ts';
import { simulatedHost, task, value } from '../simulated.fixture.ts';
import { Plan } from './plan.ts';
import { Lane, stepsOf } from './step.ts';

const after = (...names: string[]) => ({ after: names.map((name) => `value:${name}`) });

async function run(...policies: Resource[][]) {
  const host = await simulatedHost();
  host.engine.offline();
  await host.apply(policies.map((resources, at) => policy(`p${at}`, resources)));
  return host;
}

test.each<[string, Resource[][], string[]]>([
  [
    'neighbours of one type form a batch',
    [[value('a'), value('b'), task('t', { once: true }), value('c')]],
    ['a b', 't', 'c'],
  ],
  ['an edge splits a batch', [[value('a'), value('b', {}, after('a')), value('c')]], ['a', 'b c']],
  ['after overrides written order', [[value('a', {}, after('c')), value('b'), value('c')]], ['b c', 'a']],
  ['so does notify', [[task('t'), value('a', {}, { notify: ['task:t'] })]], ['a', 't']],
  ['so does an automatic edge', [[value('a', { needs: ['b'] }), value('b')]], ['b', 'a']],
  [
    'an automatic edge yields to a written one',
    [[value('b', {}, after('a')), value('a', { needs: ['b'] })]],
    ['a', 'b'],
  ],
  [
    'a tag never reaches the resource itself',
    [[value('a', {}, { tags: ['x'], after: ['x'] }), value('b', {}, { tags: ['x'] }), value('c', {}, { tags: ['x'] })]],
    ['b c', 'a'],
  ],
  [
    'a policy that waits for another keeps its written order',
    [
      [value('a', {}, after('c')), value('b')],
      [value('c', {}, after('d')), value('d')],
    ],
    ['d', 'c', 'a b'],
  ],
])('%s', async (_name, policies, batches) => {
  expect((await run(...policies)).batches).toEqual(batches);
});

test('a cycle fails its members and prints itself, and the rest goes on', async () => {
  const host = await run([value('a', {}, after('b')), value('c')], [value('b', {}, after('a'))]);
  expect(host.batches).toEqual(['c']);
  expect(host.engine.policyReports()[0]?.message).toContain('value:a after value:b after value:a');
});

test('a thousand after a tag of a thousand take two thousand edges', () => {
  const many = (prefix: string, extras: object) =>
    Array.from({ length: 1000 }, (_, at) => value(prefix + at, {}, extras));
  const lane = new Lane('default', 'app');
  lane.steps = stepsOf(lane, policy('app', [...many('b', { after: ['x'] }), ...many('a', { tags: ['x'] })]), () => '');
  const { graph, order } = new Plan([lane]);
  expect(graph.vertices.flatMap(({ next }) => next)).toHaveLength(2000);
  expect(order.findIndex(({ id }) => id === 'value:b0')).toBe(1000);
});

test('an event has only its own resource observed, however long the chain behind it', async () => {
  const chain = Array.from({ length: 300 }, (_, at) => value(`v${at}`, {}, after(`v${at - 1}`)));
  const host = await run(chain);
  host.observed.length = 0;
  await host.tamper('v7');
  expect(host.observed).toEqual(['v7', 'v7']);
});

test('whatever the automatic edges, everything is done once and after what it names', async () => {
  const step = fc.record({
    lane: fc.nat(2),
    place: fc.nat(),
    after: fc.array(fc.nat(), { maxLength: 2 }),
    needs: fc.array(fc.nat(11), { maxLength: 2 }),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 12 }), async (steps) => {
    const resources = steps.map((each, at) => {
      const earlier = at === 0 ? [] : each.after.map((other) => `v${other % at}`);
      return {
        ...each,
        earlier,
        resource: value(`v${at}`, { needs: each.needs.map((other) => `v${other}`) }, after(...earlier)),
      };
    });
    const written = resources.toSorted((a, b) => a.place - b.place);
    const host = await run(
      ...[0, 1, 2].map((lane) => written.filter((it) => it.lane === lane).map((it) => it.resource)),
    );
    const batchOf = (name: string) => host.batches.findIndex((batch) => batch.split(' ').includes(name));
    for (const { resource, earlier } of resources) {
      expect(host.runsOf(resource.name)).toBe(1);
      for (const name of earlier) expect(batchOf(name)).toBeLessThan(batchOf(resource.name));
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

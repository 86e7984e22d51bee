import type { Change, Operation } from '@trueup/shared/protocol/report';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineProvider, noInverse } from '../providers/provider.ts';
import { fetched, policy, resource } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';

const names = ['a', 'b', 'c', 'd'];
const targets = ['task:reload', 'service:web'];

/** Edges only point to earlier names, so they form no cycle. */
const site = fc.record({
  values: fc.tuple(
    ...names.map(() =>
      fc.record({
        policies: fc.subarray([0, 1]),
        is: fc.constantFrom('1', '2'),
        after: fc.nat(6),
        notify: fc.subarray(targets),
        revert: fc.boolean(),
      }),
    ),
  ),
  packageVersion: fc.constantFrom('1', '2'),
  setup: fc.constantFrom('first', 'second'),
  hasTargets: fc.nat(4).map(Boolean),
  enforcesSecond: fc.nat(4).map(Boolean),
});
type Site = typeof site extends fc.Arbitrary<infer Value> ? Value : never;

function policiesOf({ values, packageVersion, setup, hasTargets, enforcesSecond }: Site) {
  const valuesIn = (lane: number) =>
    values.flatMap(({ policies, is, after, notify, revert }, at) => {
      const extras = { revert, notify, after: after < at ? [`value:${names[after]}`] : [] };
      return policies.includes(lane) ? [value(names[at], { is }, extras)] : [];
    });
  const web = resource('package', 'web', { is: packageVersion }, { notify: ['service:web'] });
  return [
    policy('first', [...valuesIn(0), web, task(setup, { once: true })]),
    policy('second', valuesIn(1), { enforce: enforcesSecond }),
    ...(hasTargets ? [policy('targets', [task('reload'), resource('service', 'web')])] : []),
  ];
}

/** They have the names of real types, so that the package's change restarts the service, and others reload it. */
function packageAndService() {
  let installed: unknown;
  const common = { kind: 'state', inverse: noInverse, observe: async (batch) => batch.map(() => installed) } as const;
  return [
    defineProvider({
      ...common,
      type: 'package',
      diff: ({ spec }, now) => (now === spec.is ? undefined : { action: 'update', diff: `${now} -> ${spec.is}` }),
      async apply([{ resource }]) {
        installed = resource.spec.is;
        return [{}];
      },
    }),
    defineProvider({
      ...common,
      type: 'service',
      diff: (_resource, _now, how) => (how ? { action: 'run', diff: how === 'restart' ? how : 'reload' } : undefined),
      apply: async () => [{}],
    }),
  ];
}

/**
 * A revert may take two changes: it undoes the latest version, and then the first. A preview compares both with the
 * machine as it is, so only the diffs of other changes must be equal.
 */
function distinct(changes: (Change | Operation)[]): string[] {
  const lines = changes.map((change) => {
    const { action, resource, diff = '' } = change;
    const isRevert = 'cause' in change ? change.cause === 'revert' && action !== 'run' : change.reverts;
    return `${action} ${resource} ${isRevert ? 'reverted' : diff}`;
  });
  return [...new Set(lines)].sort();
}

test('whatever the host had, a preview lists exactly the changes that the run then makes', async () => {
  const seen = new Set<string>();
  const property = fc.asyncProperty(fc.array(site, { minLength: 2, maxLength: 4 }), async (sites) => {
    const host = await simulatedHost(packageAndService());
    host.engine.offline();
    for (const policies of sites.map(policiesOf)) {
      const { changes, failures } = await host.engine.preview('default', policies.map(fetched));
      await host.apply(policies);
      await host.pass(2000);
      const operations = host.engine.unacknowledged(1000);
      host.engine.acknowledge(operations.map(({ id }) => id));
      expect(failures).toEqual([]);
      expect(distinct(changes)).toEqual(distinct(operations));
      for (const { resource, cause, diff } of operations) seen.add(cause).add(`${resource} ${diff}`);
    }
  });
  await fc.assert(property, { seed: 15, numRuns: 60 });
  const rules = ['catalog', 'revert', 'notification', 'service:web restart', 'service:web reload'];
  expect([...seen]).toEqual(expect.arrayContaining(rules));
});

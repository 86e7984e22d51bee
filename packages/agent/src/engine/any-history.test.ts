import { Checkpoint } from '@trueup/shared/protocol/report';
import fc from 'fast-check';
import Value from 'typebox/value';
import { expect, test } from 'vitest';
import type { Enforcer } from './enforcer.ts';
import { policy } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';

const names = ['a', 'b', 'c', 'd', 'e'];
const name = fc.constantFrom(...names);

/** For each name: which policies have it, and how. Edges only point to earlier names, so they form no cycle. */
const site = fc.tuple(
  ...names.map(() =>
    fc.record({
      policies: fc.subarray([0, 1, 2]),
      is: fc.constantFrom('1', '2'),
      after: fc.nat(6),
      needs: name,
      revert: fc.boolean(),
    }),
  ),
);
type Site = typeof site extends fc.Arbitrary<infer Value> ? Value : never;

function policiesOf(site: Site) {
  const resourcesIn = (lane: number) =>
    site.flatMap(({ policies, is, after, needs, revert }, at) => {
      const extras = { revert, notify: ['task:restart'], after: after < at ? [`value:${names[after]}`] : [] };
      return policies.includes(lane) ? [value(names[at], { is, needs: [needs] }, extras)] : [];
    });
  return [
    ...[0, 1, 2].flatMap((lane) => (resourcesIn(lane).length ? [policy(`p${lane}`, resourcesIn(lane).reverse())] : [])),
    policy('tasks', [task('restart'), task('setup', { once: true })]),
  ];
}

function checkpointOf(engine: Enforcer) {
  const header = { type: 'checkpoint', epoch: 1, connection: 'a', seq: 1, full: true, removed: [] };
  const reports = {
    agent: engine.agentReport(),
    policies: engine.policyReports(),
    operations: engine.unacknowledged(99),
  };
  return JSON.parse(JSON.stringify({ ...header, ...reports }));
}

const event = fc.oneof(
  { weight: 3, arbitrary: fc.record({ apply: site, rollback: fc.boolean() }) },
  { weight: 4, arbitrary: fc.record({ pass: fc.constantFrom(0, 7, 30, 2000) }) },
  fc.record({ tamper: name }),
  fc.record({ toggle: fc.constantFrom(...names, 'restart') }),
  fc.record({ hold: fc.option(name, { nil: undefined }) }),
  fc.record({ crashIn: fc.nat(6), tornShare: fc.constantFrom(0, 0.5, 1) }),
  fc.record({ diskFull: fc.boolean() }),
);

test('after any history, the host converges, every change was followed by its restart, and nothing ran twice', async () => {
  const property = fc.asyncProperty(fc.array(event, { maxLength: 30, size: 'max' }), site, async (events, last) => {
    const host = await simulatedHost();
    const ignore = () => {};
    const revive = async () => {
      if (host.life.dead) await host.crashAndRestart();
      host.engine.offline();
    };
    host.faults.applyMs = 10;
    for (const each of events) {
      await revive();
      if ('apply' in each)
        await host.apply(policiesOf(each.apply), each.rollback ? 'rollback' : undefined).catch(ignore);
      else if ('pass' in each) await host.pass(each.pass);
      else if ('tamper' in each) await host.tamper(each.tamper);
      else if ('toggle' in each) host.failing[host.failing.has(each.toggle) ? 'delete' : 'add'](each.toggle);
      else if ('hold' in each) {
        const hold = {
          resource: each.hold && `value:${each.hold}`,
          reason: '',
          by: '',
          until: host.clock.now() + 3000,
        };
        await host.engine.setHolds([hold]).catch(ignore);
      } else Object.assign(host.faults, each);
    }
    expect(Value.Errors(Checkpoint, checkpointOf(host.engine))).toEqual([]);
    Object.assign(host.faults, { crashIn: Number.POSITIVE_INFINITY, diskFull: false });
    host.failing.clear();
    await revive();
    await host.apply(policiesOf(last));
    await host.pass(60_000);

    const { 'task:setup': setup = 'unknown', ...troubles } = host.troubles();
    expect([setup, troubles, host.problems()]).toEqual(['unknown', {}, []]);
    expect(Object.values(host.statuses())).not.toContain('converging');
    expect(host.engine.agentReport().appliedVersion).toBe(host.engine.agentReport().catalog?.version);
    for (const [at, { policies, is }] of last.entries())
      if (policies.length > 0) expect(host.values.get(names[at])).toBe(is);
    expect(host.runsOf('setup')).toBeLessThanOrEqual(1);
    expect(host.done.findLast((each) => each !== 'setup') ?? 'restart').toBe('restart');
  });
  await fc.assert(property, { seed: 11, numRuns: 100 });
});

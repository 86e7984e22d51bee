import { createCompiler } from '@trueup/language/compile/create-compiler';
import { systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import Sqlite from 'better-sqlite3';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { listBlocked } from '../activity/activity.ts';
import { applyPlan } from '../changes/apply.ts';
import { makePlan } from '../changes/plans.ts';
import { Vault } from '../common/vault.ts';
import { openControlPlane } from '../control-plane.ts';
import { labelHost, removeHost } from '../hosts/host-admin.ts';
import { newHost } from '../model/host.ts';
import { sqliteBackend } from '../store/backends/sqlite.ts';
import { newNamespace } from '../store/namespaces.ts';
import { caughtUp } from './reconcile.ts';

const namespaces = ['default', 'team'];
const check = () => {};

/** Version `n` of the policy "app" requires `level`, and with `waits` also awaits a host that never joins. */
function siteOf(namespace, n, policy) {
  const policies = {
    base: { target: 'all', resources: [{ type: 'file', name: `/${namespace}/base`, content: `${n}` }] },
  };
  if (policy) {
    policies.app = {
      target: 'all',
      requires: [`host.labels.level | int >= ${policy.level}`],
      ...(policy.waits && { waits_for: { policy: 'base', hosts: 'nobody' } }),
      resources: [{ type: 'file', name: `/${namespace}/app`, content: `${n}` }],
    };
  }
  return new Map([['site.json', { bytes: Buffer.from(JSON.stringify({ policies })), executable: false }]]);
}

async function startSystem() {
  const database = new Sqlite(':memory:');
  const backend = { ...sqliteBackend(database), close: async () => {} };
  const open = () =>
    openControlPlane({
      backend,
      ...{
        vault: new Vault(Buffer.alloc(32)),
        compiler: createCompiler({ saltKey: 'salt' }),
        clock: systemClock,
        log: silentLog,
      },
      ...{ tuning: { heartbeatMs: 60_000, gateWindow: 4 }, url: () => 'https://localhost' },
    });
  let plane = await open();
  await plane.store.write((tx) => tx.namespaces.save(newNamespace('team', [{ labels: {} }])));
  return {
    plane: () => plane,
    db: backend.db,
    close: () => plane.close(),
    async restart() {
      await plane.close();
      plane = await open();
    },
    join: (name, labels) =>
      plane.store.write(async (tx) => {
        const host = newHost({ name, labels, enrolment: systemClock.id(), keySerial: 1, publicKey: '' }, 0);
        await tx.inventory.setFacts([{ host: name, facts: '{}' }]);
        await tx.hosts.edit([], (hosts) =>
          hosts.markFleetChanged(hosts.add({ ...host, factsDigest: '', types: { file: 99 } })),
        );
      }),
  };
}

const level = fc.integer({ min: 0, max: 2 });
const host = fc.constantFrom('a', 'b');
const steps = fc.array(
  fc.oneof(
    {
      weight: 4,
      arbitrary: fc.record({
        apply: fc.constantFrom(...namespaces),
        policy: fc.option(fc.record({ level, waits: fc.boolean() })),
      }),
    },
    { weight: 4, arbitrary: fc.record({ set: host, level }) },
    { weight: 1, arbitrary: fc.record({ remove: host }) },
    { weight: 1, arbitrary: fc.constant({ restart: true }) },
  ),
  { minLength: 10, maxLength: 20 },
);

test('blocked entries follow a simple model through any adds, displacements, unblocks, removals and restarts', async () => {
  const property = fc.asyncProperty(steps, async (sequence) => {
    const system = await startSystem();
    const sites = new Map();
    const hosts = new Map();
    for (const step of sequence) {
      const plane = system.plane();
      if (step.apply) {
        const revision = (sites.get(step.apply)?.revision ?? 0) + 1;
        const plan = await makePlan(plane, step.apply, siteOf(step.apply, revision, step.policy), { hostTimeoutMs: 1 });
        await applyPlan(plane, plan, {}, { author: 'test' });
        sites.set(step.apply, { revision, policy: step.policy });
      } else if (step.set) {
        const labels = { level: String(step.level) };
        await (hosts.has(step.set)
          ? labelHost(plane, { name: step.set, check }, labels)
          : system.join(step.set, labels));
        hosts.set(step.set, { holds: {}, ...hosts.get(step.set), level: step.level });
      } else if (step.restart) await system.restart();
      else if (hosts.delete(step.remove)) await removeHost(plane, { name: step.remove, check });
      await caughtUp(system.plane());

      const expected = [];
      for (const [namespace, { revision, policy }] of sites) {
        for (const [name, { level, holds }] of hosts) {
          if (!policy || holds[namespace] === revision) continue;
          if (level >= policy.level && !policy.waits) holds[namespace] = revision;
          else expected.push(`${namespace} app ${name} ${revision} ${level < policy.level ? 'requires' : 'waits_for'}`);
        }
      }
      const { db } = system;
      const { blocked } = await listBlocked(system.plane().store, {}, undefined);
      expect(
        blocked.map((each) => `${each.namespace} ${each.policy} ${each.host} ${each.revision} ${each.cause}`),
      ).toEqual(expected.sort());
      const awaiting = new Set(blocked.filter(({ cause }) => cause === 'waits_for').map(({ namespace }) => namespace));
      expect(await db.selectFrom('conditions').selectAll().execute()).toHaveLength(awaiting.size);
    }
    await system.close();
  });
  await fc.assert(property, { seed: 5, numRuns: 15 });
});

import Sqlite from 'better-sqlite3';
import { expect, test, vi } from 'vitest';
import { makePlan } from '../changes/plans.ts';
import { openIdlePlane } from '../control-plane.fixture.ts';
import { newHost } from '../model/host.ts';
import { sqliteBackend } from '../store/backends/sqlite.ts';
import { editedTables } from '../store/hosts/host-edit.ts';
import { beginStaging } from './fleet-changes.ts';

/** A server whose store can lose commits under it. */
async function startServer() {
  const database = new Sqlite(':memory:');
  let lostConnections = 0;
  const { plane, compiler } = await openIdlePlane({
    ...sqliteBackend(database),
    lostConnections: () => lostConnections,
  });
  return {
    plane,
    compiler,
    lose(...tables: string[]) {
      for (const table of tables) database.exec(`delete from ${table}`);
      lostConnections++;
    },
    join: (name: string) =>
      plane.store.write(async (tx) => {
        const host = newHost({ name, labels: {}, enrolment: name, keySerial: 1, publicKey: '' }, 0);
        await tx.inventory.setFacts([{ host: name, facts: '{}' }]);
        await tx.hosts.edit([], (hosts) => hosts.markFleetChanged(hosts.add({ ...host, factsDigest: '' })));
      }),
  };
}

test("the compiler's fleet follows a failover, though the same tickets are drawn again", async () => {
  const { plane, compiler, join, lose } = await startServer();
  await join('lost');
  const ticket = await plane.sites.fleet.sync();
  lose(...editedTables, 'counters');
  await join('new');
  const updateFleet = vi.spyOn(compiler, 'updateFleet');

  expect(await plane.sites.fleet.sync()).toBe(ticket);
  expect(updateFleet.mock.calls).toMatchObject([[[{ name: 'new' }], ['lost']]]);
});

test("the compiler's views follow a failover, though the same versions are drawn again", async () => {
  const { plane, compiler, join, lose } = await startServer();
  const stage = async (host: string) => {
    await join(host);
    return plane.store.write(async (tx) => {
      const namespace = { ...(await tx.namespaces.get('default')), staging: undefined };
      await beginStaging(tx, namespace, 1);
      await tx.namespaces.save(namespace);
      return namespace;
    });
  };
  const before = await stage('lost');
  await plane.sites.layers.sync([before]);
  lose(...editedTables, 'counters', 'fleet_layers');
  const after = await stage('new');
  const updateLayer = vi.spyOn(compiler, 'updateLayer');

  await plane.sites.layers.sync([after]);

  expect(after.staging).toEqual(before.staging);
  expect(updateLayer.mock.calls).toMatchObject([['default/base', [['new', { name: 'new' }]], ['lost']]]);
});

test('a plan is refused if a failover during its gate took its files', async () => {
  const { plane, lose } = await startServer();
  const site = new Map([['site.yaml', { bytes: Buffer.from('data: { a: 1 }'), executable: false }]]);
  const { write } = plane.store;
  vi.spyOn(plane.store, 'write').mockImplementation((work) => {
    lose('blob_chunks');
    return write.call(plane.store, work);
  });

  await expect(makePlan(plane, 'default', site, { hostTimeoutMs: 1000 })).rejects.toThrow("lost the site's files");
});

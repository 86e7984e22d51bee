import { createReadStream, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { readBackup } from '@trueup/server/backup/backup-file';
import { openBackend } from '@trueup/server/store/backends/open-backend';
import { clientConfig } from '@trueup/server/store/backends/postgres-connect';
import { chunks } from '@trueup/server/store/chunks';
import { migrate } from '@trueup/server/store/migrations/migrations';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { queryStore } from '../support/query-store.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { databaseOfTest, describeOnBothDatabases } from '../support/with-postgres.ts';

const fixture = (name: string) => path.join(import.meta.dirname, '../fixtures/stores/format-1', name);
const released = JSON.parse(readFileSync(fixture('expected.json'), 'utf8'));

type Where = { dataDir: string; database?: string };

const backendOf = ({ dataDir, database }: Where) => openBackend(path.join(dataDir, 'trueup.db'), database, systemClock);

/** The released fixture, still in format 1. `more` gets the fixture's row of each table, and gives rows to add. */
async function storeInFormat1(more: Record<string, (model) => object[]> = {}): Promise<Where> {
  const dataDir = temporaryFolder();
  const where = { dataDir, database: await databaseOfTest(dataDir) };
  writeFileSync(path.join(dataDir, 'master.key'), released.masterKey);
  const backend = await backendOf(where);
  await backend.write(async (db) => {
    await migrate(db, backend.columnTypes, 1);
    for await (const { table, rows } of (await readBackup('', createReadStream(fixture('backup.gz')))).rows) {
      if (table === 'migrations' || table === 'servers') continue;
      const all = [...rows, ...(more[table]?.(rows[0]) ?? [])];
      for (const some of chunks(all, 500)) await db.insertInto(table).values(some).execute();
    }
    await backend.continueSerials?.(db);
  });
  await backend.close();
  return where;
}

async function openStore(where: Where): Promise<Store> {
  const store = await Store.open(await backendOf(where), systemClock);
  onTestFinished(() => store.close());
  return store;
}

const fleetSize = 10_000;
const nameOf = (number: number) => `host-${String(number).padStart(5, '0')}`;
const numbers = Array.from({ length: fleetSize }, (_, number) => number);

/** A host in format 1. The odd ones have the members that were added to that format after its release. */
function hostInFormat1(model, number: number) {
  const host = { ...JSON.parse(model.record), name: nameOf(number), labels: { rack: `r${number % 40}`, role: 'db' } };
  const [holding] = host.desired.holdings;
  const [assignment] = holding.assignments;
  const [report] = host.report.policies;
  // Not in the order of their names, which the reports must not take.
  const policies = ['ssh', 'base', 'users', `app-${number % 100}`];
  holding.assignments = policies.map((policy) => ({ ...assignment, policy }));
  host.report.policies = policies.map((policy) => ({ ...report, policy }));
  if (number % 10 === 0) host.desired.holdings.push({ ...holding, namespace: 'team', assignments: [], blocked: [] });
  if (number % 500 === 3) {
    const resources = [{ id: 'file:/etc/motd', appliedVersion: 1, status: 'drifted', diff: '-a\n+b\n' }];
    Object.assign(host.report.policies[1], { status: 'drifted', resources });
  }
  if (number % 500 === 4) delete host.report;
  if (number % 500 === 5) host.ahead = { held: { version: 9, id: 'lost' }, stranger: true, resync: false };
  if (number % 2 === 1) {
    const manifests = [{ namespace: 'default', digest: assignment.digest }];
    Object.assign(host.desired, { manifests, manifestsSince: 1, resyncedAt: 2, retried: ['once'] });
  }
  return host;
}

/** The same host under today's names. */
function renamed({ ahead, desired: { holdings, ...desired }, ...host }) {
  const today = ahead && { catalog: ahead.held, unknownHost: ahead.stranger, resync: ahead.resync };
  // The blocked policy has stayed behind its target, and so needs a step from now on.
  const placements = holdings.map((each) => (each.blocked.length > 0 ? { ...each, lagging: ['held'] } : each));
  return { ...host, ahead: today, desired: { ...desired, placements } };
}

/** Keeps a migration from ever committing. `isUnderWay` says when it has written much of its work. */
async function stallMigration(where: Where): Promise<{ isUnderWay(): Promise<boolean>; release(): Promise<unknown> }> {
  if (where.database === undefined) {
    const forEver = 'with recursive n(i) as (select 1 union all select 1 from n) select count(*) from n';
    await queryStore(where, `create trigger stall before insert on migrations begin select (${forEver}); end`);
    const log = path.join(where.dataDir, 'trueup.db-wal');
    return {
      isUnderWay: async () => (statSync(log, { throwIfNoEntry: false })?.size ?? 0) > 1_000_000,
      release: () => queryStore(where, 'drop trigger stall'),
    };
  }
  // Plans are migrated after hosts.
  const client = new pg.Client(clientConfig(where.database));
  await client.connect();
  await client.query('begin; lock table plans');
  return {
    isUnderWay: async () => (await queryStore(where, 'select 1 from pg_locks where not granted')).length > 0,
    release: () => client.end(),
  };
}

describeOnBothDatabases('the migration from format 1', () => {
  test('keeps every answer of the released fixture', async () => {
    const server = await startServerInProcess(await storeInFormat1());
    for (const [question, answer] of Object.entries(released.answers)) {
      expect(await server.api.call(`GET ${question}`)).toMatchObject(answer);
    }
  });

  test('keeps holds, and calls a host paused only if it is sure to have one', async () => {
    const hold = { reason: 'A disk.', by: 'kim', until: 4e12 };
    const hosts = (row) =>
      [0, 1].map((behind) => {
        const host = { ...JSON.parse(row.record), name: `held-${behind}`, server: null };
        Object.assign(host.desired, { holds: [hold], version: host.report.agent.catalog.version + behind });
        return { ...row, name: host.name, state: 'paused', server: null, record: JSON.stringify(host) };
      });
    const server = await startServerInProcess(await storeInFormat1({ hosts }));
    const inState = async (state: string) => (await server.api.call(`GET /hosts?search=held&state=${state}`)).hosts;
    expect(await inState('paused')).toMatchObject([{ name: 'held-0', state: 'paused', holds: [{ delivered: true }] }]);
    const [behind] = await inState('pending');
    expect(behind).toMatchObject({ name: 'held-1', state: 'pending', holds: [{ by: 'kim', delivered: false }] });
    expect((await server.api.call('POST /hosts/held-1/resume', { hold: behind.holds[0].id })).holds).toEqual([]);
  });

  test('gives a plan a row for each host, and the same plan back', async () => {
    const entry = { changes: [], drift: [], unmanaged: [] };
    const blocked = { reason: 'It waits.', unknown: ['file:/a'], reverted: [], unmanaged: [] };
    const lists = {
      hosts: ['B', 'a', 'c'].map((name) => ({ name, ...entry })),
      leaving: [{ policy: 'old', hosts: ['a', 'd'] }],
      unanswered: [{ name: 'd', reverted: [], unmanaged: [] }],
      failures: [{ host: 'c', reason: 'compile', message: 'No.' }],
      offline: ['d', 'f'],
      ahead: ['e'],
      blocked: ['z', 'y'].map((policy) => ({ host: 'a', policy, ...blocked })),
    };
    let stored: { plan: object };
    const plans = (model) => {
      stored = JSON.parse(model.record);
      stored.plan = { ...stored.plan, id: 'wide', ...lists };
      return [{ ...model, id: 'wide', record: JSON.stringify(stored) }];
    };
    const where = await storeInFormat1({ plans });
    const store = await openStore(where);
    expect(await store.plans.get('default', 'wide')).toEqual(stored);

    const again = { ...stored, plan: { ...stored.plan, id: 'again' } };
    await store.write((tx) => tx.plans.add(again));
    expect(await store.plans.get('default', 'again')).toEqual(again);
    for (const id of ['wide', 'again']) {
      const rows = await queryStore(where, `select host from plan_hosts where plan = '${id}' order by host`);
      expect(rows.map(({ host }) => host).join('')).toBe('Bacdef');
    }
  });

  test('comes after the dump when a store is moved, so that reads only a few whole plans at a time', async () => {
    const plans = (model) => numbers.slice(0, 9).map((number) => ({ ...model, id: `plan-${number}` }));
    const backend = await backendOf(await storeInFormat1({ plans }));
    onTestFinished(() => backend.close());
    const sizes: number[] = [];
    for await (const { table, rows } of backend.dump()) if (table === 'plans') sizes.push(rows.length);
    expect(Math.max(...sizes)).toBe(4);
  });

  test('of 10,000 hosts is undone by a kill half way, and then loses nothing', { timeout: 300_000 }, async () => {
    let model: object;
    const where = await storeInFormat1({
      hosts(row) {
        model = row;
        return numbers.map((number) => ({
          ...row,
          name: nameOf(number),
          record: JSON.stringify(hostInFormat1(row, number)),
        }));
      },
    });
    const flags = [
      '--data-dir',
      where.dataDir,
      '--listen',
      '127.0.0.1:0',
      ...(where.database ? ['--database', where.database] : []),
    ];
    // The hosts would not fit in this heap all at once.
    const start = () => trueupIn({ env: { NODE_OPTIONS: '--max-old-space-size=64' } }).start('server', ...flags);

    const stall = await stallMigration(where);
    const killed = start();
    await expect.poll(stall.isUnderWay).toBe(true);
    killed.child.kill('SIGKILL');
    await killed.ended;
    await stall.release();
    expect(await queryStore(where, 'select number from migrations')).toEqual([{ number: 1 }]);
    expect(await queryStore(where, 'select count(*) as hosts from hosts')).toEqual([{ hosts: fleetSize + 1 }]);

    const server = start();
    await server.shows('"url"');
    server.child.kill();
    await server.ended;

    const { hosts } = await openStore(where);
    for (const some of chunks(numbers, 500)) {
      const migrated = await hosts.list({ after: nameOf(some[0] - 1) }, some.length);
      expect(migrated).toEqual(some.map((number) => renamed(hostInFormat1(model, number))));
    }
    const those = (fits: (number: number) => boolean) => numbers.filter(fits).map(nameOf);
    expect(await hosts.names({ labels: ['rack=r7', 'role=db'] })).toEqual(those((number) => number % 40 === 7));
    expect(await hosts.names({ namespaces: ['team'] })).toEqual(those((number) => number % 10 === 0));
    expect(await hosts.names({ policy: 'default/app-9' })).toEqual(those((number) => number % 100 === 9));
    expect(await hosts.names({ drifted: true })).toEqual(those((number) => number % 500 === 3));
  });
});

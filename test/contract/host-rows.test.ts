import path from 'node:path';
import { recordCheckpoints } from '@trueup/server/checkpoints/checkpoints';
import { Metrics } from '@trueup/server/common/metrics';
import { newHost } from '@trueup/server/model/host';
import { openBackend } from '@trueup/server/store/backends/open-backend';
import { chunks } from '@trueup/server/store/chunks';
import { editedTables } from '@trueup/server/store/hosts/host-edit';
import { encodeReport } from '@trueup/server/store/hosts/host-rows';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import { CompiledQuery, type Kysely } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest, describeOnBothDatabases } from '../support/with-postgres.ts';

/** A real store that notes the statements which it runs. */
async function openStore() {
  const folder = temporaryFolder();
  const database = await databaseOfTest(folder);
  const backend = await openBackend(path.join(folder, 'db'), database, systemClock);
  let statements: CompiledQuery[] = [];
  const noting = (db: Kysely<never>) =>
    db.withPlugin({
      transformQuery({ node, queryId }) {
        // A fragment of a statement passes through here too.
        const compiled = db.getExecutor().compileQuery(node, queryId);
        if (/^\s*(select|insert|update|delete)/.test(compiled.sql)) statements.push(compiled);
        return node;
      },
      transformResult: async ({ result }) => result,
    });
  const write = (work) => backend.write((db) => work(noting(db)));
  const store = await Store.open({ ...backend, db: noting(backend.db), write }, systemClock);
  onTestFinished(() => store.close());

  async function statementsOf(work: () => Promise<unknown>) {
    statements = [];
    await work();
    return statements;
  }
  return {
    store,
    /** PostgreSQL does this by itself within a minute. SQLite never does. */
    analyze: () => database && backend.db.executeQuery(CompiledQuery.raw('analyze')),
    statementsOf,
    /** The tables of hosts that `work` writes to, each with the number of rows that it inserts or replaces. */
    async writesOf(work: () => Promise<unknown>) {
      const writes = (await statementsOf(work)).flatMap(({ sql }) => {
        const [, verb, table] = /^(insert|update|delete)(?: into| from)? "(\w+)"/.exec(sql) ?? [];
        if (!editedTables.includes(table)) return [];
        return verb === 'insert' ? `${table} ${sql.match(/\((\?|\$\d+),/g).length}` : `${table} ${verb}`;
      });
      return writes.sort();
    },
    async planOf(work: () => Promise<unknown>) {
      const { sql, parameters } = (await statementsOf(work)).at(-1);
      const explain = CompiledQuery.raw(`explain ${database ? '' : 'query plan'} ${sql}`, parameters);
      return (await backend.db.executeQuery(explain)).rows.map((row) => row.detail ?? row['QUERY PLAN']).join('\n');
    },
  };
}

const agent = { appliedVersion: 1, holds: [], problems: [] };
const drift = [{ id: 'file:/etc/motd', appliedVersion: 1, status: 'drifted' }];

function reportOn(policy: string, resources: object[] = []) {
  const status = resources.length > 0 ? 'drifted' : 'converged';
  return { namespace: 'default', policy, revision: 1, digest: policy, appliedVersion: 1, status, resources };
}

function placement(namespace: string, policies: string[]) {
  const assignments = policies.map((policy) => ({ policy, revision: 1, digest: policy, since: 1, changed: {} }));
  return { namespace, target: 1, assignments, blocked: [], errors: [], rollback: 0 };
}

function hostOf(name: string, labels: Record<string, string>, placements: object[]) {
  const host = newHost({ name, labels, enrolment: name, keySerial: 1, publicKey: '' }, 0);
  return {
    ...host,
    epoch: 1,
    connection: 'first',
    server: 'one',
    desired: { ...host.desired, id: name, version: 1, placements },
  };
}

describeOnBothDatabases("a host's rows", () => {
  test('are written only where they changed, and a heartbeat reads no assignment or report', async () => {
    const { store, writesOf, statementsOf } = await openStore();
    const placements = [placement('default', ['c', 'a', 'b']), placement('team', ['d'])];
    await store.write((tx) =>
      tx.hosts.edit([], (hosts) => hosts.add(hostOf('web', { role: 'web', rack: '1' }, placements))),
    );
    const edit = (change) =>
      writesOf(() => store.write((tx) => tx.hosts.edit(['web'], (hosts) => change(hosts.get('web')))));
    let seq = 0;
    const report = (fields: object) => {
      const position = { epoch: 1, connection: 'first', seq: ++seq };
      const checkpoint = { ...position, full: false, agent, policies: [], removed: [], operations: [], ...fields };
      return recordCheckpoints({ store, metrics: new Metrics() }, [{ host: 'web', checkpoint }]);
    };
    const reported = async () =>
      (await store.hosts.get('web')).report.policies.map(({ policy, status }) => `${policy} ${status}`);
    const full = { full: true, policies: ['c', 'a', 'b'].map((policy) => reportOn(policy)) };

    expect(await writesOf(() => report(full))).toEqual(['host_reports 3', 'host_states 1']);
    expect(await writesOf(() => report(full))).toEqual(['host_states 1']);
    // Each report can be a row to write, so each counts against the host's rate.
    expect(await report(full)).toMatchObject([{ cost: { rows: 3 } }]);
    expect(await writesOf(() => report({ policies: [reportOn('a', drift)] }))).toEqual([
      'host_reports 1',
      'host_states 1',
    ]);
    expect(await reported()).toEqual(['c converged', 'a drifted', 'b converged']);
    expect(await store.hosts.names({ drifted: true, states: ['drifted'] })).toEqual(['web']);
    const removed = [{ namespace: 'default', policy: 'c' }];
    expect(await writesOf(() => report({ removed }))).toEqual(['host_reports delete', 'host_states 1']);
    await report({ full: true, policies: [reportOn('b'), reportOn('a')] });
    expect(await reported()).toEqual(['b converged', 'a converged']);

    expect(await edit(() => {})).toEqual([]);
    expect(await writesOf(() => store.write((tx) => tx.hosts.disconnect({})))).toEqual([
      'host_connections 1',
      'host_states 1',
    ]);
    expect(await edit((host) => Object.assign(host, { labels: { role: 'db' } }))).toEqual([
      'host_identities 1',
      'host_labels 1',
      'host_labels delete',
      'host_states 1',
    ]);
    expect(await edit((host) => host.desired.placements[0].assignments[0].revision++)).toEqual(['host_assignments 1']);
    expect(await edit((host) => host.desired.placements.pop())).toEqual([
      'host_assignments delete',
      'host_catalogs 1',
      'host_policies delete',
    ]);
    for (const gone of [
      { labels: ['rack=1'] },
      { labels: ['role=web'] },
      { namespaces: ['team'] },
      { policy: 'd' },
      { drifted: true },
    ]) {
      expect(await store.hosts.names(gone)).toEqual([]);
    }
    expect(await store.hosts.names({ labels: ['role=db'], namespaces: ['default'], policy: 'default/a' })).toEqual([
      'web',
    ]);

    const textOf = async (work) => (await statementsOf(work)).map(({ sql }) => sql).join();
    expect(await textOf(() => store.hosts.heads(['web']))).not.toMatch(/host_assignments|host_reports/);
    expect(await textOf(() => report({}))).not.toMatch(/host_assignments/);
  });

  test('are found by label, namespace, policy and drift through indexes', async () => {
    const { store, analyze, planOf } = await openStore();
    const numbers = Array.from({ length: 2000 }, (_, number) => number);
    for (const some of chunks(numbers, 500)) {
      await store.write((tx) =>
        tx.hosts.edit([], async (hosts) => {
          for (const number of some) {
            const group = number % 500;
            const placements = [placement('default', ['base', `app-${group}`]), placement(`team-${group}`, [])];
            hosts.add(hostOf(`host-${number}`, { role: 'web', rack: `r${group}` }, placements));
          }
          const reports = await hosts.loadReports(some.map((number) => `host-${number}`));
          for (const number of some)
            reports.set(`host-${number}`, agent, [encodeReport(reportOn('base', number % 500 === 7 ? drift : []))]);
        }),
      );
    }
    await analyze();

    for (const [query, index] of [
      [{ labels: ['rack=r7'] }, 'host_labels_by_value'],
      [{ namespaces: ['team-7'] }, 'host_assignments_by_namespace'],
      [{ policy: 'app-7' }, 'host_policies_by_policy'],
      [{ policy: 'default/app-7' }, 'host_policies_by_policy'],
      [{ drifted: true }, 'host_reports_drifted'],
    ]) {
      expect(await store.hosts.names(query)).toEqual(['host-1007', 'host-1507', 'host-507', 'host-7']);
      for (const read of [
        () => store.hosts.statuses(query, 1001),
        () => store.hosts.list(query, 1001),
        () => store.hosts.countByState(query),
      ]) {
        const plan = await planOf(read);
        expect(plan).toContain(index);
        // SQLite scans the whole of the partial index, which has only the reports with drift.
        expect(plan.replace(/SCAN .*host_reports_drifted/, '')).not.toMatch(/Seq Scan|SCAN/);
      }
    }
  });
});

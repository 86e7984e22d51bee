import { HostState, type HostStatus } from '@trueup/shared/api/hosts';
import { type Expression, type RawBuilder, type SqlBool, sql } from 'kysely';
import type { Host, HostHead, HostSummary } from '../../model/host.ts';
import { statusOf } from '../../model/host-view.ts';
import { chunks, selectInChunks } from '../chunks.ts';
import { drawFleetTicket } from '../counters.ts';
import { contains, insertNew, oneOf, parseRecord, upsert } from '../rows.ts';
import { noteRemovalInRuns, renameInRuns } from '../runs.ts';
import type { Database, Tables } from '../tables.ts';
import type { Write } from '../write.ts';
import { dropUnusedConditions, markConditionsStale } from './blocked.ts';
import { keepDrainsInViews } from './drains.ts';
import { HostEdit, noSuchHost } from './host-edit.ts';
import { type Depth, type Depths, decodeHost, type SelectedHost, type StateRecord, selectHosts } from './host-rows.ts';
import { deleteStateOf, moveRowsOf } from './host-tables.ts';

/** A host must fit all that is given. Each condition but `nameContains` and `runsCommandOf` has an index. */
export interface HostQuery {
  names?: readonly string[];
  nameContains?: string;
  /** Any of them reaches it, as of its last catalog. */
  namespaces?: readonly string[];
  /** It has all of them. Each is KEY=VALUE. */
  labels?: readonly string[];
  /** It is assigned this policy: NAME or NAMESPACE/NAME. */
  policy?: string;
  states?: readonly HostState[];
  connected?: boolean;
  /** It is connected to one of them. */
  servers?: readonly string[];
  /** It is draining, or its undrain is not complete. */
  draining?: boolean;
  /** It reports drift that is not repaired. */
  drifted?: true;
  /** It last reported a running command of this namespace. */
  runsCommandOf?: string;
  /** Its catalog must be decided again. */
  dirty?: true;
  /** The apply or rollback of this id affected it, or a later one did. */
  changedSince?: number;
  /** Its name sorts after this. Hosts are listed in the order of their names, so this is a page's cursor. */
  after?: string;
}

export const statesBut = (...others: HostState[]): HostState[] =>
  HostState.enum.filter((state) => !others.includes(state));

function splitAt(text: string, separator: string): [string, string] {
  const at = text.indexOf(separator);
  return [text.slice(0, at), text.slice(at + 1)];
}

/** A condition for a query on `table`, which has a column `host`. */
export function hostsFitting(query: HostQuery, table: keyof Tables = 'host_catalogs'): Expression<SqlBool> {
  const { names, nameContains, namespaces, labels = [], policy, states, connected, servers, changedSince } = query;
  const all = [sql`1 = 1`];
  // To search an index is to list all that it has for the condition. That is wasted on a few rows that are given.
  const rowByRow = names !== undefined || table === 'events';
  const has = (other: keyof Tables, condition: RawBuilder<unknown>): void => {
    const rows = sql`select host from ${sql.id(other)} where ${condition}`;
    if (other === table) all.push(condition);
    else all.push(rowByRow ? sql`exists (${rows} and host = ${sql.id(table)}.host)` : sql`host in (${rows})`);
  };
  if (names) all.push(oneOf('host', names));
  if (query.after) all.push(sql`host > ${query.after}`);
  if (nameContains) all.push(contains('host', nameContains));
  if (namespaces) has('host_assignments', oneOf('namespace', namespaces));
  for (const [key, value] of labels.map((pair) => splitAt(pair, '=')))
    has('host_labels', sql`key = ${key} and value = ${value}`);
  if (policy?.includes('/')) {
    const [namespace, name] = splitAt(policy, '/');
    has('host_policies', sql`policy = ${name} and namespace = ${namespace}`);
  } else if (policy) has('host_policies', sql`policy = ${policy}`);
  if (states) has('host_states', oneOf('state', states));
  if (connected !== undefined) has('host_connections', connected ? sql`server is not null` : sql`server is null`);
  if (servers) has('host_connections', oneOf('server', servers));
  if (query.draining !== undefined)
    all.push(sql`host ${query.draining ? sql`in` : sql`not in`} (select host from drains)`);
  if (query.drifted) has('host_reports', sql`drifted = 1`);
  if (query.runsCommandOf) {
    // In a state's record, only a running command has these two keys side by side.
    has('host_states', sql`${contains('record', `{"namespace":${JSON.stringify(query.runsCommandOf)},"policy":`)}`);
  }
  if (query.dirty) has('host_catalogs', sql`dirty_since > 0`);
  if (changedSince) has('host_catalogs', sql`changed_in >= ${changedSince}`);
  return sql<SqlBool>`${sql.join(all, sql` and `)}`;
}

const selectNamed = (db: Database, depth: Depth, names: readonly string[]): Promise<SelectedHost[]> =>
  selectInChunks([...new Set(names)], (some) => selectHosts(db, depth, oneOf('host', some)));

async function readNamed<At extends Depth>(db: Database, depth: At, names: readonly string[]) {
  const rows = await selectNamed(db, depth, names);
  return new Map(rows.map((row) => [row.host, decodeHost<Depths[At]>(row).host]));
}

export const hostReads = (db: Database) => ({
  async get(name: string): Promise<Host> {
    const host = (await readNamed(db, 'whole', [name])).get(name);
    if (!host) throw noSuchHost(name);
    return host;
  },

  /** This and `heads` leave out a name that no host has. */
  byName: (names: readonly string[]): Promise<Map<string, Host>> => readNamed(db, 'whole', names),

  heads: (names: readonly string[]): Promise<Map<string, HostHead>> => readNamed(db, 'head', names),

  async list(query: HostQuery, limit = Number.MAX_SAFE_INTEGER): Promise<Host[]> {
    const rows = await selectHosts(db, 'whole', hostsFitting(query), sql`order by host limit ${limit}`);
    return rows.map((row) => decodeHost<Host>(row).host);
  },

  async statuses(query: HostQuery, limit: number): Promise<HostStatus[]> {
    const fitting = db.selectFrom('host_states').select(['host', 'record']).where(hostsFitting(query, 'host_states'));
    const rows = await fitting.orderBy('host').limit(limit).execute();
    const stored = rows.map((row) => parseRecord<StateRecord>(row).status);
    // A migrated host has no stored status until it is next edited.
    const migrated = await readNamed(
      db,
      'summary',
      rows.filter((_, index) => !stored[index]).map(({ host }) => host),
    );
    return rows.flatMap((row, index) => {
      const host = migrated.get(row.host);
      return stored[index] ?? (host ? statusOf(host) : []);
    });
  },

  async names(query: HostQuery = {}): Promise<string[]> {
    const rows = await db
      .selectFrom('host_catalogs')
      .select('host')
      .where(hostsFitting(query))
      .orderBy('host')
      .execute();
    return rows.map(({ host }) => host);
  },

  /** The value of one label, for each host that has it. */
  async labelValues(key: string): Promise<Map<string, string>> {
    const rows = await db.selectFrom('host_labels').select(['host', 'value']).where('key', '=', key).execute();
    return new Map(rows.map(({ host, value }) => [host, value]));
  },

  /** Those that the namespace reaches, and those whose catalog is still to be decided, since it may reach them too. */
  async namesConcerning(namespace: string): Promise<string[]> {
    const { rows } = await sql<{ host: string }>`select host from host_assignments where namespace = ${namespace}
      union select host from host_catalogs where dirty_since > 0 order by host`.execute(db);
    return rows.map(({ host }) => host);
  },

  async count(query: HostQuery = {}): Promise<number> {
    const counted = db.selectFrom('host_catalogs').select(({ fn }) => fn.countAll<number>().as('hosts'));
    return (await counted.where(hostsFitting(query)).executeTakeFirstOrThrow()).hosts;
  },

  async countByState(query: HostQuery = {}): Promise<Record<string, number>> {
    const rows = await db
      .selectFrom('host_states')
      .select(({ fn }) => ['state', fn.countAll<number>().as('hosts')])
      .where(hostsFitting(query, 'host_states'))
      .groupBy('state')
      .execute();
    return Object.fromEntries(rows.map(({ state, hosts }) => [state, hosts]));
  },

  /** All hosts by state, and how many are connected, as of one moment. */
  async census(): Promise<{ states: Record<string, number>; connected: number }> {
    const { rows } = await sql<{ state: string; hosts: number; connected: number }>`
      select state, count(*) as hosts, (select count(server) from host_connections) as connected
      from host_states group by state`.execute(db);
    return {
      states: Object.fromEntries(rows.map(({ state, hosts }) => [state, hosts])),
      connected: rows[0]?.connected ?? 0,
    };
  },

  /** Those of these catalogs that the store has issued, or accepted in a resync, each as HOST/ID. */
  async issuedAmong(catalogs: { host: string; id: string }[]): Promise<Set<string>> {
    const rows = await selectInChunks(catalogs, (some) =>
      db
        .selectFrom('issued')
        .select(['host', 'id'])
        .where((eb) => eb.or(some.map(({ host, id }) => eb.and({ host, id }))))
        .execute(),
    );
    return new Set(rows.map(({ host, id }) => `${host}/${id}`));
  },

  /** The present name of each enrolment's host. A credential may still have an earlier one. */
  async namesOfEnrolments(enrolments: string[]): Promise<Map<string, string>> {
    const rows = await selectInChunks(enrolments, (some) =>
      db.selectFrom('host_identities').select(['enrolment', 'host']).where('enrolment', 'in', some).execute(),
    );
    return new Map(rows.map(({ enrolment, host }) => [enrolment, host]));
  },

  /** The ephemeral hosts that are not connected. `since` is absent for one that never was. */
  async ephemeralOffline(): Promise<{ name: string; ephemeralMs: number; since?: number }[]> {
    const offline = db.selectFrom('host_connections').selectAll().where('server', 'is', null);
    const rows = await offline.where('ephemeral_ms', 'is not', null).execute();
    return rows.map((row) => ({
      name: row.host,
      ephemeralMs: row.ephemeral_ms ?? 0,
      since: parseRecord<Pick<HostHead, 'since'>>(row).since,
    }));
  },

  /** Whether any host is offline, or is ephemeral. */
  async hasAbsenceToCount(): Promise<boolean> {
    const any = sql<SqlBool>`server is null or ephemeral_ms is not null`;
    return (await db.selectFrom('host_connections').select('host').where(any).limit(1).execute()).length > 0;
  },

  async revokedAmong(enrolments: string[]): Promise<Set<string>> {
    const rows = await selectInChunks(enrolments, (some) =>
      db.selectFrom('revocations').select('enrolment').where('enrolment', 'in', some).execute(),
    );
    return new Set(rows.map(({ enrolment }) => enrolment));
  },
});

type Editor<Shape extends HostSummary, Result> = (hosts: HostEdit<Shape>) => Result | Promise<Result>;

export const hostWrites = (tx: Write) => {
  async function editAt<At extends 'summary' | 'whole', Result>(
    depth: At,
    names: readonly string[],
    edit: Editor<Depths[At], Result>,
  ): Promise<Result> {
    const hosts = new HostEdit<Depths[At]>(tx, await selectNamed(tx.db, depth, names));
    const result = await edit(hosts);
    await hosts.save();
    return result;
  }

  async function editEach(
    names: readonly string[],
    edit: (host: HostSummary, hosts: HostEdit<HostSummary>) => void,
  ): Promise<void> {
    for (const some of chunks(names)) {
      await editAt('summary', some, (hosts) => {
        for (const name of some) {
          const host = hosts.find(name);
          if (host) edit(host, hosts);
        }
      });
    }
  }

  async function forgetIssued(names: readonly string[]): Promise<void> {
    for (const some of chunks(names)) await tx.db.deleteFrom('issued').where('host', 'in', some).execute();
  }

  return {
    /** Loads a batch of hosts, lets `edit` change them, and saves what changed. */
    edit: <Result>(names: readonly string[], edit: Editor<Host, Result>) => editAt('whole', names, edit),

    /** The same, for an edit that needs no assignments. */
    editSummaries: <Result>(names: readonly string[], edit: Editor<HostSummary, Result>) =>
      editAt('summary', names, edit),

    /** Edits any number of hosts, a batch at a time. */
    editEach,

    /** Records that the hosts which fit are no longer connected. */
    async disconnect(query: HostQuery): Promise<void> {
      await editEach(await hostReads(tx.db).names(query), (host) =>
        Object.assign(host, { server: null, since: tx.now }),
      );
    },

    /** Makes catalogs that the store never issued count as its own. */
    acceptCatalogs: (catalogs: Tables['issued'][]): Promise<void> => insertNew(tx.db, 'issued', catalogs),

    /** Makes the catalogs that were issued under these names count as foreign. */
    forgetIssued,

    /** Their history stays (see host-tables.ts). Their revocations are never pruned. */
    async remove(hosts: readonly HostHead[]): Promise<void> {
      const fleet_ticket = await drawFleetTicket(tx);
      const revoked = hosts.map(({ name: host, enrolment }) => ({ enrolment, host, fleet_ticket, revoked_at: tx.now }));
      await insertNew(tx.db, 'revocations', revoked);
      const names = hosts.map(({ name }) => name);
      await keepDrainsInViews(tx.db, names);
      await deleteStateOf(tx.db, names);
      // Autoscaling may never use a name again, and would fill the table.
      await forgetIssued(hosts.flatMap(({ name, ephemeralMs }) => (ephemeralMs ? name : [])));
      await noteRemovalInRuns(tx, hosts);
      await dropUnusedConditions(tx);
      await markConditionsStale(tx);
    },

    /** No host may be called `to`. `edit` gets the host under its new name, and may change more of it. */
    async rename(from: string, to: string, edit: (host: Host) => void): Promise<Host> {
      await renameInRuns(tx, from, to);
      await moveRowsOf(tx.db, from, to);
      const fleet_ticket = await drawFleetTicket(tx);
      return editAt('whole', [to], async (hosts) => {
        const host = Object.assign(hosts.get(to), { name: to });
        await upsert(tx.db, 'former_names', ['host'], [{ host: from, enrolment: host.enrolment, fleet_ticket }]);
        hosts.markFleetChanged(host);
        edit(host);
        return host;
      });
    },
  };
};

// Format 2 splits the one record of each host, and of each plan, into rows, and adds the views of staged inputs. This file
// describes both formats in its own terms, and uses none of the server's types: it must do the same in every later release.

import { type Kysely, sql } from 'kysely';
import { runScript } from '../rows.ts';
import type { ColumnTypes, Database } from '../tables.ts';
import { type HoldingInFormat1, laggingIn, UnprovenPolicies } from './format-2-rollouts.ts';
import { runTables } from './format-2-runs.ts';

type Row = Record<string, string | number | null>;
type AnyDatabase = Kysely<Record<string, Row>>;

/** The members that the migration looks into. Whatever else a record has is carried over as it is. */
interface HostInFormat1 extends Record<string, unknown> {
  labels: Record<string, string>;
  ahead?: { held?: unknown; stranger: boolean; resync: boolean };
  desired: {
    version: number;
    holds: object[];
    holdings: HoldingInFormat1[];
  };
  report?: {
    agent: { catalog?: { version: number }; holds: { resource?: string }[]; problems: { fatal: boolean }[] };
    policies: { namespace: string; policy: string; status: string; resources: { status: string }[] }[];
  };
}

const tables = ({ key, clustered }: ColumnTypes): string => `
  create table host_identities (host ${key} primary key, enrolment ${key} not null, record text not null) ${clustered};
  create table host_connections (
    host ${key} primary key, server text, ephemeral_ms bigint, record text not null) ${clustered};
  create table former_names (host ${key} primary key, enrolment ${key} not null, fleet_ticket bigint not null);
  create table decommissions (enrolment ${key} primary key, host ${key} not null, confirmed_at bigint, record text not null);
  create table host_catalogs (
    host ${key} primary key, dirty_since bigint not null, dirty_until bigint not null, fleet_ticket bigint not null,
    fleet_read bigint, wake_at bigint, changed_in bigint not null, record text not null) ${clustered};
  create table host_states (host ${key} primary key, state text not null, record text not null) ${clustered};
  create table host_assignments (
    host ${key} not null, namespace ${key} not null, record text not null, primary key (host, namespace));
  create table host_reports (
    host ${key} not null, namespace ${key} not null, policy ${key} not null, position bigint not null,
    clean bigint not null, drifted bigint not null, record text not null,
    primary key (host, namespace, policy)) ${clustered};
  create table host_labels (
    host ${key} not null, key ${key} not null, value ${key} not null, primary key (host, key)) ${clustered};
  create table host_policies (
    host ${key} not null, namespace ${key} not null, policy ${key} not null,
    primary key (host, namespace, policy)) ${clustered};
  create table host_updates (host ${key} primary key, record text not null);
  create table drains (
    host ${key} primary key, draining bigint not null, complete bigint not null, ticket bigint not null) ${clustered};
  create table departed_drains (host ${key} primary key) ${clustered};
  create table drain_readers (
    host ${key} not null, namespace ${key} not null, of_fleet bigint not null, settled bigint not null,
    ticket bigint not null, primary key (host, namespace)) ${clustered};
  create table host_reboots (
    host ${key} not null, namespace ${key} not null, policy ${key} not null, holds bigint not null, wants bigint not null,
    asked_at bigint not null, due_at bigint, primary key (host, namespace, policy)) ${clustered};
  create table fleet_layers (
    namespace ${key} not null, layer ${key} not null, host ${key} not null, digest text not null, record text not null,
    primary key (namespace, layer, host));
  create table plan_headers (
    id ${key} primary key, namespace ${key} not null, created_at bigint not null, record text not null);
  create table plan_hosts (plan ${key} not null, host ${key} not null, record text not null, primary key (plan, host))`;

const indexes = `
  create index host_identities_by_enrolment on host_identities (enrolment);
  create index former_names_by_enrolment on former_names (enrolment);
  create index host_connections_by_server on host_connections (server);
  create index host_connections_away on host_connections (host) where server is null and ephemeral_ms is not null;
  create index host_catalogs_dirty on host_catalogs (dirty_since) where dirty_since > 0;
  create index host_catalogs_by_fleet_ticket on host_catalogs (fleet_ticket);
  create index host_catalogs_reading_fleet on host_catalogs (fleet_read) where fleet_read is not null;
  create index host_catalogs_to_wake on host_catalogs (wake_at) where wake_at is not null;
  create index drains_open on drains (ticket) where complete = 0;
  create index drain_readers_unsettled on drain_readers (host) where settled = 0;
  create index host_states_by_state on host_states (state);
  create index host_assignments_by_namespace on host_assignments (namespace, host);
  create index host_reports_unclean on host_reports (host) where clean = 0;
  create index host_reports_drifted on host_reports (host) where drifted = 1;
  create index host_reboots_held on host_reboots (host) where holds = 1;
  create index host_reboots_queue on host_reboots (namespace, policy, holds desc, asked_at, host) where wants = 1;
  create index host_reboots_due on host_reboots (due_at) where due_at is not null;
  create index host_labels_by_value on host_labels (key, value, host);
  create index host_policies_by_policy on host_policies (policy, namespace, host)`;

/** In format 1 a host was `paused` as soon as a hold was set. Now an offline one must have reported the catalog with that hold. */
function stateInFormat2(
  state: Row[string],
  server: Row[string],
  { desired, report }: Pick<HostInFormat1, 'desired' | 'report'>,
): Row[string] {
  if (state !== 'paused' || server !== null || !report) return state;
  const { catalog, holds, problems } = report.agent;
  if ((catalog?.version ?? 0) >= desired.version || holds.some(({ resource }) => resource === undefined)) return state;
  return problems.some(({ fatal }) => fatal) ? 'failed' : 'pending';
}

function rowsOfHost(
  { name: host = null, state = null, server = null, marks: _marks, record, ...tickets }: Row,
  unproven: UnprovenPolicies,
): Record<string, Row[]> {
  const { desired, decisions, changedIn, report, seq, issuedAt, ...rest } = JSON.parse(String(record)) as HostInFormat1;
  const { server: _server, epoch, connection, process, since, agentVersion, types, ...identity } = rest;
  const { holdings, ...catalog } = desired;
  // Format 1 doesn't say which catalog first had a hold. Only the latest is sure to have it.
  catalog.holds = desired.holds.map((hold) => ({ ...hold, since: desired.version }));
  const ahead = identity.ahead && {
    catalog: identity.ahead.held,
    unknownHost: identity.ahead.stranger,
    resync: identity.ahead.resync,
  };
  const placements = holdings.map((holding) => {
    const { assignments: _assignments, previous: _previous, ...outline } = holding;
    return { ...outline, lagging: laggingIn(holding) };
  });
  for (const holding of holdings) unproven.count(holding);
  const json = JSON.stringify;
  return {
    host_identities: [{ host, enrolment: String(identity.enrolment), record: json({ ...identity, ahead }) }],
    host_connections: [
      { host, server, record: json({ server, epoch, connection, process, since, agentVersion, types }) },
    ],
    host_catalogs: [{ host, ...tickets, record: json({ desired: { ...catalog, placements }, decisions, changedIn }) }],
    host_states: [
      {
        host,
        state: stateInFormat2(state, server, { desired, report }),
        record: json({ seq, issuedAt, agent: report?.agent }),
      },
    ],
    host_assignments: holdings.map(({ namespace, assignments, previous }) => ({
      host,
      namespace,
      record: json({ namespace, assignments, previous }),
    })),
    host_reports: (report?.policies ?? []).map((each, position) => ({
      ...{ host, namespace: each.namespace, policy: each.policy, position },
      clean: Number(each.status === 'converged' && each.resources.length === 0),
      drifted: Number(each.resources.some(({ status }) => status === 'drifted' || status === 'flapping')),
      record: json(each),
    })),
    host_labels: Object.entries(identity.labels).map(([key, value]) => ({ host, key, value })),
    host_policies: holdings.flatMap(({ namespace, assignments }) =>
      assignments.map(({ policy }) => ({ host, namespace, policy })),
    ),
  };
}

interface PlanInFormat1 {
  plan: Record<string, (string | { name?: string; host?: string })[] | undefined>;
}

function rowsOfPlan({ record, ...columns }: Row): Record<string, Row[]> {
  const stored = JSON.parse(String(record)) as PlanInFormat1;
  const byHost = new Map<string, Record<string, unknown[]>>();
  for (const list of ['hosts', 'unanswered', 'failures', 'offline', 'ahead', 'blocked']) {
    for (const entry of stored.plan[list] ?? []) {
      const host = typeof entry === 'string' ? entry : String(entry.name ?? entry.host);
      const lists = byHost.get(host);
      byHost.set(host, { ...lists, [list]: [...(lists?.[list] ?? []), entry] });
    }
    stored.plan[list] = [];
  }
  return {
    plan_headers: [{ ...columns, record: JSON.stringify(stored) }],
    plan_hosts: [...byHost].map(([host, lists]) => ({ plan: String(columns.id), host, record: JSON.stringify(lists) })),
  };
}

const rowsPerInsert = 256;

/** Replaces each row of a table with the rows that `split` makes of it, with only `rowsPerRead` of them in memory. */
async function splitRows(
  db: AnyDatabase,
  from: { table: string; key: string; rowsPerRead: number },
  split: (row: Row) => Record<string, Row[]>,
): Promise<void> {
  const pages = db.selectFrom(from.table).selectAll().orderBy(from.key).limit(from.rowsPerRead);
  for (let page = await pages.execute(); page.length > 0; ) {
    const parts = page.map(split);
    for (const table of Object.keys(parts[0] ?? {})) {
      const rows = parts.flatMap((part) => part[table] ?? []);
      while (rows.length > 0) await db.insertInto(table).values(rows.splice(0, rowsPerInsert)).execute();
    }
    page = await pages.where(from.key, '>', page.at(-1)?.[from.key] ?? '').execute();
  }
  await sql`drop table ${sql.id(from.table)}`.execute(db);
}

/**
 * No new table takes the name of an old one. So whatever a server of format 1 goes on to try with a host or a plan
 * fails, and takes its whole transaction with it.
 */
export async function toFormat2(db: Database, types: ColumnTypes): Promise<void> {
  await runScript(db, tables(types));
  const unproven = new UnprovenPolicies();
  await splitRows(db as unknown as AnyDatabase, { table: 'hosts', key: 'name', rowsPerRead: 32 }, (row) =>
    rowsOfHost(row, unproven),
  );
  await unproven.save(db);
  await splitRows(db as unknown as AnyDatabase, { table: 'plans', key: 'id', rowsPerRead: 1 }, rowsOfPlan);
  await runScript(db, indexes);
  await runScript(db, runTables(types));
}

// How a host is stored. What changes at different rates is in different rows:
//
//   host_identities   its keys, labels and notices      rarely
//   host_connections  its connection and its agent      when it connects or disconnects
//   host_catalogs     its catalog and its dirty mark    when an input changes, and when the reconciler has decided
//   host_assignments  its policies, by namespace        when one of that namespace changes
//   host_states       its `seq` and its status          with each checkpoint, and when the status changes
//   host_reports      a report for each policy          when that policy's report changes
//
// One statement reads all the rows of a host, so a reader never sees half of a write.

import type { HostStatus } from '@trueup/shared/api/hosts';
import type { AgentReport, PolicyReport } from '@trueup/shared/protocol/report';
import { type Expression, type SqlBool, sql } from 'kysely';
import { type Host, type HostHead, type HostSummary, isClean, isDrift, type Placement } from '../../model/host.ts';
import type { Database, Tickets } from '../tables.ts';

export interface Depths {
  head: HostHead;
  summary: HostSummary;
  whole: Host;
}
export type Depth = keyof Depths;

/** The JSON of the rows that every host has one of. */
export interface HostRecords {
  identity: string;
  connection: string;
  catalog: string;
  state: string;
}

export interface SelectedHost extends HostRecords, Tickets {
  host: string;
  facts?: string | null;
  reports?: string | null;
  /** A line for each namespace. */
  assignments?: string | null;
}

// With joins in place of subqueries, PostgreSQL would often scan a whole table for a batch of hosts.
const recordIn = (table: string): string => `(select record from ${table} where host = host_catalogs.host)`;
// An aggregate that sorts would cost more than the rest of the query, so each report comes with its position.
const reportsWhere = (condition: string): string =>
  `(select string_agg('[' || position || ',' || record || ']', ',') from host_reports where ${condition}) as reports`;

const head = `host, dirty_since, dirty_until, fleet_ticket, fleet_read, record as catalog,
  ${recordIn('host_identities')} as identity, ${recordIn('host_connections')} as connection,
  ${recordIn('host_states')} as state`;
const columns = {
  head,
  headAndFacts: `${head}, (select facts from host_facts where host = host_catalogs.host) as facts`,
  summary: `${head}, ${reportsWhere('host = host_catalogs.host and clean = 0')}`,
  whole: `${head}, ${reportsWhere('host = host_catalogs.host')},
    (select string_agg(record, '\n') from host_assignments where host = host_catalogs.host) as assignments`,
};

export async function selectHosts(
  db: Database,
  depth: keyof typeof columns,
  where: Expression<SqlBool>,
  order: Expression<unknown> = sql`order by host`,
): Promise<SelectedHost[]> {
  const query = sql<SelectedHost>`select ${sql.raw(columns[depth])} from host_catalogs where ${where} ${order}`;
  return (await query.execute(db)).rows;
}

type Assignments = Pick<Placement, 'namespace' | 'assignments' | 'previous'>;

export const linesOf = (text: string | null | undefined): string[] => text?.split('\n') ?? [];

/** The record in `host_states`. */
export interface StateRecord extends Pick<HostHead, 'seq' | 'issuedAt'> {
  agent?: AgentReport;
  /** A copy of `statusOf`, so that a page of hosts reads one short row each. A migration may leave it out. */
  status?: HostStatus;
}

/** Gives a host of the depth at which the row was selected, and the status that was stored with it. */
export function decodeHost<Shape extends HostHead>(row: SelectedHost): { host: Shape; status?: HostStatus } {
  const { seq, issuedAt, agent, status } = JSON.parse(row.state) as StateRecord;
  const host = JSON.parse(row.identity) as Host;
  Object.assign(host, JSON.parse(row.connection), JSON.parse(row.catalog), { seq, issuedAt });
  if (agent && row.reports !== undefined) {
    const reports = JSON.parse(`[${row.reports ?? ''}]`) as [position: number, report: PolicyReport][];
    host.report = { agent, policies: reports.sort(([a], [b]) => a - b).map(([, report]) => report) };
  }
  for (const line of linesOf(row.assignments)) {
    const part = JSON.parse(line) as Assignments;
    Object.assign(host.desired.placements.find(({ namespace }) => namespace === part.namespace) ?? {}, part);
  }
  return { host: host as HostHead as Shape, status };
}

export function encodeHost(host: HostSummary, status: HostStatus): HostRecords {
  const { desired, decisions, changedIn, report, seq, issuedAt, ...rest } = host as Host;
  const { server, epoch, connection, process, since, agentVersion, types, features, ...identity } = rest;
  const placements = desired.placements.map(
    ({ assignments: _assignments, previous: _previous, ...outline }) => outline,
  );
  return {
    identity: JSON.stringify(identity),
    connection: JSON.stringify({ server, epoch, connection, process, since, agentVersion, types, features }),
    catalog: JSON.stringify({ desired: { ...desired, placements }, decisions, changedIn }),
    state: JSON.stringify({ seq, issuedAt, agent: report?.agent, status } satisfies StateRecord),
  };
}

export function encodeAssignments({ namespace, assignments, previous }: Assignments): string {
  return JSON.stringify({ namespace, assignments, previous });
}

/** A policy's report as it is stored. A checkpoint passes those that it doesn't replace along without parsing them. */
export interface StoredReport {
  namespace: string;
  policy: string;
  clean: number;
  drifted: number;
  record: string;
}

export function encodeReport(report: PolicyReport): StoredReport {
  const { namespace, policy, resources } = report;
  const flags = { clean: Number(isClean(report)), drifted: Number(resources.some(isDrift)) };
  return { namespace, policy, ...flags, record: JSON.stringify(report) };
}

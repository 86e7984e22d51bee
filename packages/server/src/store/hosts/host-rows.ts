// How a host is stored. What changes at different rates is in different rows:
//
//   host_identities   its keys, labels and notices      rarely
//   host_connections  its connection and its agent      when it connects or disconnects
//   host_catalogs     its catalog and its dirty mark    when an input changes, and when the reconciler has decided
//   host_assignments  its policies, by namespace        when one of that namespace changes
//   host_states       its state and its `seq`           with each checkpoint
//   host_reports      a report for each policy          when that policy's report changes
//
// One statement reads all the rows of a host, so a reader never sees half of a write.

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
  progress: string;
}

export interface SelectedHost extends HostRecords, Tickets {
  host: string;
  facts?: string | null;
  /** These two have a line for each row. */
  reports?: string | null;
  assignments?: string | null;
}

// With joins in place of subqueries, PostgreSQL would often scan a whole table for a batch of hosts.
const recordIn = (table: string): string => `(select record from ${table} where host = c.host)`;
const linesIn = (table: string, order: string, condition = ''): string =>
  `(select string_agg(record, '\n' order by ${order}) from ${table} where host = c.host ${condition})`;

const head = `host, dirty_since, dirty_until, fleet_ticket, fleet_read, record as catalog,
  ${recordIn('host_identities')} as identity, ${recordIn('host_connections')} as connection,
  ${recordIn('host_states')} as progress`;
const columns = {
  head,
  headAndFacts: `${head}, (select facts from host_facts where host = c.host) as facts`,
  summary: `${head}, ${linesIn('host_reports', 'position', 'and clean = 0')} as reports`,
  whole: `${head}, ${linesIn('host_reports', 'position')} as reports, ${linesIn('host_assignments', 'namespace')} as assignments`,
};

export async function selectHosts(
  db: Database,
  depth: keyof typeof columns,
  where: Expression<SqlBool>,
  order: Expression<unknown> = sql`order by host`,
): Promise<SelectedHost[]> {
  const query = sql<SelectedHost>`select ${sql.raw(columns[depth])} from host_catalogs as c where ${where} ${order}`;
  return (await query.execute(db)).rows;
}

type Assignments = Pick<Placement, 'namespace' | 'assignments' | 'previous'>;

export const linesOf = (text: string | null | undefined): string[] => text?.split('\n') ?? [];

/** Gives a host of the depth at which the row was selected, and the state that was stored with it. */
export function decodeHost<Shape extends HostHead>(row: SelectedHost): { host: Shape; state: string } {
  const { state, agent, ...progress } = JSON.parse(row.progress) as { state: string; agent?: AgentReport };
  const host: Host = Object.assign(
    JSON.parse(row.identity),
    JSON.parse(row.connection),
    JSON.parse(row.catalog),
    progress,
  );
  if (agent && row.reports !== undefined) {
    host.report = { agent, policies: linesOf(row.reports).map((line) => JSON.parse(line) as PolicyReport) };
  }
  for (const line of linesOf(row.assignments)) {
    const part = JSON.parse(line) as Assignments;
    Object.assign(host.desired.placements.find(({ namespace }) => namespace === part.namespace) ?? {}, part);
  }
  return { host: host as HostHead as Shape, state };
}

export function encodeHost(host: HostSummary, state: string): HostRecords {
  const { desired, decisions, changedIn, report, seq, issuedAt, ...rest } = host as Host;
  const { server, epoch, connection, process, since, agentVersion, types, ...identity } = rest;
  const placements = desired.placements.map(
    ({ assignments: _assignments, previous: _previous, ...outline }) => outline,
  );
  return {
    identity: JSON.stringify(identity),
    connection: JSON.stringify({ server, epoch, connection, process, since, agentVersion, types }),
    catalog: JSON.stringify({ desired: { ...desired, placements }, decisions, changedIn }),
    progress: JSON.stringify({ state, seq, issuedAt, agent: report?.agent }),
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

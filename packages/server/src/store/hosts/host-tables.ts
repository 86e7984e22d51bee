// What becomes of a host's rows when it is removed or renamed. Every table with a column `host` must be listed here: the
// type checker insists on that for tables.ts, and a test for the database's own schema.

import { sql } from 'kysely';
import { chunks } from '../chunks.ts';
import { oneOf } from '../rows.ts';
import type { Database, Tables } from '../tables.ts';

type TableOfHosts = { [Table in keyof Tables]: 'host' extends keyof Tables[Table] ? Table : never }[keyof Tables];

type Rule =
  /** Part of the host. It is deleted with the host, and follows a rename. */
  | { is: 'state' }
  /**
   * What happened to the host. It outlives the host, and follows a rename. `key` has the other columns of a unique key:
   * where an earlier host of the new name has left the same key, that row stays and the renamed host's keeps its old name.
   */
  | { is: 'history'; key?: string[] }
  /** It is about the name as it was then, and neither a removal nor a rename touches it. */
  | { is: 'record' };

const state = { is: 'state' } as const;
const record = { is: 'record' } as const;

export const hostTables: Record<TableOfHosts, Rule> = {
  host_identities: state,
  host_connections: state,
  host_catalogs: state,
  host_states: state,
  host_assignments: state,
  host_reports: state,
  host_labels: state,
  host_policies: state,
  host_reboots: state,
  host_facts: state,
  host_packages: state,
  host_updates: state,
  host_values: state,
  ran_once: state,
  blocked: state,
  targets: state,
  drains: state,
  drain_readers: state,

  issued: { is: 'history', key: ['id'] },
  operations: { is: 'history', key: ['id'] },
  events: { is: 'history' },
  rollout_hosts: { is: 'history', key: ['rollout'] },

  audit: record,
  plan_hosts: record,
  revocations: record,
  former_names: record,
  decommissions: record,
  // A stored view of the fleet learns of a removal or a rename in a round of inputs, like of any other change.
  fleet_layers: record,
  departed_drains: record,
  // These belong to an enrolment and not to a name, so store/runs.ts sees to them.
  run_hosts: record,
};

export async function deleteStateOf(db: Database, hosts: readonly string[]): Promise<void> {
  for (const [table, { is }] of Object.entries(hostTables)) {
    if (is !== 'state') continue;
    for (const some of chunks(hosts)) await sql`delete from ${sql.id(table)} where ${oneOf('host', some)}`.execute(db);
  }
}

/** Changes only the column. A name inside a row's record is the caller's to change. */
export async function moveRowsOf(db: Database, from: string, to: string): Promise<void> {
  for (const [table, rule] of Object.entries(hostTables)) {
    if (rule.is === 'record') continue;
    const rows = sql.id(table);
    const sameKey =
      (rule.is === 'history' && rule.key?.map((name) => sql`other.${sql.id(name)} = ${rows}.${sql.id(name)}`)) || [];
    const taken = sql`select 1 from ${rows} as other where other.host = ${to} and ${sql.join(sameKey, sql` and `)}`;
    const isFree = sameKey.length > 0 ? sql`not exists (${taken})` : sql`1 = 1`;
    await sql`update ${rows} set host = ${to} where host = ${from} and ${isFree}`.execute(db);
  }
}

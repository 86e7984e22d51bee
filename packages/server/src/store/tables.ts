import type { Generated, Kysely } from 'kysely';

// Columns that hold JSON are text, and flags are 0 or 1, so that one set of queries serves both databases.

/** What the two databases spell differently in a table's definition. */
export interface ColumnTypes {
  /** A primary key that counts up and is never used twice. */
  serial: string;
  bytes: string;
  /** Text that sorts by its bytes. */
  key: string;
  /** Follows a table of short rows, so that they are stored in the order of their primary key. */
  clustered: string;
}

export interface Tables {
  settings: { name: string; value: string };
  counters: { name: string; value: number };
  servers: { id: string; renewals: number };
  addresses: { url: string; seen_at: number };
  parcels: { id: Generated<number>; recipient: string; sealed: string };
  claims: { key: string; claimed_at: number };
  webhooks: { name: string; record: string };
  namespaces: { name: string; record: string };
  revisions: { namespace: string; number: number; record: string };
  plan_headers: { id: string; namespace: string; created_at: number; record: string };
  plan_hosts: { plan: string; host: string; record: string };
  blob_chunks: { digest: string; position: number; bytes: Uint8Array };
  rendered: { digest: string; body: string; sealed: number; blobs: string };
  rollouts: { id: number; namespace: string; state: string; record: string };
  rollout_hosts: { rollout: number; host: string; rank: number; step: number; status: string; detail: string };
  runs: RunRow;
  run_hosts: RunHostColumns;
  /** Hosts that should hold another revision than their namespace's last completed one. */
  targets: { namespace: string; host: string; revision: number };
  fleet_layers: { namespace: string; layer: string; host: string; digest: string; record: string };
  host_identities: { host: string; enrolment: string; record: string };
  host_connections: { host: string; server: string | null; ephemeral_ms: number | null; record: string };
  /** Names that hosts had before a rename. To `fleet()`, such a host has left. */
  former_names: { host: string; enrolment: string; fleet_ticket: number };
  decommissions: { enrolment: string; host: string; confirmed_at: number | null; record: string };
  host_catalogs: CatalogRow;
  host_states: { host: string; state: string; record: string };
  host_assignments: { host: string; namespace: string; record: string };
  host_reports: ReportRow;
  /** These two exist to be filtered on. They repeat what `host_identities` and `host_assignments` say. */
  host_labels: { host: string; key: string; value: string };
  host_policies: { host: string; namespace: string; policy: string };
  /** These two repeat what `host_identities` and `host_catalogs` say of draining. */
  drains: { host: string; draining: number; complete: number; ticket: number };
  drain_readers: { host: string; namespace: string; of_fleet: number; settled: number; ticket: number };
  host_reboots: RebootRow;
  /** The names of draining hosts that were removed, while a stored view of the fleet still has them. */
  departed_drains: { host: string };
  host_facts: { host: string; facts: string };
  host_packages: { host: string; packages: string };
  host_updates: { host: string; record: string };
  host_values: { host: string; namespace: string; key: string; value: string; sealed: number; updated_at: number };
  issued: { host: string; id: string; version: number };
  revocations: { enrolment: string; host: string; fleet_ticket: number; revoked_at: number };
  operations: OperationRow;
  ran_once: { host: string; once: string; outcome: 'succeeded' | 'unknown' };
  blocked: BlockedRow;
  conditions: { token: string; awaited: string; stale: number; record: string };
  events: EventRow;
  secrets: { namespace: string; name: string; version: number; value: string; created_at: number; deleted: number };
  join_tokens: { id: string; hash: string; expires_at: number; used: number; record: string };
  api_tokens: { id: string; hash: string; record: string };
  audit: AuditRow;
}

/** Where a host stands in the reconciler's queue. A ticket is a number that orders writes: see `ticketOf`. */
export interface Tickets {
  /** Tickets of the oldest and the newest change that its catalog doesn't reflect yet; 0 if there is none. */
  dirty_since: number;
  dirty_until: number;
  /** The ticket of its last change that `fleet()` can see. */
  fleet_ticket: number;
  /** If its catalog read `fleet()`: the ticket of the newest change that it saw. */
  fleet_read: number | null;
}

export interface CatalogRow extends Tickets {
  host: string;
  /** When the first of its holds expires. */
  wake_at: number | null;
  changed_in: number;
  record: string;
}

export interface ReportRow {
  host: string;
  namespace: string;
  policy: string;
  /** Keeps the host's reports in the order in which it sent them. */
  position: number;
  clean: number;
  drifted: number;
  record: string;
}

export interface RunRow {
  id: string;
  number: number;
  namespace: string;
  task: string | null;
  client_key: string | null;
  state: string;
  /** When it expires, unless it has stopped. */
  due_at: number | null;
  ended_at: number | null;
  record: string;
}

export interface RunHostColumns {
  run: string;
  enrolment: string;
  host: string;
  tier: number;
  phase: string;
  status: string;
  due_at: number | null;
  position: number | null;
  record: string;
  output: string | null;
}

export interface RebootRow {
  host: string;
  namespace: string;
  policy: string;
  /** Whether the host has the policy's turn, and whether it could use one now. Both hold if it needs its turn again. */
  holds: number;
  wants: number;
  asked_at: number;
  /** When its turn is to be ended, or its deadline passes. */
  due_at: number | null;
}

export interface OperationRow {
  position: Generated<number>;
  host: string;
  id: string;
  namespace: string;
  resource: string;
  cause: string;
  outcome: string;
  stored_at: number;
  record: string;
}

export interface BlockedRow {
  namespace: string;
  policy: string;
  host: string;
  /** Names the condition that it waits for, under one revision. */
  token: string | null;
  record: string;
}

export interface EventRow {
  id: Generated<number>;
  at: number;
  type: string;
  host: string | null;
  namespace: string | null;
  record: string;
}

export interface AuditRow {
  id: Generated<number>;
  at: number;
  actor: string | null;
  token_id: string | null;
  namespace: string | null;
  host: string | null;
  action: string;
  outcome: string;
  record: string;
}

export type Database = Kysely<Tables>;

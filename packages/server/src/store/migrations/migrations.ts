import { TrueupError } from '@trueup/shared/errors';
import { sql } from 'kysely';
import { runScript } from '../rows.ts';
import type { ColumnTypes, Database } from '../tables.ts';
import { toFormat2 } from './format-2.ts';

/** Numbered from 1. A released one is never edited. */
const migrations: ((db: Database, types: ColumnTypes) => Promise<void>)[] = [
  (db, { serial, bytes, key }) =>
    runScript(
      db,
      `
    create table settings (name ${key} primary key, value text not null);
    create table counters (name ${key} primary key, value bigint not null);
    create table servers (id ${key} primary key, renewals bigint not null);
    create table addresses (url ${key} primary key, seen_at bigint not null);
    create table parcels (id ${serial}, recipient ${key} not null, sealed text not null);
    create table claims (key ${key} primary key, claimed_at bigint not null);
    create table webhooks (name ${key} primary key, record text not null);
    create table namespaces (name ${key} primary key, record text not null);
    create table revisions (
      namespace ${key} not null, number bigint not null, record text not null, primary key (namespace, number));
    create table plans (
      id ${key} primary key, namespace ${key} not null, created_at bigint not null, record text not null);
    create table blob_chunks (
      digest ${key} not null, position bigint not null, bytes ${bytes} not null, primary key (digest, position));
    create table rendered (
      digest ${key} primary key, sealed bigint not null, blobs text not null, body text not null);

    create table rollouts (id bigint primary key, namespace ${key} not null, state text not null, record text not null);
    create index rollouts_by_namespace on rollouts (namespace, id);
    create index rollouts_by_state on rollouts (state);
    create table rollout_hosts (
      rollout bigint not null, host ${key} not null, rank bigint not null, step bigint not null,
      status text not null, detail text not null, primary key (rollout, host));
    create table targets (
      host ${key} not null, namespace ${key} not null, revision bigint not null, primary key (host, namespace));

    create table hosts (
      name ${key} primary key, state text not null, server text,
      dirty_since bigint not null, dirty_until bigint not null, fleet_ticket bigint not null, fleet_read bigint,
      wake_at bigint, changed_in bigint not null, marks text not null, record text not null);
    create index hosts_dirty on hosts (dirty_since) where dirty_since > 0;
    create index hosts_by_fleet_ticket on hosts (fleet_ticket);
    create index hosts_reading_fleet on hosts (fleet_read) where fleet_read is not null;
    create index hosts_to_wake on hosts (wake_at) where wake_at is not null;
    create table host_facts (host ${key} primary key, facts text not null);
    create table host_packages (host ${key} primary key, packages text not null);
    create table host_values (
      host ${key} not null, namespace ${key} not null, key ${key} not null, value text not null,
      sealed bigint not null, updated_at bigint not null, primary key (host, namespace, key));
    create table issued (host ${key} not null, id ${key} not null, version bigint not null, primary key (host, id));
    create table revocations (
      enrolment ${key} primary key, host ${key} not null, fleet_ticket bigint not null, revoked_at bigint not null);
    create index revocations_by_fleet_ticket on revocations (fleet_ticket);

    create table operations (
      position ${serial}, host ${key} not null, id ${key} not null, namespace ${key} not null, resource text not null,
      cause text not null, outcome text not null, stored_at bigint not null, record text not null, unique (host, id));
    create index operations_of_drift on operations (stored_at) where cause = 'drift';
    create table ran_once (host ${key} not null, once ${key} not null, outcome text not null, primary key (host, once));

    create table blocked (
      namespace ${key} not null, policy ${key} not null, host ${key} not null, token ${key}, record text not null,
      primary key (namespace, policy, host));
    create index blocked_by_host on blocked (host);
    create index blocked_by_token on blocked (token) where token is not null;
    create table conditions (token ${key} primary key, awaited ${key} not null, stale bigint not null, record text not null);

    create table events (
      id ${serial}, at bigint not null, type text not null, host ${key}, namespace ${key}, record text not null);
    create index events_by_host on events (host, id);

    create table audit (
      id ${serial}, at bigint not null, actor text, token_id text, namespace text, host text, action text not null,
      outcome text not null, record text not null);

    create table secrets (
      namespace ${key} not null, name ${key} not null, version bigint not null, value text not null,
      created_at bigint not null, deleted bigint not null, primary key (namespace, name, version));
    create table join_tokens (
      id ${key} primary key, hash ${key} not null unique, expires_at bigint not null, used bigint not null,
      record text not null);
    create table api_tokens (id ${key} primary key, hash ${key} not null unique, record text not null)`,
    ),
  toFormat2,
];

export const storeFormat = migrations.length;

export function refuseNewerFormat(format: number, what = 'The store'): void {
  if (format <= storeFormat) return;
  throw new TrueupError(
    'store-too-new',
    `${what} has format ${format}, and this release reads up to ${storeFormat}. Run a newer release.`,
  );
}

/** 0 for a database that holds no store. */
export async function formatOf(db: Database): Promise<number> {
  await sql`create table if not exists migrations (number bigint primary key)`.execute(db);
  const { rows } = await sql<{ number: number | null }>`select max(number) as number from migrations`.execute(db);
  return rows[0]?.number ?? 0;
}

/** Brings the store up to a format. The caller holds the write lock and a transaction. */
export async function migrate(db: Database, types: ColumnTypes, format = storeFormat): Promise<void> {
  const applied = await formatOf(db);
  refuseNewerFormat(applied);
  for (const [index, migration] of migrations.slice(0, format).entries()) {
    if (index < applied) continue;
    await migration(db, types);
    await sql`insert into migrations (number) values (${index + 1})`.execute(db);
  }
}

import type { ColumnTypes } from '../tables.ts';

/** A host's output is the last column, so that SQLite reads the others without it. */
export const runTables = ({ key }: ColumnTypes): string => `
  create table runs (
    id ${key} primary key, number bigint not null unique, namespace ${key} not null, task ${key}, client_key ${key},
    state text not null, due_at bigint, ended_at bigint, record text not null);
  create index runs_open on runs (due_at) where ended_at is null;
  create index runs_by_client_key on runs (client_key) where client_key is not null;
  create table run_hosts (
    run ${key} not null, enrolment ${key} not null, host ${key} not null, tier bigint not null, phase text not null,
    status text not null, due_at bigint, position bigint, record text not null, output text,
    primary key (run, enrolment));
  create index run_hosts_by_name on run_hosts (run, host);
  create index run_hosts_queued on run_hosts (run, tier, host) where phase = 'queued';
  create index run_hosts_preparing on run_hosts (run, host) where phase = 'preparing';
  create index run_hosts_open on run_hosts (host) where phase <> 'done';
  create index run_hosts_due on run_hosts (run, due_at) where due_at is not null;
  create index run_hosts_by_position on run_hosts (run, position) where position is not null`;

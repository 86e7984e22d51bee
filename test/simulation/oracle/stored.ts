import type { Host } from '@trueup/server/model/host';
import type { PolicyChange, RolloutRecord, Unproven } from '@trueup/server/model/rollout';
import type { RunHostRow, RunRecord } from '@trueup/server/model/run';
import type { TeamWish, Wish } from '../sites.ts';
import type { Database } from '../world/database.ts';

export interface StoredHost extends Host {
  state: string;
  isQueued: boolean;
  /** It changes each time that the host is queued. */
  queueTicket: number;
}

export interface StoredOperation {
  host: string;
  id: string;
  namespace: string;
  outcome: string;
  record: string;
}

export interface StoredParticipant {
  rollout: number;
  host: string;
  step: number;
  round?: number;
  status: string;
  changes: PolicyChange[];
}

export type StoredRunHost = RunHostRow & { stdout: string };

export const hasEnded = ({ state }: { state: string }) => state !== 'running' && state !== 'paused';

/** What is durable in the store, read with plain SQL. A new one is made at each commit, and shares what did not change. */
export interface Stored {
  hosts: Map<string, StoredHost>;
  facts: Map<string, { memory: number; address: string }>;
  tokens: Map<string, string>;
  revoked: Set<string>;
  issued: Set<string>;
  operations: StoredOperation[];
  blocked: { namespace: string; policy: string; host: string }[];
  hasStaleConditions: boolean;
  /** The completed revision, and the hosts that should hold another. */
  revision: number;
  targets: Map<string, number>;
  wishes: Map<number, Wish | undefined>;
  /** Oldest first. `rollout` is its last entry. */
  history: RolloutRecord[];
  rollout: RolloutRecord | undefined;
  catchUp: RolloutRecord | undefined;
  /** Whichever of those two is running or paused. */
  open: RolloutRecord | undefined;
  unproven: Unproven | undefined;
  /** An open round of staged inputs, and each change of inputs that is kept back. */
  inputs: RolloutRecord[];
  /** It changes with the views of the fleet that staged inputs keep. */
  viewsVersion: number | null;
  /** All of the above are the first namespace's. The second has no rollouts, blocked work or rollbacks. */
  teamRevision: number;
  teamWishes: Map<number, (TeamWish & { sealedSecret: string | undefined }) | undefined>;
  /** The latest apply or rollback of either. */
  latest: RolloutRecord | undefined;
  participants: StoredParticipant[];
  runs: Map<string, RunRecord>;
  runHosts: StoredRunHost[];
  /** The hosts that are draining, or that their readers have yet to take back. */
  drained: { host: string; draining: number }[];
}

type Row = Record<string, never>;

const hostTables = ['identities', 'connections', 'catalogs', 'states', 'assignments', 'reports'].map(
  (name) => `host_${name}`,
);

function readHosts(database: Database): Map<string, StoredHost> {
  const hosts = new Map();
  const rows = database.rows<Row>(`
    select host, state, dirty_since, dirty_until, i.record as identity, n.record as connection, c.record as catalog, s.record as report
    from host_identities i join host_connections n using (host) join host_catalogs c using (host) join host_states s using (host)
    order by host`);
  for (const { host, state, dirty_since, dirty_until, ...records } of rows) {
    const {
      agent,
      status: _status,
      ...fields
    } = Object.assign({}, ...Object.values(records).map((text) => JSON.parse(text)));
    hosts.set(host, {
      ...fields,
      report: agent && { agent, policies: [] },
      state,
      isQueued: dirty_since > 0,
      queueTicket: dirty_until,
    });
  }
  for (const { host, namespace, record } of database.rows<Row>('select * from host_assignments')) {
    Object.assign(placementOn(hosts.get(host), namespace), JSON.parse(record));
  }
  for (const { host, record } of database.rows<Row>('select host, record from host_reports order by position')) {
    hosts.get(host).report.policies.push(JSON.parse(record));
  }
  return hosts;
}

/** `written` names the tables that changed since `before`. `wishes` are by the digest of their site's file. */
export function readStored(
  database: Database,
  wishes: Map<string, Wish | TeamWish>,
  before?: { stored: Stored; written: Set<string> },
): Stored {
  const stored = { ...before?.stored } as Stored;
  function read<Key extends keyof Stored>(key: Key, table: string, query: string, make: (rows: Row[]) => unknown) {
    if (!before || before.written.has(table)) stored[key] = make(database.rows(query)) as Stored[Key];
  }
  const mapOf = (entry: (row: Row) => [unknown, unknown]) => (rows: Row[]) => new Map(rows.map(entry));
  const asIs = (rows: Row[]) => rows;

  if (!before || hostTables.some((table) => before.written.has(table))) stored.hosts = readHosts(database);
  read(
    'facts',
    'host_facts',
    'select host, facts from host_facts',
    mapOf((row) => [row.host, JSON.parse(row.facts)]),
  );
  read(
    'tokens',
    'host_values',
    'select host, value from host_values',
    mapOf((row) => [row.host, JSON.parse(row.value)]),
  );
  read('revoked', 'revocations', 'select host from revocations', (rows) => new Set(rows.map(({ host }) => host)));
  read('issued', 'issued', 'select id from issued', (rows) => new Set(rows.map(({ id }) => id)));
  read('operations', 'operations', 'select host, id, namespace, outcome, record from operations', asIs);
  read('blocked', 'blocked', 'select namespace, policy, host from blocked', asIs);
  read('hasStaleConditions', 'conditions', 'select 1 from conditions where stale > 0', (rows) => rows.length > 0);
  const revisions = `select record ->> '$.revision' as revision, record -> '$.unproven' as unproven,
    record ->> '$.staging.version' as views from namespaces order by name`;
  read('revision', 'namespaces', revisions, ([first]) => first.revision);
  read('unproven', 'namespaces', revisions, ([first]) => JSON.parse(first.unproven) ?? undefined);
  read('viewsVersion', 'namespaces', revisions, ([first]) => first.views);
  read('teamRevision', 'namespaces', revisions, ([, second]) => second.revision);
  read(
    'targets',
    'targets',
    'select host, revision from targets',
    mapOf((row) => [row.host, row.revision]),
  );
  read(
    'wishes',
    'revisions',
    `select number, record ->> '$.files[0].digest' as digest from revisions where namespace = 'default'`,
    mapOf((row) => [row.number, wishes.get(row.digest)]),
  );
  read(
    'teamWishes',
    'revisions',
    `select number, record ->> '$.files[0].digest' as digest,
       (select value from secrets where version = record ->> '$.secrets.key') as secret
     from revisions where namespace = 'team'`,
    mapOf((row) => [row.number, { ...wishes.get(row.digest), sealedSecret: row.secret }]),
  );
  if (!before || before.written.has('rollouts')) {
    const records = database
      .rows<Row>('select record from rollouts order by id')
      .map(({ record }) => JSON.parse(record));
    stored.history = records.filter(({ namespace, id }) => namespace === 'default' && id > 0);
    stored.rollout = stored.history.at(-1);
    stored.catchUp = records.find(({ beside }) => beside?.kind === 'catch-up');
    stored.open = [stored.rollout, stored.catchUp].find((record) => record && !hasEnded(record));
    stored.inputs = records.filter((record) => record.beside?.kind === 'inputs' && !hasEnded(record));
    stored.latest = records.at(-1);
  }
  read(
    'participants',
    'rollout_hosts',
    'select rollout, host, step, status, detail from rollout_hosts order by rollout, host',
    (rows) => rows.map(({ detail, ...row }) => ({ ...row, ...JSON.parse(detail) })),
  );
  read(
    'runs',
    'runs',
    'select id, record from runs order by number',
    mapOf((row) => [row.id, JSON.parse(row.record)]),
  );
  read(
    'runHosts',
    'run_hosts',
    `select run, host, phase, status, record, coalesce(output ->> '$.stdout', '') as stdout from run_hosts order by run, host`,
    (rows) => rows.map(({ record, ...row }) => ({ ...JSON.parse(record), ...row })),
  );
  read('drained', 'drains', 'select host, draining from drains order by host', asIs);
  return stored;
}

export const placementOn = (host: Host, namespace = 'default') =>
  host.desired.placements.find((placement) => placement.namespace === namespace);

export const targetOf = (stored: Stored, name: string) => stored.targets.get(name) ?? stored.revision;

export const hostsIn = ({ participants }: Stored, record: RolloutRecord | undefined) =>
  participants.filter(({ rollout }) => rollout === record?.id);

/** The revision of a policy that hosts with this target should have. One that failed on a late canary is withdrawn. */
export function wantedRevision({ unproven }: Stored, target: number, policy: string): number {
  const isWithdrawn = unproven?.withdrawn?.revision === target && unproven.withdrawn.policies.includes(policy);
  return isWithdrawn ? (unproven.policies.find(([name]) => name === policy)?.[1] ?? 0) : target;
}

/** Hosts that have told their facts, and that the store knows as its own. */
export function members({ hosts, facts }: Stored): StoredHost[] {
  return [...hosts.values()].filter(({ name, ahead }) => facts.has(name) && (!ahead?.unknownHost || ahead.resync));
}

export const membersWithRole = (stored: Stored, role: string) =>
  members(stored).filter(({ labels }) => labels.role === role);

/** It differs after each decision about the host, also in another history of the store. */
export const stateOf = ({ name, desired, decisions }: StoredHost) => `${name} ${desired.id} ${decisions}`;

import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import { limits } from '@trueup/shared/limits';
import { type Expression, type SqlBool, sql } from 'kysely';
import type { Scope } from '../model/reach.ts';
import {
  isTask,
  type Phase,
  type RunHostRow,
  type RunOutput,
  type RunRecord,
  type Standing,
  stateOfRun,
} from '../model/run.ts';
import { chunks, selectInChunks } from './chunks.ts';
import { advanceCounter } from './counters.ts';
import { findRow, matching, oneOf, parseRecord, rowsIn, upsert } from './rows.ts';
import type { Database, Tables } from './tables.ts';
import type { Write } from './write.ts';

// Phases are written into the queries, since a database uses a partial index only for a condition that it can see.

type SelectedRow = Omit<Tables['run_hosts'], 'output'>;

function decodeRow({ record, due_at, position, ...columns }: SelectedRow): RunHostRow {
  return Object.assign(JSON.parse(record), columns, { dueAt: due_at ?? undefined, position: position ?? undefined });
}

function encodeRow({ run, enrolment, host, tier, phase, status, dueAt, position, ...rest }: RunHostRow): SelectedRow {
  const record = JSON.stringify(rest);
  return { run, enrolment, host, tier, phase, status, due_at: dueAt ?? null, position: position ?? null, record };
}

async function selectRows(
  db: Database,
  where: Expression<unknown>,
  rest: Expression<unknown> = sql``,
): Promise<RunHostRow[]> {
  const query = sql<SelectedRow>`select run, enrolment, host, tier, phase, status, due_at, position, record
    from run_hosts where ${where} ${rest}`;
  return (await query.execute(db)).rows.map(decodeRow);
}

const inPhases = (phases: readonly Phase[]) => sql`phase in (${sql.join(phases.map((phase) => sql.lit(phase)))})`;
const isOpenFor = (hosts: string[]) => sql`phase <> 'done' and ${oneOf('host', hosts)}`;

export interface RunFilter {
  namespace?: string;
  task?: string;
  host?: string;
  /** It is a run of one of these. */
  tasks?: string[];
  state?: RunSummary['state'];
}

export const runReads = (db: Database) => ({
  async find(id: string): Promise<RunRecord | undefined> {
    const row = await findRow(db, 'runs', { id });
    return row && parseRecord(row);
  },

  async findByKey(namespace: string, key: string): Promise<RunRecord | undefined> {
    const row = await findRow(db, 'runs', { client_key: key, namespace });
    return row && parseRecord(row);
  },

  /** Newest first. */
  async list({ host, tasks, ...filter }: RunFilter, scope: Scope, before: number, limit: number): Promise<RunRecord[]> {
    let query = db.selectFrom('runs').select('record').where(matching(filter)).where(rowsIn(scope));
    if (tasks) query = query.where(oneOf('task', tasks));
    // The open ones have an index.
    if (filter.state === 'running') query = query.where('ended_at', 'is', null);
    if (host !== undefined)
      query = query.where(sql<SqlBool>`exists (select 1 from run_hosts where run = runs.id and host = ${host})`);
    const rows = await query.where('number', '<', before).orderBy('number', 'desc').limit(limit).execute();
    return rows.map(parseRecord<RunRecord>);
  },

  /** Those that have not ended, oldest first. */
  async open(filter: Pick<RunFilter, 'namespace' | 'task'> = {}): Promise<RunRecord[]> {
    const open = db
      .selectFrom('runs')
      .select('record')
      .where('ended_at', 'is', null)
      .where(matching({ ...filter }));
    return (await open.execute()).map(parseRecord<RunRecord>).sort((a, b) => a.number - b.number);
  },

  /** A page of those that have ended, newest first. */
  async ended(before = Number.MAX_SAFE_INTEGER): Promise<RunRecord[]> {
    const ended = db.selectFrom('runs').select('record').where('ended_at', 'is not', null).where('number', '<', before);
    return (await ended.orderBy('number', 'desc').limit(limits.largePrunedPerWrite).execute()).map(
      parseRecord<RunRecord>,
    );
  },

  async countOpen(): Promise<number> {
    const counted = db.selectFrom('runs').select(({ fn }) => fn.countAll<number>().as('runs'));
    return (await counted.where('ended_at', 'is', null).executeTakeFirstOrThrow()).runs;
  },

  /** The ids of the open runs that have expired, or that have a host to look at. */
  async due(now: number): Promise<string[]> {
    const { rows } = await sql<{ id: string; number: number }>`select id, number from runs where ended_at is null and
      (due_at <= ${now} or exists (select 1 from run_hosts where run = runs.id and due_at <= ${now}))`.execute(db);
    return rows.sort((a, b) => a.number - b.number).map(({ id }) => id);
  },

  dueHosts: (run: string, now: number): Promise<RunHostRow[]> =>
    selectRows(db, sql`run = ${run} and due_at <= ${now}`, sql`order by due_at, host`),

  /** The front of the queue, or of one tier's. */
  queue(run: string, tier: number | undefined, limit: number): Promise<RunHostRow[]> {
    const ofTier = tier === undefined ? sql`` : sql`and tier = ${tier}`;
    return selectRows(db, sql`run = ${run} and phase = 'queued' ${ofTier}`, sql`order by tier, host limit ${limit}`);
  },

  /** Whether a host of the `current` tier, or of one before `next`, is away and due by then. */
  async hasAway(run: string, [current, next]: [number, number], dueBy: number): Promise<boolean> {
    const where = sql`run = ${run} and due_at <= ${dueBy} and phase = 'away' and (tier = ${current} or tier < ${next})`;
    return (await selectRows(db, where, sql`limit 1`)).length > 0;
  },

  async runsPreparing(): Promise<string[]> {
    const query = sql<{ run: string }>`select distinct run from run_hosts where phase = 'preparing' order by run`;
    return (await query.execute(db)).rows.map(({ run }) => run);
  },

  preparing: (run: string, limit: number): Promise<RunHostRow[]> =>
    selectRows(db, sql`run = ${run} and phase = 'preparing'`, sql`order by host limit ${limit}`),

  /** This reads through all of the run's hosts. */
  inPhases: (run: string, phases: readonly Phase[]): Promise<RunHostRow[]> =>
    selectRows(db, sql`run = ${run} and ${inPhases(phases)}`, sql`order by host`),

  rowsOf: (run: string, enrolments: string[]): Promise<RunHostRow[]> =>
    selectInChunks(enrolments, (some) => selectRows(db, sql`run = ${run} and ${oneOf('enrolment', some)}`)),

  /** The rows of these hosts that are not `done`, in any run. */
  openRowsOf: (hosts: string[]): Promise<RunHostRow[]> =>
    selectInChunks(hosts, (some) => selectRows(db, isOpenFor(some))),

  /** Those of these hosts that a run has something to say to, or waits to hear from. */
  async wantedAmong(hosts: string[]): Promise<Set<string>> {
    const rows = await selectInChunks(hosts, async (some) => {
      const wanted = sql`${isOpenFor(some)} and ${inPhases(['away', 'offered', 'handed'])}`;
      return (await sql<{ host: string }>`select host from run_hosts where ${wanted}`.execute(db)).rows;
    });
    return new Set(rows.map(({ host }) => host));
  },

  /** In name order. A removed host and a renamed one can share a name, so the cursor has the enrolment too. */
  hosts(
    run: string,
    only: { status?: RunStatus[]; host?: string },
    after: string[],
    limit: number,
  ): Promise<RunHostRow[]> {
    const [host = '', enrolment = ''] = after;
    const where = sql`run = ${run} and host >= ${host} and (host > ${host} or enrolment > ${enrolment})
      and ${only.status ? oneOf('status', only.status) : sql`1 = 1`}
      and ${only.host === undefined ? sql`1 = 1` : sql`host = ${only.host}`}`;
    return selectRows(db, where, sql`order by host, enrolment limit ${limit}`);
  },

  /** In the order in which they were stored. */
  results: (run: string, after: number, upTo: number, limit: number): Promise<RunHostRow[]> =>
    selectRows(
      db,
      sql`run = ${run} and position > ${after} and position <= ${upTo}`,
      sql`order by position limit ${limit}`,
    ),

  /** By enrolment. */
  async outputs(run: string, enrolments: string[]): Promise<Map<string, RunOutput>> {
    const ofRun = db.selectFrom('run_hosts').select(['enrolment', 'output']).where('run', '=', run);
    const rows = await selectInChunks(enrolments, (some) => ofRun.where('enrolment', 'in', some).execute());
    return new Map(rows.flatMap(({ enrolment, output }) => (output ? [[enrolment, JSON.parse(output)]] : [])));
  },

  /** By name. It reads less than a `HostHead` has, since a run asks this of every host more than once. */
  async standings(names: string[]): Promise<Map<string, Standing>> {
    const rows = await selectInChunks([...new Set(names)], async (some) => {
      const query = sql<Record<'host' | 'state' | 'identity' | 'connection', string>>`select host, state,
        (select record from host_identities where host = host_states.host) as identity,
        (select record from host_connections where host = host_states.host) as connection
        from host_states where ${oneOf('host', some)}`;
      return (await query.execute(db)).rows;
    });
    return new Map(
      rows.map(({ host, state, identity, connection }) => [
        host,
        Object.assign(JSON.parse(identity), JSON.parse(connection), { state }),
      ]),
    );
  },
});

export const runWrites = (tx: Write) => ({
  /** Has the driver look at these hosts' open rows now. */
  async makeDue(hosts: string[]): Promise<void> {
    for (const some of chunks(hosts))
      await sql`update run_hosts set due_at = 0 where ${isOpenFor(some)}`.execute(tx.db);
  },

  nextNumber: (): Promise<number> => advanceCounter(tx, 'run'),

  async save(run: RunRecord): Promise<void> {
    const { id, number, namespace, work } = run;
    const row = {
      ...{ id, number, namespace },
      task: isTask(work) ? work.task : null,
      client_key: run.key?.name ?? null,
      state: stateOfRun(run),
      due_at: run.stop ? null : run.expiresAt,
      ended_at: run.endedAt ?? null,
      record: JSON.stringify(run),
    };
    await upsert(tx.db, 'runs', ['id'], [row]);
  },

  /** A row without an `output`, which is a `RunOutput` as JSON, keeps the one that it has. */
  async saveHosts(rows: { row: RunHostRow; output?: string }[]): Promise<void> {
    const bare = rows.flatMap(({ row, output }) => (output === undefined ? encodeRow(row) : []));
    const whole = rows.flatMap(({ row, output }) => (output === undefined ? [] : { ...encodeRow(row), output }));
    for (const some of [bare, whole]) await upsert(tx.db, 'run_hosts', ['run', 'enrolment'], some);
  },

  /** Removes some of a run's hosts, and the run with the last of them. True once it is gone. */
  async removeSome(run: string): Promise<boolean> {
    const rows = tx.db.selectFrom('run_hosts').select('enrolment').where('run', '=', run).limit(limits.prunedPerWrite);
    const removal = tx.db.deleteFrom('run_hosts').where('run', '=', run).where('enrolment', 'in', rows);
    if (Number((await removal.executeTakeFirstOrThrow()).numDeletedRows) === limits.prunedPerWrite) return false;
    await tx.db.deleteFrom('runs').where('id', '=', run).execute();
    return true;
  },
});

/** Has the driver look at removed hosts' open rows, which it then ends. */
export function noteRemovalInRuns(tx: Write, hosts: readonly { name: string }[]): Promise<void> {
  return runWrites(tx).makeDue(hosts.map(({ name }) => name));
}

/** Call it while the host still has its old name. The rows of an earlier holder of that name stay as they are. */
export async function renameInRuns(tx: Write, from: string, to: string): Promise<void> {
  await sql`update run_hosts set host = ${to} where run in (select id from runs)
    and enrolment = (select enrolment from host_identities where host = ${from})`.execute(tx.db);
}

// Applies and rollbacks have ids above 0, and are a namespace's history. Rollouts that go on beside it have ids below 0,
// and are a namespace's catch-up, its latest round of staged inputs, and each failure of inputs that is kept back.

import type { RolloutHost, RolloutState } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import { type SqlBool, sql } from 'kysely';
import { type Goal, isOpen, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { chunks, selectInChunks } from './chunks.ts';
import { advanceCounter } from './counters.ts';
import { contains, findRow, parseRecord, upsert } from './rows.ts';
import type { Database, Tables } from './tables.ts';
import type { Write } from './write.ts';

/** The part of a participant that is stored as JSON. `excused` is the stored name of `priorFailures`. */
type Detail = Omit<Participant, 'name' | 'rank' | 'step' | 'status' | 'priorFailures'> & { excused: string[] };

/** Release 0.1.0 stored only the names of a host's changed policies, and whether it proved anything at all. */
type StoredDetail = Omit<Detail, 'changes'> & Partial<Detail & { policies: string[]; provesNothing: true }>;

type BesideKind = NonNullable<RolloutRecord['beside']>['kind'];

function decodeParticipant({ host, rank, step, status, detail }: Tables['rollout_hosts']): Participant {
  const { excused, policies = [], provesNothing, ...rest } = JSON.parse(detail) as StoredDetail;
  const state = step === 0 ? 'waiting' : provesNothing ? 'missed' : status === 'healthy' ? 'passed' : 'taken';
  const canary = step === 1 || undefined;
  const changes = rest.changes ?? policies.map((policy) => ({ policy, kind: 'update', state, canary }) as const);
  return { name: host, rank, step, status: status as RolloutHost['status'], priorFailures: excused, ...rest, changes };
}

export const rolloutReads = (db: Database) => ({
  async get(namespace: string, id: number): Promise<RolloutRecord> {
    const rollout = await this.find(namespace, id);
    if (!rollout) throw new TrueupError('not-found', `There is no entry ${id} in the history of "${namespace}".`);
    return rollout;
  },

  async find(namespace: string, id: number): Promise<RolloutRecord | undefined> {
    const row = await findRow(db, 'rollouts', { namespace, id });
    return row && parseRecord(row);
  },

  /** The history, newest first. */
  async list(namespace: string, limit: number, before = Number.MAX_SAFE_INTEGER): Promise<RolloutRecord[]> {
    const rows = await db
      .selectFrom('rollouts')
      .select('record')
      .where('namespace', '=', namespace)
      .where('id', '>', 0)
      .where('id', '<', before)
      .orderBy('id', 'desc')
      .limit(limit)
      .execute();
    return rows.map(parseRecord<RolloutRecord>);
  },

  async latest(namespace: string): Promise<RolloutRecord | undefined> {
    return (await this.list(namespace, 1))[0];
  },

  async beside(namespace: string, kind: BesideKind): Promise<RolloutRecord | undefined> {
    const rows = db.selectFrom('rollouts').select('record').where('namespace', '=', namespace).where('id', '<', 0);
    return (await rows.execute()).map(parseRecord<RolloutRecord>).find(({ beside }) => beside?.kind === kind);
  },

  /** The entries of the history that came after this one, oldest first. */
  async after({ namespace, id }: RolloutRecord, limit: number): Promise<RolloutRecord[]> {
    const rows = db.selectFrom('rollouts').select('record').where('namespace', '=', namespace).where('id', '>', id);
    return (await rows.orderBy('id').limit(limit).execute()).map(parseRecord<RolloutRecord>);
  },

  /** Of all namespaces, in the history or beside it. */
  async inState(...states: RolloutState[]): Promise<RolloutRecord[]> {
    const rows = await db.selectFrom('rollouts').select('record').where('state', 'in', states).orderBy('id').execute();
    return rows.map(parseRecord<RolloutRecord>);
  },

  async participants(rollout: number): Promise<Participant[]> {
    const rows = db.selectFrom('rollout_hosts').selectAll().where('rollout', '=', rollout).orderBy('rank');
    return (await rows.execute()).map(decodeParticipant);
  },

  /** Those of these hosts that take part. */
  async participantsAmong(rollout: number, hosts: string[]): Promise<Participant[]> {
    const all = db.selectFrom('rollout_hosts').selectAll().where('rollout', '=', rollout);
    return (await selectInChunks(hosts, (some) => all.where('host', 'in', some).execute())).map(decodeParticipant);
  },

  async firstWithStatus(rollout: number, status: RolloutHost['status'], limit: number): Promise<Participant[]> {
    const rows = db.selectFrom('rollout_hosts').selectAll().where('rollout', '=', rollout).where('status', '=', status);
    return (await rows.orderBy('rank').limit(limit).execute()).map(decodeParticipant);
  },

  async countByStatus(rollout: number): Promise<Record<string, number>> {
    const rows = await db
      .selectFrom('rollout_hosts')
      .select(({ fn }) => ['status', fn.countAll<number>().as('count')])
      .where('rollout', '=', rollout)
      .groupBy('status')
      .execute();
    return Object.fromEntries(rows.map(({ status, count }) => [status, count]));
  },

  /** What was already failing on each of these hosts when it last took a step of an earlier rollout of the namespace. */
  async earlierFailures({ namespace, id }: RolloutRecord, hosts: string[]): Promise<Map<string, string[]>> {
    const rows = await selectInChunks(hosts, (some) =>
      db
        .selectFrom('rollout_hosts')
        .innerJoin('rollouts', 'rollouts.id', 'rollout_hosts.rollout')
        .select(['host', 'detail'])
        .where('namespace', '=', namespace)
        .where('rollout', '>', 0)
        .where('rollout', '!=', id)
        .where('step', '>', 0)
        .where('host', 'in', some)
        .orderBy('rollout')
        .execute(),
    );
    return new Map(rows.map(({ host, detail }) => [host, (JSON.parse(detail) as Detail).excused]));
  },
});

export const rolloutWrites = (tx: Write) => ({
  nextId: (): Promise<number> => advanceCounter(tx, 'rollout'),

  nextIdBeside: async (): Promise<number> => -(await advanceCounter(tx, 'beside-history')),

  /** Each save takes the next `turn`, which makes the driver drop a decision that it made from the earlier state. */
  async save(rollout: RolloutRecord): Promise<void> {
    const { id, namespace, state, turn } = rollout;
    const record = JSON.stringify({ ...rollout, turn: turn + 1 });
    await upsert(tx.db, 'rollouts', ['id'], [{ id, namespace, state, record }]);
    tx.hint({ type: 'work' });
  },

  async saveParticipants(rollout: number, participants: Participant[]): Promise<void> {
    const rows = participants.map(({ name, rank, step, status, priorFailures, ...detail }) => ({
      rollout,
      host: name,
      rank,
      step,
      status,
      detail: JSON.stringify({ ...detail, excused: priorFailures } satisfies Detail),
    }));
    await upsert(tx.db, 'rollout_hosts', ['rollout', 'host'], rows);
  },

  async removeParticipants(rollout: number, hosts: string[]): Promise<void> {
    for (const some of chunks(hosts))
      await tx.db.deleteFrom('rollout_hosts').where('rollout', '=', rollout).where('host', 'in', some).execute();
  },

  async removeBeside(namespace: string, kind: BesideKind): Promise<void> {
    const rollout = await rolloutReads(tx.db).beside(namespace, kind);
    if (rollout) await this.remove(rollout.id);
  },

  async remove(id: number): Promise<void> {
    await tx.db.deleteFrom('rollout_hosts').where('rollout', '=', id).execute();
    await tx.db.deleteFrom('rollouts').where('id', '=', id).execute();
  },

  /**
   * A record's `before.targets` has the revisions that a rollback would give back to single hosts. This makes them follow
   * a rename, or a removal, for which `nameNow` gives nothing. It also makes the driver drop what it has decided meanwhile.
   */
  async followHosts(nameNow: (name: string) => string | undefined): Promise<void> {
    const concerned = sql<SqlBool>`state in ('running', 'paused') or ${contains('record', '"targets":[[')}`;
    for (const row of await tx.db.selectFrom('rollouts').select('record').where(concerned).execute()) {
      const rollout = parseRecord<RolloutRecord>(row);
      const { targets } = rollout.before;
      if (!isOpen(rollout) && targets.every(([host]) => nameNow(host) === host)) continue;
      rollout.before.targets = targets.flatMap(([host, revision]): Goal['targets'] => {
        const name = nameNow(host);
        return name === undefined ? [] : [[name, revision]];
      });
      await this.save(rollout);
    }
  },

  /** Call it before these hosts leave. Those that have failed go on counting against `max_failed`. */
  async keepFailuresOf(hosts: string[]): Promise<void> {
    const reads = rolloutReads(tx.db);
    for (const rollout of hosts.length > 0 ? await reads.inState('running', 'paused') : []) {
      // It has stopped for its failures already, and a resume forgives them.
      if (rollout.hasFailed) continue;
      const leaving = await reads.participantsAmong(rollout.id, hosts);
      const count = leaving.filter(({ status, failedEarlier }) => status === 'failed' || failedEarlier).length;
      const { hosts: unlisted = 0, failed = 0 } = rollout.earlier ?? {};
      if (count > 0) await this.save({ ...rollout, earlier: { hosts: unlisted + count, failed: failed + count } });
    }
  },

  /**
   * For hosts that a namespace no longer reaches, or that no namespace does. An open rollout would wait for them until
   * its step timed out. An ended one keeps them, since it says what happened then.
   */
  async leave(namespace: string | undefined, hosts: string[]): Promise<void> {
    if (hosts.length === 0) return;
    for (const some of chunks(hosts)) {
      const targets = tx.db.deleteFrom('targets').where('host', 'in', some);
      await (namespace === undefined ? targets : targets.where('namespace', '=', namespace)).execute();
    }
    for (const rollout of await rolloutReads(tx.db).inState('running', 'paused')) {
      if (rollout.namespace !== (namespace ?? rollout.namespace)) continue;
      await this.removeParticipants(rollout.id, hosts);
      await this.save(rollout);
    }
  },
});

import type { RolloutHost, RolloutState } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import { isOpen, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { chunks, selectInChunks } from './chunks.ts';
import { advanceCounter } from './counters.ts';
import { findRow, parseRecord, upsert } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

/** The part of a participant that is stored as JSON. `excused` is the stored name of `priorFailures`. */
type Detail = Pick<Participant, 'message' | 'policies' | 'provesNothing'> & { excused: string[] };

export const rolloutReads = (db: Database) => ({
  async get(namespace: string, id: number): Promise<RolloutRecord> {
    const row = await findRow(db, 'rollouts', { namespace, id });
    if (!row) throw new TrueupError('not-found', `There is no entry ${id} in the history of "${namespace}".`);
    return parseRecord(row);
  },

  /** Newest first. */
  async list(namespace: string, limit: number, before = Number.MAX_SAFE_INTEGER): Promise<RolloutRecord[]> {
    const rows = await db
      .selectFrom('rollouts')
      .select('record')
      .where('namespace', '=', namespace)
      .where('id', '<', before)
      .orderBy('id', 'desc')
      .limit(limit)
      .execute();
    return rows.map(parseRecord<RolloutRecord>);
  },

  async latest(namespace: string): Promise<RolloutRecord | undefined> {
    return (await this.list(namespace, 1))[0];
  },

  /** Of all namespaces, oldest first. */
  async inState(state: RolloutState): Promise<RolloutRecord[]> {
    const rows = await db.selectFrom('rollouts').select('record').where('state', '=', state).orderBy('id').execute();
    return rows.map(parseRecord<RolloutRecord>);
  },

  async participants(rollout: number): Promise<Participant[]> {
    const rows = db.selectFrom('rollout_hosts').selectAll().where('rollout', '=', rollout).orderBy('rank');
    return (await rows.execute()).map(({ host, rank, step, status, detail }) => {
      const { excused, ...rest } = JSON.parse(detail) as Detail;
      return { name: host, rank, step, status: status as RolloutHost['status'], priorFailures: excused, ...rest };
    });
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

  async includesAny(rollout: number, hosts: string[]): Promise<boolean> {
    const participants = db.selectFrom('rollout_hosts').select('host').where('rollout', '=', rollout);
    const found = await selectInChunks(hosts, (some) => participants.where('host', 'in', some).limit(1).execute());
    return found.length > 0;
  },

  /** What was already failing on each of these hosts when it last took a step of an earlier rollout of the namespace. */
  async earlierFailures({ namespace, id }: RolloutRecord, hosts: string[]): Promise<Map<string, string[]>> {
    const rows = await selectInChunks(hosts, (some) =>
      db
        .selectFrom('rollout_hosts')
        .innerJoin('rollouts', 'rollouts.id', 'rollout_hosts.rollout')
        .select(['host', 'detail'])
        .where('namespace', '=', namespace)
        .where('rollout', '<', id)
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

  /** For hosts that a namespace no longer reaches. An open rollout would wait for them until its step timed out. */
  async leave(namespace: string, hosts: string[]): Promise<void> {
    const latest = hosts.length > 0 ? await rolloutReads(tx.db).latest(namespace) : undefined;
    const open = latest && isOpen(latest) ? latest : undefined;
    for (const some of chunks(hosts)) {
      await tx.db.deleteFrom('targets').where('namespace', '=', namespace).where('host', 'in', some).execute();
      if (open)
        await tx.db.deleteFrom('rollout_hosts').where('rollout', '=', open.id).where('host', 'in', some).execute();
    }
    if (open) await this.save(open);
  },

  /** Takes a removed host out of every namespace's targets and rollouts, and outdates decisions that still count it. */
  async forgetHost(host: string): Promise<void> {
    await tx.db.deleteFrom('targets').where('host', '=', host).execute();
    await tx.db.deleteFrom('rollout_hosts').where('host', '=', host).execute();
    for (const rollout of await rolloutReads(tx.db).inState('running')) await this.save(rollout);
  },
});

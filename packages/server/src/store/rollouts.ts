import type { RolloutHost } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import type { Participant, RolloutRecord } from '../rollouts/rollout.ts';
import { selectInChunks } from './chunks.ts';
import { parseRecord, upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

export async function writeRollout(tx: Transaction, rollout: RolloutRecord): Promise<void> {
  const { id, namespace, state } = rollout;
  await upsert(tx.db, 'rollouts', ['id'], [{ id, namespace, state, record: JSON.stringify(rollout) }]);
  tx.hint({ type: 'work' });
}

export async function readRollout(db: Database, namespace: string, id: number): Promise<RolloutRecord> {
  const row = await db
    .selectFrom('rollouts')
    .select('record')
    .where((eb) => eb.and({ namespace, id }))
    .executeTakeFirst();
  if (!row) throw new TrueupError('not-found', `There is no entry ${id} in the history of "${namespace}".`);
  return parseRecord(row);
}

/** Newest first. */
export async function listRollouts(
  db: Database,
  namespace: string,
  limit: number,
  before = Number.MAX_SAFE_INTEGER,
): Promise<RolloutRecord[]> {
  const rows = await db
    .selectFrom('rollouts')
    .select('record')
    .where('namespace', '=', namespace)
    .where('id', '<', before)
    .orderBy('id', 'desc')
    .limit(limit)
    .execute();
  return rows.map(parseRecord<RolloutRecord>);
}

export async function runningRollouts(db: Database): Promise<RolloutRecord[]> {
  const rows = await db.selectFrom('rollouts').select('record').where('state', '=', 'running').orderBy('id').execute();
  return rows.map(parseRecord<RolloutRecord>);
}

export async function readParticipants(db: Database, rollout: number): Promise<Participant[]> {
  const rows = await db
    .selectFrom('rollout_hosts')
    .selectAll()
    .where('rollout', '=', rollout)
    .orderBy('rank')
    .execute();
  return rows.map(({ host, rank, step, status, detail }) => ({
    name: host,
    rank,
    step,
    status: status as RolloutHost['status'],
    ...(JSON.parse(detail) as Pick<Participant, 'message' | 'excused' | 'policies' | 'provesNothing'>),
  }));
}

/** What was excused on each of these hosts when it last took a step of an earlier rollout of the namespace. */
export async function readEarlierExcuses(
  db: Database,
  { namespace, id }: RolloutRecord,
  hosts: string[],
): Promise<Map<string, string[]>> {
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
  return new Map(rows.map(({ host, detail }) => [host, (JSON.parse(detail) as Pick<Participant, 'excused'>).excused]));
}

export async function writeParticipants(tx: Transaction, rollout: number, participants: Participant[]): Promise<void> {
  const rows = participants.map(({ name, rank, step, status, ...detail }) => ({
    rollout,
    host: name,
    rank,
    step,
    status,
    detail: JSON.stringify(detail),
  }));
  await upsert(tx.db, 'rollout_hosts', ['rollout', 'host'], rows);
}

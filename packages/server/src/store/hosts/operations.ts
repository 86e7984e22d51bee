import type { OperationEntry } from '@trueup/shared/api/activity';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Operation } from '@trueup/shared/protocol/report';
import { type Selectable, sql } from 'kysely';
import { timestamp } from '../../model/timestamp.ts';
import { selectInChunks, statementChunks } from '../chunks.ts';
import { deleteRows, matching, parseRecord, rowsIn, upsert } from '../rows.ts';
import type { Database, OperationRow, Tables } from '../tables.ts';
import type { Write } from '../write.ts';

export interface HostOperation {
  host: string;
  operation: Operation;
}

export type OperationFilter = Partial<Pick<OperationRow, 'host' | 'namespace' | 'resource' | 'cause' | 'outcome'>>;

/** A run-once command that a host has run, or began to. */
export type RanOnce = Tables['ran_once'];

type Rest = Pick<Operation, 'policy' | 'version' | 'action' | 'at' | 'diff' | 'message'>;

function rowOf({ host, operation }: HostOperation, now: number): Omit<OperationRow, 'position'> {
  const { id, namespace, resource, cause, outcome, policy, version, action, at, diff, message } = operation;
  const rest: Rest = { policy, version, action, at, diff, message };
  return { host, id, namespace, resource, cause, outcome, stored_at: now, record: JSON.stringify(rest) };
}

function operationOf(row: Selectable<OperationRow>): OperationEntry {
  const { id, host, namespace, resource, cause, outcome } = row;
  const { at, ...rest } = parseRecord<Rest>(row);
  return { id, host, namespace, resource, cause, outcome, at: timestamp(at), ...rest } as OperationEntry;
}

export const operationReads = (db: Database) => ({
  /** Newest first. `namespaces` limits them, where it is given. */
  async list(
    { host, namespace, resource, cause, outcome, since = 0 }: OperationFilter & { since?: number },
    namespaces: string[] | undefined,
    before: number,
    limit: number,
  ): Promise<{ position: number; operation: OperationEntry }[]> {
    const rows = await db
      .selectFrom('operations')
      .selectAll()
      .where(matching({ host, namespace, resource, cause, outcome }))
      .where(rowsIn(namespaces))
      .where('position', '<', before)
      .$if(since > 0, (query) => query.where('stored_at', '>=', since))
      .orderBy('position', 'desc')
      .limit(limit)
      .execute();
    return rows.map((row) => ({ position: row.position, operation: operationOf(row) }));
  },

  /** The reverts that could not be done, by host. */
  async keptBetween(namespace: string, since: number, until = Number.MAX_SAFE_INTEGER): Promise<OperationEntry[]> {
    const rows = await db
      .selectFrom('operations')
      .selectAll()
      .where((eb) => eb.and({ namespace, outcome: 'kept' }))
      .where('stored_at', '>=', since)
      .where('stored_at', '<', until)
      .orderBy('host')
      .orderBy('position')
      .limit(limits.pageItems)
      .execute();
    return rows.map(operationOf);
  },

  /** Counts repairs of drift since `start`: in buckets of `widthMs` each, and for the `most` repaired resources. */
  async countRepairs(namespaces: string[] | undefined, start: number, widthMs: number, most: number) {
    const repairs = db
      .selectFrom('operations')
      .where('cause', '=', sql.lit('drift'))
      .where('outcome', '=', 'succeeded')
      .where('stored_at', '>=', start)
      .where(rowsIn(namespaces))
      .select(({ fn }) => fn.countAll<number>().as('repairs'));
    const buckets = await repairs
      .select(sql<number>`(stored_at - ${sql.lit(start)}) / ${sql.lit(widthMs)}`.as('bucket'))
      .groupBy('bucket')
      .execute();
    const resources = await repairs
      .select(({ fn }) => ['resource', fn.count<number>('host').distinct().as('hosts')])
      .groupBy('resource')
      .orderBy('repairs', 'desc')
      .orderBy('resource')
      .limit(most)
      .execute();
    return { byBucket: new Map(buckets.map((row) => [row.bucket, row.repairs])), resources };
  },

  async ranOnce(hosts: string[]): Promise<Map<string, RanOnce[]>> {
    const rows = await selectInChunks([...new Set(hosts)], (some) =>
      db.selectFrom('ran_once').selectAll().where('host', 'in', some).execute(),
    );
    return groupBy(rows, ({ host }) => host);
  },
});

export const operationWrites = (tx: Write) => ({
  /** Stores each once, by id, and returns those that were new. */
  async add(operations: HostOperation[]): Promise<HostOperation[]> {
    // A machine that was cloned in the middle of a run-once command tells of it twice, and only the original saw the end.
    const ended = operations.filter(({ operation }) => operation.once && operation.outcome === 'succeeded');
    await deleteRows(
      tx.db,
      'operations',
      ended.map(({ host, operation: { id } }) => ({ host, id, outcome: 'unknown' })),
    );
    const inserted = new Set<string>();
    for (const some of statementChunks(operations)) {
      const rows = await tx.db
        .insertInto('operations')
        .values(some.map((each) => rowOf(each, tx.now)))
        .onConflict((conflict) => conflict.doNothing())
        .returning(['host', 'id'])
        .execute();
      for (const { host, id } of rows) inserted.add(`${host}/${id}`);
    }
    return operations.filter(({ host, operation }) => inserted.delete(`${host}/${operation.id}`));
  },

  /** Each `welcome` lists them all, so they are bounded. Past that, only the host's own journal remembers. */
  async addRanOnce(rows: RanOnce[]): Promise<void> {
    const full = await selectInChunks([...new Set(rows.map(({ host }) => host))], (hosts) =>
      tx.db
        .selectFrom('ran_once')
        .select('host')
        .where('host', 'in', hosts)
        .groupBy('host')
        .having(({ fn }) => fn.countAll(), '>=', limits.storedCommands)
        .execute(),
    );
    const kept = rows.filter((row) => !full.some(({ host }) => host === row.host));
    await upsert(tx.db, 'ran_once', ['host', 'once'], kept);
  },

  /** Lets the host's interrupted run-once commands run again. */
  forgetInterrupted: (host: string): Promise<number> => deleteRows(tx.db, 'ran_once', [{ host, outcome: 'unknown' }]),
});

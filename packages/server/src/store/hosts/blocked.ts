// Blocked work. `blocked` lists what the hosts' catalogs say is blocked, so that it can be paged and found by its
// condition. `conditions` has each `waits_for` that an entry waits for. One is stale while its answer may have changed.

import type { WaitsFor } from '@trueup/language/compile/compiler';
import type { Blocked } from '@trueup/shared/api/activity';
import { type SqlBool, sql } from 'kysely';
import type { HostHead } from '../../model/host.ts';
import { blockedOf } from '../../model/host-view.ts';
import { chunks } from '../chunks.ts';
import { ticketOf } from '../counters.ts';
import { insertNew, matching, parseRecord, rowsIn } from '../rows.ts';
import type { Database } from '../tables.ts';
import type { Write } from '../write.ts';

/** One `waits_for` of one revision. All the entries that wait for it share it, so it is judged once for all. */
export interface Condition {
  /** Differs for each revision, so waking an entry that a newer one displaced finds nothing. */
  token: string;
  namespace: string;
  revision: number;
  waitsFor: WaitsFor;
  /** What its oldest entries say. Only waking them all changes it. */
  reason: string;
}

/** Marks the conditions that await these policy keys, or else all of them. */
export async function markConditionsStale(tx: Write, awaited?: string[]): Promise<void> {
  if (awaited?.length === 0 || !(await tx.db.selectFrom('conditions').select('token').limit(1).executeTakeFirst()))
    return;
  const marking = tx.db.updateTable('conditions').set({ stale: await ticketOf(tx) });
  if (!awaited) await marking.execute();
  else for (const some of chunks(awaited)) await marking.where('awaited', 'in', some).execute();
}

export async function dropUnusedConditions({ db }: Write): Promise<void> {
  await db
    .deleteFrom('conditions')
    .where(({ not, exists, selectFrom }) =>
      not(exists(selectFrom('blocked').select('host').whereRef('blocked.token', '=', 'conditions.token'))),
    )
    .execute();
}

type Key = Pick<Blocked, 'namespace' | 'policy' | 'host'>;

export const blockedReads = (db: Database) => ({
  /** In the order of namespace, policy and host. */
  async list(filter: Partial<Key>, namespaces: string[] | undefined, after: Key, limit: number): Promise<Blocked[]> {
    const rows = await db
      .selectFrom('blocked')
      .select('record')
      .where(matching(filter))
      .where(rowsIn(namespaces))
      .where(sql<SqlBool>`(namespace, policy, host) > (${after.namespace}, ${after.policy}, ${after.host})`)
      .orderBy(sql`namespace, policy, host`)
      .limit(limit)
      .execute();
    return rows.map(parseRecord<Blocked>);
  },

  async count(): Promise<number> {
    const counted = db.selectFrom('blocked').select(({ fn }) => fn.countAll<number>().as('entries'));
    return (await counted.executeTakeFirstOrThrow()).entries;
  },

  /** Each with the ticket of the write that last made it stale. */
  async staleConditions(): Promise<{ condition: Condition; ticket: number }[]> {
    const rows = await db.selectFrom('conditions').selectAll().where('stale', '>', 0).orderBy('token').execute();
    return rows.map((row) => ({ condition: parseRecord<Condition>(row), ticket: row.stale }));
  },
});

export const blockedWrites = (tx: Write) => ({
  /**
   * Makes the entries say what these hosts' catalogs say. The conditions are stored as stale, so a change that landed
   * while the catalogs were being decided is not missed.
   */
  async replace(hosts: HostHead[], conditions: Condition[]): Promise<void> {
    if (hosts.length === 0) return;
    const { db } = tx;
    for (const some of chunks(conditions)) {
      const stale = await ticketOf(tx);
      const rows = some.map((condition) => ({
        token: condition.token,
        awaited: `${condition.namespace}/${condition.waitsFor.policy}`,
        stale,
        record: JSON.stringify(condition),
      }));
      await db
        .insertInto('conditions')
        .values(rows)
        .onConflict((row) => row.column('token').doUpdateSet({ stale }))
        .execute();
    }
    for (const names of chunks(hosts.map(({ name }) => name)))
      await db.deleteFrom('blocked').where('host', 'in', names).execute();
    const rows = hosts.flatMap(blockedOf).map(({ token = null, ...entry }) => {
      const { namespace, policy, host } = entry;
      return { namespace, policy, host, token, record: JSON.stringify(entry) };
    });
    await insertNew(db, 'blocked', rows);
    await dropUnusedConditions(tx);
  },

  markStale: (awaited?: string[]): Promise<void> => markConditionsStale(tx, awaited),

  /** A condition was judged as of `ticket`. It stays stale if a later write has marked it again. */
  async markJudged(token: string, ticket: number, reworded?: Condition): Promise<void> {
    const condition = tx.db.updateTable('conditions').where('token', '=', token);
    if (reworded) await condition.set({ record: JSON.stringify(reworded) }).execute();
    await condition.set({ stale: 0 }).where('stale', '=', ticket).execute();
  },

  dropUnusedConditions: (): Promise<void> => dropUnusedConditions(tx),
});

// Blocked work. `blocked` lists what the hosts' catalogs say is blocked, so that it can be paged and found by its
// condition. `conditions` has each `waits_for` that an entry waits for. One is stale while its answer may have changed.
// Policies that only wait for a rollout's step are in `blocked` too, so that the rollout finds them, but no list shows them.

import type { WaitsFor } from '@trueup/language/compile/compiler';
import { isDeferred } from '@trueup/language/settle/slots';
import type { Blocked } from '@trueup/shared/api/activity';
import { type SqlBool, sql } from 'kysely';
import type { HostHead } from '../../model/host.ts';
import { blockedOf } from '../../model/host-view.ts';
import { chunks } from '../chunks.ts';
import { ticketOf } from '../counters.ts';
import { insertNew, matching, parseRecord, rowsIn } from '../rows.ts';
import type { BlockedRow, Database } from '../tables.ts';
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

/** A change to a policy that could go to a host, but for its step. */
export interface Deferred {
  host: string;
  policy: string;
  leaves?: true;
}

// The token of a condition is a digest in hexadecimal, which sorts before these.
const deferredToken = (namespace: string, revision: number): string => `rollout ${namespace}/${revision}`;
const isBlockedRow = sql<SqlBool>`(token is null or token < 'rollout')`;

function rowsOf(host: HostHead): BlockedRow[] {
  const blocked = blockedOf(host).map(({ token = null, ...entry }) => {
    const { namespace, policy } = entry;
    return { namespace, policy, host: host.name, token, record: JSON.stringify(entry) };
  });
  const deferred = host.desired.placements.flatMap(({ namespace, target, blocked }) =>
    blocked.filter(isDeferred).map(({ policy, leaves }) => {
      const record = JSON.stringify({ host: host.name, policy, leaves } satisfies Deferred);
      return { namespace, policy, host: host.name, token: deferredToken(namespace, target), record };
    }),
  );
  return [...blocked, ...deferred];
}

export const blockedReads = (db: Database) => ({
  /** In the order of namespace, policy and host. */
  async list(filter: Partial<Key>, namespaces: string[] | undefined, after: Key, limit: number): Promise<Blocked[]> {
    const rows = await db
      .selectFrom('blocked')
      .select('record')
      .where(isBlockedRow)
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
    return (await counted.where(isBlockedRow).executeTakeFirstOrThrow()).entries;
  },

  /** What waits for a step towards this revision, in the order of hosts. */
  async deferred(namespace: string, revision: number): Promise<Deferred[]> {
    const rows = db.selectFrom('blocked').select('record').where('token', '=', deferredToken(namespace, revision));
    return (await rows.orderBy('host').orderBy('policy').execute()).map(parseRecord<Deferred>);
  },

  /** Whether anything waits for a step: towards this revision, or else in any namespace. */
  async hasDeferred(goal?: { namespace: string; revision: number }): Promise<boolean> {
    const token = goal
      ? sql<SqlBool>`token = ${deferredToken(goal.namespace, goal.revision)}`
      : sql<SqlBool>`token > 'rollout'`;
    return (await db.selectFrom('blocked').select('host').where(token).limit(1).execute()).length > 0;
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
    await insertNew(db, 'blocked', hosts.flatMap(rowsOf));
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

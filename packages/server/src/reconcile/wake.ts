import { type SqlBool, sql } from 'kysely';
import type { Core } from '../core.ts';
import { type Condition, dropUnusedConditions } from '../store/conditions.ts';
import { readCounter } from '../store/counters.ts';
import { markDirtyWhere } from '../store/hosts.ts';
import { parseRecord } from '../store/rows.ts';
import type { Database } from '../store/tables.ts';
import { CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** Judges the conditions that may have changed, and marks dirty only the hosts whose entry is now wrong. */
export async function wakeWaiting(core: Core): Promise<void> {
  const stale = await core.store.db
    .selectFrom('conditions')
    .selectAll()
    .where('stale', '>', 0)
    .orderBy('token')
    .execute();
  if (stale.length === 0) return;
  const pass = await CompilePass.begin(core);
  const waits = new Waits(pass);
  const outdated = new Map<string, Condition | undefined>();
  for (const { token, namespace, revision, waitsFor, reason } of stale.map(parseRecord<Condition>)) {
    const unmet = await waits.unmet(await pass.revision(namespace, revision), waitsFor);
    if (unmet?.reason !== reason) outdated.set(token, unmet);
  }
  await core.store.write(async (tx) => {
    for (const { token, stale: seen } of stale) {
      if (outdated.has(token)) await markDirtyWhere(tx, sql`name in (select host from blocked where token = ${token})`);
      const reworded = outdated.get(token);
      if (reworded) {
        await tx.db
          .updateTable('conditions')
          .set({ record: JSON.stringify(reworded) })
          .where('token', '=', token)
          .execute();
      }
      await tx.db
        .updateTable('conditions')
        .set({ stale: 0 })
        .where((eb) => eb.and({ token, stale: seen }))
        .execute();
    }
    await dropUnusedConditions(tx);
  });
}

export async function wakeExpiredHolds(core: Core): Promise<void> {
  const expired = sql<SqlBool>`wake_at <= ${Math.round(core.clock.now())} and dirty_since = 0`;
  if (await core.store.db.selectFrom('hosts').select('name').where(expired).limit(1).executeTakeFirst()) {
    await core.store.write((tx) => markDirtyWhere(tx, expired));
  }
}

/** The ticket of the newest change to the fleet, if a host that reads `fleet()` has not seen it. */
export async function unreadFleetChange(db: Database): Promise<number | undefined> {
  const ticket = await readCounter(db, 'fleet');
  const reader = await db
    .selectFrom('hosts')
    .select('name')
    .where('fleet_read', '<', ticket)
    .limit(1)
    .executeTakeFirst();
  return reader && ticket;
}

export async function wakeFleetReaders(core: Core, ticket: number): Promise<void> {
  await core.store.write((tx) => markDirtyWhere(tx, sql`fleet_read < ${ticket} and dirty_since = 0`));
}

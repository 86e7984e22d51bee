import type { Vault } from '../common/vault.ts';
import { claim, secretKey } from './claims.ts';
import type { Snapshot } from './revisions.ts';
import { insertNew } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

export const secretReads = (db: Database) => ({
  /** The newest version of each secret that hasn't been deleted. An apply pins these. */
  current(namespace: string): Promise<{ name: string; version: number; at: number }[]> {
    return db
      .selectFrom('secrets')
      .select(({ fn }) => ['name', fn.max('version').as('version'), fn.max('created_at').as('at')])
      .where((eb) => eb.and({ namespace, deleted: 0 }))
      .groupBy('name')
      .orderBy('name')
      .execute();
  },

  /** The values of the versions that a snapshot pins. */
  async values({ namespace, secrets }: Snapshot, vault: Vault): Promise<Record<string, string>> {
    if (Object.keys(secrets).length === 0) return {};
    const rows = await db.selectFrom('secrets').selectAll().where('namespace', '=', namespace).execute();
    const pinned = rows.filter(({ name, version }) => secrets[name] === version);
    return Object.fromEntries(pinned.map(({ name, value }) => [name, vault.open(value)]));
  },
});

export const secretWrites = (tx: Write) => ({
  /** Returns the new version's number. Deleted versions count too: a revision may still name them. */
  async add(namespace: string, name: string, sealed: string): Promise<number> {
    const { last } = await tx.db
      .selectFrom('secrets')
      .select(({ fn }) => fn.max<number | null>('version').as('last'))
      .where((eb) => eb.and({ namespace, name }))
      .executeTakeFirstOrThrow();
    const version = (last ?? 0) + 1;
    await insertNew(tx.db, 'secrets', [{ namespace, name, version, value: sealed, created_at: tx.now, deleted: 0 }]);
    return version;
  },

  async markDeleted(namespace: string, name: string): Promise<void> {
    await tx.db
      .updateTable('secrets')
      .set({ deleted: 1 })
      .where((eb) => eb.and({ namespace, name }))
      .execute();
  },

  /** The current versions, for a plan that is not stored yet, and whose secrets may be changed while the gate runs. */
  async claimCurrent(namespace: string): Promise<Record<string, number>> {
    const current = await secretReads(tx.db).current(namespace);
    const keys = current.map(({ name, version }) => secretKey(namespace, name, version));
    await claim(tx, keys);
    return Object.fromEntries(current.map(({ name, version }) => [name, version]));
  },
});

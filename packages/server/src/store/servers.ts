import { limits } from '@trueup/shared/limits';
import { insertNew, upsert } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

// The servers that share a store: their leases, their addresses, and the messages that they relay to each other.
// The table of those messages is called `parcels`.

/** `renewals` grows for as long as the server lives. */
export interface LeaseRow {
  id: string;
  renewals: number;
}

export const serverReads = (db: Database) => ({
  leases: (): Promise<LeaseRow[]> => db.selectFrom('servers').selectAll().orderBy('id').execute(),

  /** Those that were used most lately, each with when. */
  async addresses(): Promise<Map<string, number>> {
    const latest = db.selectFrom('addresses').selectAll().orderBy('seen_at', 'desc').limit(limits.serverAddresses);
    return new Map((await latest.execute()).map(({ url, seen_at }) => [url, seen_at]));
  },

  inbox(recipient: string): Promise<{ id: number; sealed: string }[]> {
    const rows = db.selectFrom('parcels').select(['id', 'sealed']).where('recipient', '=', recipient);
    return rows.orderBy('id').limit(limits.relayBatchesPerRead).execute();
  },
});

export const serverWrites = (tx: Write) => ({
  saveLease: (lease: LeaseRow): Promise<void> => upsert(tx.db, 'servers', ['id'], [lease]),

  /** Their inboxes go with them. */
  async removeLeases(ids: string[]): Promise<void> {
    await tx.db.deleteFrom('servers').where('id', 'in', ids).execute();
    await tx.db.deleteFrom('parcels').where('recipient', 'in', ids).execute();
  },

  noteAddress: (url: string): Promise<void> => upsert(tx.db, 'addresses', ['url'], [{ url, seen_at: tx.now }]),

  async removeUnusedAddresses(): Promise<void> {
    const oldest = tx.now - limits.unusedAddressMs;
    await tx.db.deleteFrom('addresses').where('seen_at', '<', oldest).execute();
  },

  async addToInbox(recipient: string, sealed: string): Promise<void> {
    await insertNew(tx.db, 'parcels', [{ recipient, sealed }]);
  },

  async removeFromInbox(ids: number[]): Promise<void> {
    await tx.db.deleteFrom('parcels').where('id', 'in', ids).execute();
  },
});

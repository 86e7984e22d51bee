import type { Span } from '../model/absence.ts';
import { findRow, upsert } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

export interface StoredAuthority {
  certificate: string;
  sealedKey: string;
  /** A rotation is bringing it in. */
  isNext?: boolean;
}

export interface Settings {
  /** The authorities that sign servers and hosts, the one in use first. Their keys are sealed. */
  authorities: StoredAuthority[];
  /** Set by `restore`, until `hosts resync --all`. */
  restored: boolean;
  /** The last time that a server started, ended, or got its store back. */
  watchingSince: number;
  /** The times in which hosts could connect, oldest first. A restore empties it. */
  uptime: Span[];
  /** Names the restore or the move that filled this database, so that one which was killed at its end can be finished. */
  loadId: string;
  /** Filler, for a moment, that tests whether the store can be written. */
  probe: string;
}

export const settingReads = (db: Database) => ({
  async get<Name extends keyof Settings>(name: Name): Promise<Settings[Name] | undefined> {
    const row = await findRow(db, 'settings', { name });
    return row && (JSON.parse(row.value) as Settings[Name]);
  },
});

export const settingWrites = ({ db }: Write) => ({
  async set<Name extends keyof Settings>(name: Name, value: Settings[Name]): Promise<void> {
    await upsert(db, 'settings', ['name'], [{ name, value: JSON.stringify(value) }]);
  },

  async remove(name: keyof Settings): Promise<void> {
    await db.deleteFrom('settings').where('name', '=', name).execute();
  },
});

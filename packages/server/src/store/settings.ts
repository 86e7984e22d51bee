import { upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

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
}

export async function readSetting<Name extends keyof Settings>(
  db: Database,
  name: Name,
): Promise<Settings[Name] | undefined> {
  const row = await db.selectFrom('settings').select('value').where('name', '=', name).executeTakeFirst();
  return row && (JSON.parse(row.value) as Settings[Name]);
}

export async function writeSetting<Name extends keyof Settings>(
  tx: Transaction,
  name: Name,
  value: Settings[Name],
): Promise<void> {
  await upsert(tx.db, 'settings', ['name'], [{ name, value: JSON.stringify(value) }]);
}

import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { DataFolder } from '../common/data-folder.ts';
import { openPostgres } from '../store/backends/postgres.ts';
import { openSqlite } from '../store/backends/sqlite.ts';
import { loadStore } from '../store/load-store.ts';
import { formatOf } from '../store/migrations/migrations.ts';
import { markedAsUnfinished } from './unfinished-load.ts';

/** Holding the SQLite store's lock shows that its server has stopped. So no history is lost, and no host is ahead. */
export async function moveStore(dataDir: string, database: string): Promise<{ hosts: number; formerStore: string }> {
  const folder = new DataFolder(dataDir);
  if (!folder.hasStore()) throw new TrueupError('no-store', `There is no ${folder.storeFile}. Check --data-dir.`);
  const source = openSqlite(folder.storeFile);
  try {
    const target = await openPostgres(database, systemClock);
    return await markedAsUnfinished(folder, 'move-store', async (id) => {
      const copy = { id, format: await source.write(formatOf), rows: source.dump() };
      const hosts = await loadStore(target, copy, systemClock.now(), (tx) => tx.hosts.names());
      // Closing moves the rest of its log into its file.
      await source.close();
      return { hosts: hosts.length, formerStore: folder.retireStore() };
    }).finally(() => target.close());
  } finally {
    await source.close();
  }
}

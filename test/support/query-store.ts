import path from 'node:path';
import Sqlite from 'better-sqlite3';
import { queryOnce } from './postgres.ts';

/** Runs one statement on a server's database, behind its back. */
export async function queryStore({ dataDir, database }: { dataDir: string; database?: string }, text: string) {
  if (database !== undefined) return queryOnce(database, text);
  const sqlite = new Sqlite(path.join(dataDir, 'trueup.db'));
  try {
    const statement = sqlite.prepare(text);
    return statement.reader ? statement.all() : [statement.run()];
  } finally {
    sqlite.close();
  }
}

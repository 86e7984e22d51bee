import type { Clock } from '@trueup/shared/clock';
import type { Backend } from './backend.ts';
import { openSqlite } from './sqlite.ts';

/** PostgreSQL if `database` gives its address, and otherwise SQLite in `file`. */
export async function openBackend(file: string, database: string | undefined, clock: Clock): Promise<Backend> {
  if (database === undefined) return openSqlite(file);
  const { openPostgres } = await import('./postgres.ts');
  return openPostgres(database, clock);
}

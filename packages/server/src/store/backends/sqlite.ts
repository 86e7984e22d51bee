import { closeSync, openSync } from 'node:fs';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import Sqlite from 'better-sqlite3';
import { CompiledQuery, type DatabaseConnection, Kysely, SqliteDialect, SqliteDriver } from 'kysely';
import { LRUCache } from 'lru-cache';
import { refuseNewerFormat } from '../migrations/migrations.ts';
import type { Database, Tables } from '../tables.ts';
import { type Backend, type DumpedRow, rowsPerRead, type TableRows } from './backend.ts';

/** A deferred transaction can fail when it first writes. An immediate one waits for the lock instead. */
class ImmediateDriver extends SqliteDriver {
  override async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await connection.executeQuery(CompiledQuery.raw('begin immediate'));
  }
}

/** SQLite's own file lock, which the kernel releases however the process ends. */
function lockAgainstOtherServers(file: string): Sqlite.Database {
  const lock = new Sqlite(`${file}.lock`, { timeout: 0 });
  try {
    lock.pragma('journal_mode = off');
    lock.exec('begin exclusive');
    return lock;
  } catch (error) {
    lock.close();
    if (codeOf(error) !== 'SQLITE_BUSY') throw error;
    throw new TrueupError('store-in-use', `Another server is using ${file}. Stop it, or choose another --data-dir.`);
  }
}

function tablesOf(database: Sqlite.Database): string[] {
  const names = `select name from sqlite_schema where type = 'table' and name not like 'sqlite_%'`;
  return database.prepare<[], string>(`${names} order by name <> 'migrations', name`).pluck().all();
}

/** Reads on a connection of its own, where one transaction sees one moment while others write. */
async function* dump(db: Database, database: Sqlite.Database): AsyncGenerator<TableRows> {
  const source = database.memory ? await db.connection().execute(async () => database.serialize()) : database.name;
  const reader = new Sqlite(source, { readonly: true });
  try {
    reader.exec('begin');
    for (const table of tablesOf(reader)) {
      let rows: DumpedRow[] = [];
      for (const row of reader.prepare<[], DumpedRow>(`select * from "${table}"`).iterate()) {
        if (rows.push(row) < rowsPerRead(table)) continue;
        yield { table, rows };
        rows = [];
      }
      if (rows.length > 0) yield { table, rows };
    }
  } finally {
    reader.close();
  }
}

/** Looks without the right to write, since even closing a connection that has it can change the file. */
function checkFormat(file: string): void {
  const reader = new Sqlite(file, { readonly: true });
  try {
    if (!tablesOf(reader).includes('migrations')) return;
    refuseNewerFormat(reader.prepare<[], number | null>('select max(number) from migrations').pluck().get() ?? 0);
  } catch (error) {
    if (!/^SQLITE_(NOTADB|CORRUPT)/.test(codeOf(error) ?? '')) throw error;
    throw new TrueupError(
      'store-damaged',
      `${file} is damaged, or is not a store. Restore a backup into a new folder.`,
    );
  } finally {
    reader.close();
  }
}

/** Wraps an open database. `onClose` runs after it has closed. */
export function sqliteBackend(database: Sqlite.Database, onClose?: () => void): Backend {
  const statements = new LRUCache<string, Sqlite.Statement>({ max: 300, memoMethod: (text) => database.prepare(text) });
  const config = {
    database: {
      prepare: (text: string) => statements.memo(text),
      close: () => void database.close(),
      get inTransaction(): boolean {
        return database.inTransaction;
      },
    },
  };
  const dialect = Object.assign(new SqliteDialect(config), { createDriver: () => new ImmediateDriver(config) });
  const db = new Kysely<Tables>({ dialect });
  return {
    db,
    columnTypes: {
      serial: 'integer primary key autoincrement',
      bytes: 'blob',
      key: 'text',
      clustered: 'without rowid',
    },
    write: (work) => db.transaction().execute(work),
    dump: () => dump(db, database),
    async close() {
      // Taking the only connection waits for whatever is under way.
      await db.connection().execute(async () => database.close());
      onClose?.();
    },
  };
}

export function openSqlite(file: string): Backend {
  const lock = lockAgainstOtherServers(file);
  try {
    closeSync(openSync(file, 'a', 0o600));
    checkFormat(file);
    const database = new Sqlite(file);
    database.pragma('journal_mode = wal');
    // In WAL mode, only `full` flushes at each commit. An acknowledgement rests on that.
    database.pragma('synchronous = full');
    // A statement that writes many rows keeps their pages for undoing it, by default in a file.
    database.pragma('temp_store = memory');
    // Batches of hosts write the same pages again, but copying a longer log back would hold up every request.
    database.pragma('wal_autocheckpoint = 2000');
    database.pragma('journal_size_limit = 67108864');
    return sqliteBackend(database, () => lock.close());
  } catch (error) {
    lock.close();
    throw error;
  }
}

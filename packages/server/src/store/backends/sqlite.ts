import { closeSync, openSync } from 'node:fs';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import Sqlite from 'better-sqlite3';
import {
  CompiledQuery,
  type DatabaseConnection,
  Kysely,
  SqliteDialect,
  type SqliteDialectConfig,
  SqliteDriver,
} from 'kysely';
import { LRUCache } from 'lru-cache';
import { refuseNewerFormat } from '../migrations/migrations.ts';
import type { StoreFault } from '../store-fault.ts';
import type { Database, Tables } from '../tables.ts';
import { type Backend, type DumpedRow, rowsPerRead, type TableRows } from './backend.ts';
import { diskFault, sqliteFault } from './sqlite-faults.ts';
import { requireSqliteModule } from './sqlite-module.ts';

/** SQLite waits for another program's lock without letting the server do anything else, so it waits long only once. */
const lockWaitMs = { first: 5000, again: 10 };

class StoreDriver extends SqliteDriver {
  constructor(
    private readonly config: SqliteDialectConfig & { database: { inTransaction: boolean } },
    private readonly explain: (error: unknown) => unknown,
  ) {
    super(config);
  }

  /** An error in a transaction is explained after it, since Kysely tells by the error whether SQLite has rolled back. */
  override async acquireConnection(): Promise<DatabaseConnection> {
    const connection = await super.acquireConnection();
    return {
      streamQuery: (query, size) => connection.streamQuery(query, size),
      executeQuery: (query) =>
        this.config.database.inTransaction
          ? connection.executeQuery(query)
          : connection.executeQuery<never>(query).catch((error: unknown) => Promise.reject(this.explain(error))),
    };
  }

  /** A deferred transaction can fail when it first writes. An immediate one waits for the lock instead. */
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

/** Once the write-ahead log is copied back, writes start again at its beginning. That can be room enough to prune. */
function reuseLog(database: Sqlite.Database): void {
  try {
    database.pragma('wal_checkpoint(passive)');
  } catch {
    // The copy needs room too.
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
  let report = (_fault: StoreFault): void => {};
  let wasLocked = false;
  const explain = (error: unknown): unknown => {
    const fault = sqliteFault(error, database.name);
    if (!fault) return error;
    if (fault.diagnosis.kind === 'store-full') reuseLog(database);
    if (fault.diagnosis.kind === 'store-stalled') {
      wasLocked = true;
      database.pragma(`busy_timeout = ${lockWaitMs.again}`);
    }
    report(fault);
    return fault;
  };
  const dialect = Object.assign(new SqliteDialect(config), { createDriver: () => new StoreDriver(config, explain) });
  const db = new Kysely<Tables>({ dialect });
  return {
    db,
    columnTypes: {
      serial: 'integer primary key autoincrement',
      bytes: 'blob',
      key: 'text',
      clustered: 'without rowid',
    },
    async write(work) {
      try {
        const result = await db.transaction().execute(work);
        if (wasLocked) database.pragma(`busy_timeout = ${lockWaitMs.first}`);
        wasLocked = false;
        return result;
      } catch (error) {
        throw explain(error);
      }
    },
    onFault(listener) {
      report = listener;
    },
    inspect() {
      const fault = database.memory ? undefined : diskFault(database.name);
      if (!fault) return;
      report(fault);
      throw fault;
    },
    dump: () => dump(db, database),
    async close() {
      // Taking the only connection waits for whatever is under way.
      await db.connection().execute(async () => database.close());
      onClose?.();
    },
  };
}

function open(file: string): Backend {
  requireSqliteModule();
  const lock = lockAgainstOtherServers(file);
  try {
    closeSync(openSync(file, 'a', 0o600));
    checkFormat(file);
    const database = new Sqlite(file, { timeout: lockWaitMs.first });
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

export function openSqlite(file: string): Backend {
  try {
    return open(file);
  } catch (error) {
    throw error instanceof TrueupError ? error : (sqliteFault(error, file) ?? diskFault(file) ?? error);
  }
}

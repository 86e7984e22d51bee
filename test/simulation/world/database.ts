import type { Backend } from '@trueup/server/store/backends/backend';
import type { Tables } from '@trueup/server/store/tables';
import { TrueupError } from '@trueup/shared/errors';
import Sqlite from 'better-sqlite3';
import {
  type CompiledQuery,
  type DatabaseConnection,
  DummyDriver,
  Kysely,
  type QueryResult,
  SqliteDialect,
} from 'kysely';
import { type Life, never } from './timeline.ts';
import type { World } from './world.ts';

/** What an injected fault throws. A server may log these, and no other error. */
export class InjectedError extends TrueupError {}

function kyselyOver(executeQuery: (query: CompiledQuery) => Promise<QueryResult<unknown>>): Kysely<Tables> {
  const connection = { executeQuery } as DatabaseConnection;
  const driver = Object.assign(new DummyDriver(), { acquireConnection: async () => connection });
  return new Kysely({ dialect: Object.assign(new SqliteDialect({} as never), { createDriver: () => driver }) });
}

/**
 * The store's disk: real SQLite in memory, where a commit takes time to become durable. No one reads meanwhile, and
 * what a reader got may be old by the time that it arrives, as it can be with PostgreSQL.
 */
export class Database {
  isFull = false;
  isAway = false;
  #lostConnections = 0;
  #sqlite: Sqlite.Database;
  #statements = new Map<string, Sqlite.Statement>();
  #writing: Promise<void> | undefined;
  #written = new Set<string>();

  constructor(
    private readonly world: World,
    image: Buffer,
  ) {
    this.#sqlite = new Sqlite(image);
  }

  /** For the oracle, which is called only when no write is under way. */
  rows<Row>(text: string, ...parameters: unknown[]): Row[] {
    return this.#statement(text).all(parameters) as Row[];
  }

  async image(): Promise<Buffer> {
    while (this.#writing) await this.#writing;
    return this.#sqlite.serialize();
  }

  async replaceWith(image: Buffer): Promise<void> {
    while (this.#writing) await this.#writing;
    this.close();
    this.#sqlite = new Sqlite(image);
    this.#statements = new Map();
    this.#lostConnections++;
    this.world.oracle.storeReplaced();
  }

  close(): void {
    this.#sqlite.close();
  }

  /** `crash` ends the process at a commit. */
  backendFor(life: Life, crash: (fault: string) => void): Omit<Backend, 'dump'> {
    const { chance } = this.world;
    const inWrite = kyselyOver(async (query) => this.#execute(query));
    return {
      columnTypes: {
        serial: 'integer primary key autoincrement',
        bytes: 'blob',
        key: 'text',
        clustered: 'without rowid',
      },
      db: kyselyOver(async (query) => {
        while (this.#writing) await this.#writing;
        if (life.dead) return never();
        this.#failIfAway();
        const result = this.#execute(query);
        if (chance.stormy && chance.odds(0.1)) await life.wait(chance.spread(1, 30));
        return result;
      }),
      write: (work) => this.#write(life, () => work(inWrite), crash),
      lostConnections: () => this.#lostConnections,
      close: async () => {},
    };
  }

  async #write<Result>(life: Life, work: () => Promise<Result>, crash: (fault: string) => void): Promise<Result> {
    while (this.#writing) await this.#writing;
    if (life.dead) return never();
    this.#failIfAway();
    let unlock = () => {};
    this.#writing = new Promise((resolve) => {
      unlock = resolve;
    });
    this.#written = new Set();
    this.#statement('begin').run();
    const beganAt = life.now();
    try {
      const result = await work();
      await this.#commit(life, beganAt, crash);
      return result;
    } finally {
      if (this.#sqlite.inTransaction) this.#statement('rollback').run();
      this.#writing = undefined;
      unlock();
      if (life.dead || life.stalledUntil > life.elapsed()) await life.wait(0);
    }
  }

  async #commit(life: Life, beganAt: number, crash: (fault: string) => void): Promise<void> {
    const { chance, timeline, oracle, isCluster } = this.world;
    if (this.#written.size === 0) return;
    await timeline.wait(chance.strikes('slow disk', 0.05) ? chance.spread(20, 2000) : chance.between(1, 10));
    if (this.isFull) throw new InjectedError('SQLITE_FULL', 'database or disk is full');
    if (!life.dead && chance.strikes('server crash at a commit', 0.015)) crash('server crash at a commit');
    const isUnknown = isCluster && chance.strikes('commit of unknown outcome', 0.03);
    if (!(life.dead || isUnknown) || chance.odds(0.5)) {
      this.#statement('commit').run();
      oracle.committed(this.#written, beganAt);
    }
    if (isUnknown) throw new InjectedError('unavailable', 'The connection to the database broke during a commit.');
  }

  #failIfAway(): void {
    if (this.isAway) throw new InjectedError('unavailable', 'The database does not answer.');
  }

  #statement(text: string): Sqlite.Statement {
    const statement = this.#statements.get(text) ?? this.#sqlite.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }

  #execute({ sql, parameters }: CompiledQuery): QueryResult<unknown> {
    const statement = this.#statement(sql);
    if (!statement.readonly) this.#written.add(/^(?:insert into|update|delete from) "?(\w+)/.exec(sql)?.[1] ?? '');
    if (statement.reader) return { rows: statement.all(parameters) };
    return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
  }
}

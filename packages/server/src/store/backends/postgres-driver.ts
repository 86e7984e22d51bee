import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { CompiledQuery, type DatabaseConnection, type Driver, type QueryResult } from 'kysely';
import pg from 'pg';
import { causeOf, isOutage } from './postgres-errors.ts';

/** Advisory locks belong to one database, so installations in different databases don't meet. */
export const locks = { write: 0x7472_7565_01, lead: 0x7472_7565_02 };

const { INT8, NUMERIC } = pg.types.builtins;

export function clientConfig(address: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  for (const type of [INT8, NUMERIC]) types.setTypeParser(type, Number);
  return {
    connectionString: address,
    fallback_application_name: 'trueup',
    types,
    connectionTimeoutMillis: limits.databaseConnectMs,
    query_timeout: limits.databaseQueryMs,
    keepAlive: true,
    keepAliveInitialDelayMillis: limits.databaseConnectMs,
  };
}

// A server that freezes while it holds the write lock must not stop the others, and an acknowledgement needs a flush.
// Compiling a query to machine code would take longer than running any of the store's.
const sessionSettings = `
  set idle_in_transaction_session_timeout = ${limits.frozenWriterMs};
  set jit = off;
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'`;

/** PostgreSQL's text can't hold NUL. One in a host's report must not fail the commit that it shares with others. */
const withoutNul = (value: unknown): unknown => (typeof value === 'string' ? value.replaceAll('\0', '\ufffd') : value);

class Connection implements DatabaseConnection {
  broken = false;

  constructor(
    readonly client: pg.PoolClient,
    private readonly outage: (cause: unknown) => TrueupError,
  ) {}

  async query(text: string, parameters: readonly unknown[] = []): Promise<pg.QueryResult> {
    try {
      return await this.client.query(text, parameters.map(withoutNul));
    } catch (error) {
      if (!isOutage(error)) throw error;
      this.broken = true;
      throw this.outage(error);
    }
  }

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const { rows, rowCount } = await this.query(sql, parameters);
    return { rows: rows as Row[], numAffectedRows: BigInt(rowCount ?? 0) };
  }

  streamQuery(): never {
    throw new Error('The store does not stream queries.');
  }
}

/** Every transaction takes the write lock, and whatever means that the database is away becomes `unavailable`. */
export class LockingDriver implements Driver {
  lostConnections = 0;
  readonly #pool: pg.Pool;
  readonly #connections = new WeakMap<pg.PoolClient, Connection>();
  #isAway = false;

  constructor(
    address: string,
    private readonly name: string,
    private readonly log: Log,
  ) {
    this.#pool = new pg.Pool({
      ...clientConfig(address),
      max: limits.databaseConnections,
      idleTimeoutMillis: 60_000,
      // This one covers the wait for a free connection too, and being busy is no outage.
      connectionTimeoutMillis: limits.frozenWriterMs,
    });
    // A connection that breaks while idle is dropped, and one that is in use fails its query.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => this.lostConnections++));
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<Connection> {
    const client = await this.#pool.connect().catch((error: unknown) => {
      throw this.#outage(error);
    });
    const known = this.#connections.get(client);
    if (known) return known;
    const connection = new Connection(client, (cause) => this.#outage(cause));
    await connection.query(sessionSettings).catch((error: unknown) => {
      client.release(true);
      throw error;
    });
    this.#connections.set(client, connection);
    return connection;
  }

  /** At this isolation level, each statement after the lock sees all that the writer before has committed. */
  async beginTransaction(connection: Connection): Promise<void> {
    const begin = `begin isolation level read committed; select pg_advisory_xact_lock(${locks.write})`;
    await connection.query(begin).catch((error: unknown) => {
      connection.broken = true;
      throw error;
    });
  }

  async commitTransaction(connection: Connection): Promise<void> {
    // After a failed statement, PostgreSQL answers a commit with a rollback and no error.
    const { command } = await connection.query('commit');
    if (command !== 'COMMIT') throw this.#outage(new Error('it rolled a write back'));
    if (this.#isAway) this.log.info({}, `${this.name} answers again.`);
    this.#isAway = false;
  }

  /** Closing a connection rolls back too. */
  async rollbackTransaction(connection: Connection): Promise<void> {
    if (connection.broken) return;
    await connection.executeQuery(CompiledQuery.raw('rollback')).catch(() => {
      connection.broken = true;
    });
  }

  async releaseConnection({ client, broken }: Connection): Promise<void> {
    client.release(broken);
  }

  async destroy(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end();
  }

  #outage(cause: unknown): TrueupError {
    if (!this.#isAway && !this.#pool.ending) this.log.warn({}, `${this.name} does not answer: ${causeOf(cause)}.`);
    this.#isAway = true;
    this.lostConnections++;
    return new TrueupError('unavailable', 'The database does not answer. Try again shortly.', { cause });
  }
}

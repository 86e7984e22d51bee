import { limits } from '@trueup/shared/limits';
import type { CompiledQuery, DatabaseConnection, Driver, QueryResult } from 'kysely';
import { StoreFault } from '../store-fault.ts';
import { diagnoses } from './postgres-faults.ts';
import type { Pool } from './postgres-pool.ts';
import type { Session } from './postgres-session.ts';

/** Advisory locks belong to one database, so installations in different databases don't meet. */
export const locks = { write: 0x7472_7565_01, lead: 0x7472_7565_02 };

/** A restore can wait for its file between two statements. */
const lengthen = `set local statement_timeout = 0; set local lock_timeout = 0;
  set local idle_in_transaction_session_timeout = ${limits.longWriteIdleMs};`;

class Connection implements DatabaseConnection {
  constructor(readonly session: Session) {}

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const { rows, rowCount } = await this.session.query(sql, parameters);
    return { rows: rows as Row[], numAffectedRows: BigInt(rowCount ?? 0) };
  }

  streamQuery(): never {
    throw new Error('The store does not stream queries.');
  }
}

/** Every transaction takes the write lock. */
export class LockingDriver implements Driver {
  constructor(
    private readonly pool: Pool,
    private readonly transactions: 'write' | 'long',
  ) {}

  async init(): Promise<void> {}

  async acquireConnection(): Promise<Connection> {
    return new Connection(await this.pool.acquire());
  }

  /** At this isolation level, each statement after the lock sees all that the writer before has committed. */
  async beginTransaction({ session }: Connection): Promise<void> {
    session.work = this.transactions;
    const begin = `begin isolation level read committed; ${this.transactions === 'long' ? lengthen : ''}`;
    await session.query(`${begin} select pg_advisory_xact_lock(${locks.write})`).catch(async (error: unknown) => {
      await session.end();
      throw error;
    });
  }

  async commitTransaction({ session }: Connection): Promise<void> {
    // After a failed statement, PostgreSQL answers a commit with a rollback and no error.
    const { command } = await session.query('commit');
    if (command !== 'COMMIT') throw session.fail(new StoreFault(diagnoses.broken, 'it rolled a write back'));
  }

  async rollbackTransaction({ session }: Connection): Promise<void> {
    if (session.isOpen) await session.query('rollback').catch(() => session.end());
  }

  async releaseConnection({ session }: Connection): Promise<void> {
    this.pool.release(session);
  }

  async destroy(): Promise<void> {}
}

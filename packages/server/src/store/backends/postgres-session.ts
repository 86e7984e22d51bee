import type { Clock } from '@trueup/shared/clock';
import type pg from 'pg';
import { StoreFault } from '../store-fault.ts';
import { type Connected, disconnect } from './postgres-connect.ts';
import { diagnoses, queryFault } from './postgres-faults.ts';

/** A write holds up all others. `long` work, such as a migration or a backup, may take any time. */
export type Work = 'read' | 'listen' | 'write' | 'long';

/** A query that has no whole answer yet. */
export interface Wait {
  since: number;
  /** When it was sent, or part of its answer last came. */
  quietSince: number;
  /** PostgreSQL has said that it is not working on it. */
  isDoubted: boolean;
}

export interface SessionOwner {
  clock: Clock;
  onWait(): void;
  onHeard(): void;
  onFault(fault: StoreFault): void;
  onGone(session: Session, how: 'ended' | 'lost'): void;
}

/** PostgreSQL's text can't hold NUL. One in a host's report must not fail the commit that it shares with others. */
const withoutNul = (value: unknown): unknown => (typeof value === 'string' ? value.replaceAll('\0', '\ufffd') : value);

/** One connection to PostgreSQL, for one query at a time. Any fault ends it, so the next one finds the current primary. */
export class Session {
  work: Work = 'read';
  wait: Wait | undefined;
  #fault: StoreFault | undefined;

  constructor(
    readonly connected: Connected,
    private readonly owner: SessionOwner,
  ) {
    const { client } = connected;
    client.on('error', (error) => this.drop(queryFault(error) ?? new StoreFault(diagnoses.broken, error.message)));
    client.connection.stream.on('data', () => {
      if (this.wait) Object.assign(this.wait, { quietSince: owner.clock.elapsed(), isDoubted: false });
      owner.onHeard();
    });
  }

  get isOpen(): boolean {
    return !this.#fault;
  }

  async query<Row extends pg.QueryResultRow>(
    text: string,
    parameters: readonly unknown[] = [],
  ): Promise<pg.QueryResult<Row>> {
    const since = this.owner.clock.elapsed();
    this.wait = { since, quietSince: since, isDoubted: false };
    this.owner.onWait();
    try {
      if (this.#fault) throw this.#fault;
      return await this.connected.client.query<Row>(text, parameters.map(withoutNul));
    } catch (error) {
      const fault = this.#fault ?? queryFault(error);
      throw fault ? this.fail(fault) : error;
    } finally {
      this.wait = undefined;
    }
  }

  /** Ends the session over a fault that someone has met. */
  fail(fault: StoreFault): StoreFault {
    this.drop(fault);
    this.owner.onFault(fault);
    return fault;
  }

  /** Ends it at once. A query that is under way fails with `fault`. */
  drop(fault: StoreFault): void {
    if (this.#fault) return;
    this.#fault = fault;
    this.connected.client.connection.stream.destroy();
    this.owner.onGone(this, 'lost');
  }

  /** This rolls back, too. */
  async end(): Promise<void> {
    if (this.#fault) return;
    this.#fault = new StoreFault(diagnoses.broken, 'the server closed the connection');
    this.owner.onGone(this, 'ended');
    await disconnect(this.connected.client, this.owner.clock);
  }
}

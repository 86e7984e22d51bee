// The store keeps all that a server knows, in SQLite or PostgreSQL, and all SQL is in this folder. The SQL is grouped
// into repositories (see repositories.ts). Anyone can read: `store.settings.get(…)`. Only a transaction can write:
// `store.write((tx) => tx.settings.set(…))`. Inside a transaction, read through `tx` too: on SQLite, a read through
// the store would wait for the transaction to end. Events are stored with the commit, and hints are sent after it.

import { randomBytes } from 'node:crypto';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Backend, TableRows } from './backends/backend.ts';
import { insertEvents } from './events.ts';
import type { Hint } from './hints.ts';
import { loadedFormat } from './load-store.ts';
import { migrate, storeFormat } from './migrations/migrations.ts';
import { AllReads, type Reads, type RepositoryName, Transaction, type Tx } from './repositories.ts';
import { settingReads } from './settings.ts';
import { StoreHealth } from './store-health.ts';
import type { NewEvent } from './write.ts';

export type { Reads, Tx };

/** The part of the store that a feature may touch, such as `StoreOf<'rollouts' | 'namespaces'>`. */
export type StoreOf<Names extends RepositoryName> = Reads<Names> & {
  write<Result>(work: (tx: Tx<Names>) => Promise<Result>): Promise<Result>;
};

/** Whether the database has a CA, and so something sealed. It can be asked before the store is opened and migrated. */
export function hasAuthorities(backend: Backend): Promise<boolean> {
  return backend.write(
    async (db) => (await loadedFormat(db)) > 0 && !!(await settingReads(db).get('authorities')),
    'long',
  );
}

export type Hints = Pick<Store, 'onHint'>;

export class Store extends AllReads {
  /** Whether other servers may be using it too. */
  readonly isShared: boolean;
  readonly health: StoreHealth;
  #failedWrites = 0;
  readonly #backend: Backend;
  readonly #clock: Clock;
  readonly #listeners = new Set<(hint: Hint) => void>();
  #onEvent: (event: NewEvent) => void = () => {};

  private constructor(backend: Backend, clock: Clock) {
    super(backend.db);
    this.isShared = backend.peers !== undefined;
    this.#backend = backend;
    this.#clock = clock;
    this.health = new StoreHealth(clock, (bytes) => this.#probe(bytes));
    // Reads may have failed too, up to the moment at which the fault ended.
    this.health.onChange(() => this.#failedWrites++);
    backend.onFault?.((fault) => this.health.report(fault));
    backend.peers?.listen((hint) => this.#deliver(hint));
  }

  static async open(backend: Backend, clock: Clock): Promise<Store> {
    try {
      await backend.write(async (db) => {
        const format = await loadedFormat(db);
        if (format > 0 && format < storeFormat) await backend.refuseRunningServers?.(db);
        await migrate(db, backend.columnTypes);
      }, 'long');
    } catch (error) {
      await backend.close();
      throw error;
    }
    return new Store(backend, clock);
  }

  /** Writes never overlap, so a test and a write inside one are a single atomic step. */
  async write<Result>(work: (tx: Tx<RepositoryName>) => Promise<Result>): Promise<Result> {
    const written = this.#backend.write(async (db) => {
      const tx = new Transaction(db, Math.round(this.#clock.now()));
      const result = await work(tx);
      await insertEvents(tx);
      return { result, hints: tx.hints, events: tx.events };
    });
    const { result, hints, events } = await written.catch((error: unknown) => {
      if (!(error instanceof TrueupError) || error.code === 'unavailable') this.#failedWrites++;
      throw error;
    });
    for (const event of events) this.#onEvent(event);
    for (const hint of hints) {
      this.#backend.peers?.send(hint);
      this.#deliver(hint);
    }
    return result;
  }

  /** Counts the writes that the database failed. Any of them may have been committed all the same. */
  get failedWrites(): number {
    return this.#failedWrites;
  }

  /** What was read before this last changed may be from a history that a failover has taken back. */
  get lostConnections(): number {
    return this.#backend.lostConnections?.() ?? 0;
  }

  dump(): AsyncGenerator<TableRows> {
    return this.#backend.dump();
  }

  /** Hears of the events that this server stores, after their commit. */
  onEvent(listener: (event: NewEvent) => void): void {
    this.#onEvent = listener;
  }

  onHint(listener: (hint: Hint) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  leads(): boolean {
    return this.#backend.leads?.() ?? true;
  }

  /** Stops waiting for the database after a while, so that a server can end without it. */
  limitShutdown(): Cancel | undefined {
    const { abandon } = this.#backend;
    return abandon && this.#clock.after(limits.databaseShutdownMs, abandon);
  }

  async close(): Promise<void> {
    await this.health.stop();
    await this.#backend.close();
  }

  /** The filler is random, since PostgreSQL would compress any other. */
  async #probe(bytes: number): Promise<void> {
    this.#backend.inspect?.();
    await this.write((tx) => tx.settings.set('probe', randomBytes(bytes * 0.75).toString('base64')));
    await this.write((tx) => tx.settings.remove('probe'));
  }

  #deliver(hint: Hint): void {
    for (const listener of this.#listeners) listener(hint);
  }
}

import { type Clock, sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import pg from 'pg';
import { type Hint, splitHint } from '../hints.ts';
import { clientConfig, locks } from './postgres-driver.ts';

const channel = 'trueup';
/** NOTIFY takes less than 8,000 bytes, and the sender's id needs room. */
const hintBytes = 7900;
const checkEveryMs = 1000;

/** One connection on which this server hears the others' hints, sends its own, and holds the leader's lock. */
export class PostgresPeers {
  readonly #id: string;
  readonly #closing = new AbortController();
  readonly #unsent = new Set<string>();
  #running: Promise<void> | undefined;
  #receive: (hint: Hint) => void = () => {};
  #client: pg.Client | undefined;
  #wake = new AbortController();
  #leads = false;

  constructor(
    private readonly address: string,
    private readonly clock: Clock,
  ) {
    this.#id = clock.id();
  }

  leads(): boolean {
    return this.#leads;
  }

  listen(receive: (hint: Hint) => void): void {
    this.#receive = receive;
    this.#running ??= this.#stayConnected();
  }

  /** A hint may be lost, so those that can't be sent soon are dropped. */
  send(hint: Hint): void {
    for (const part of splitHint(hint, hintBytes)) {
      if (this.#unsent.size < limits.unsentHints) this.#unsent.add(`${this.#id}${part}`);
    }
    this.#wake.abort();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#wake.abort();
    await this.#client?.end();
    await this.#running;
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      const client = new pg.Client({ ...clientConfig(this.address), query_timeout: limits.frozenLeaderMs });
      client.on('error', () => this.#wake.abort());
      client.on('notification', ({ payload = '' }) => this.#hear(payload));
      // The pool reports an outage. Here it only means that there are no hints and no lock.
      await this.#serve(client).catch(() => {});
      this.#client = undefined;
      this.#leads = false;
      this.#unsent.clear();
      await client.end();
      await sleep(this.clock, checkEveryMs / 2, signal);
    }
  }

  async #serve(client: pg.Client): Promise<void> {
    await client.connect();
    this.#client = client;
    // The session of a leader that froze or vanished is ended, and its lock with it.
    await client.query(`set idle_session_timeout = ${limits.frozenLeaderMs}; listen ${channel}`);
    this.#receive({ type: 'events' });
    for (let checkAt = 0; !this.#closing.signal.aborted; ) {
      this.#wake = new AbortController();
      if (this.clock.elapsed() >= checkAt) {
        await this.#tryToLead(client);
        checkAt = this.clock.elapsed() + checkEveryMs;
      }
      const payloads = [...this.#unsent];
      this.#unsent.clear();
      if (payloads.length > 0) await client.query('select pg_notify($1, unnest($2::text[]))', [channel, payloads]);
      await sleep(this.clock, checkAt - this.clock.elapsed(), this.#wake.signal);
    }
  }

  async #tryToLead(client: pg.Client): Promise<void> {
    if (this.#leads) return void (await client.query('select 1'));
    // A standby grants advisory locks too.
    const { rows } = await client.query<{ locked: boolean; standby: boolean }>(
      `select pg_try_advisory_lock(${locks.lead}) as locked, pg_is_in_recovery() as standby`,
    );
    if (rows[0]?.standby) throw new Error('The database is a standby.');
    this.#leads = rows[0]?.locked ?? false;
    if (this.#leads) this.#receive({ type: 'work' });
  }

  #hear(payload: string): void {
    if (payload.startsWith(this.#id)) return;
    try {
      this.#receive(JSON.parse(payload.slice(this.#id.length)) as Hint);
    } catch {
      // Anyone who can connect can notify, and an error here would end the process.
    }
  }
}

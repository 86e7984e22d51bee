import { type Clock, sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { type Hint, splitHint } from '../hints.ts';
import { StoreFault } from '../store-fault.ts';
import { locks } from './postgres-driver.ts';
import { diagnoses } from './postgres-faults.ts';
import type { Session } from './postgres-session.ts';
import type { Sessions } from './postgres-sessions.ts';

const channel = 'trueup';
/** NOTIFY takes less than 8,000 bytes, and the sender's id needs room. */
const hintBytes = 7900;
const checkEveryMs = 1000;

/** A lock and a LISTEN belong to one backend, so a pooler must not move the session to another. */
export async function requireOwnBackend(session: Session): Promise<void> {
  const { rows } = await session.query<{ pid: number }>('select pg_backend_pid() as pid');
  if (rows[0]?.pid !== session.connected.pid)
    throw session.fail(new StoreFault(diagnoses.sharedSessions, 'its backend changed'));
}

/** One connection on which this server hears the others' hints, sends its own, and holds the leader's lock. */
export class PostgresPeers {
  readonly #id: string;
  readonly #closing = new AbortController();
  readonly #unsent = new Set<string>();
  #running: Promise<void> | undefined;
  #receive: (hint: Hint) => void = () => {};
  #wake = new AbortController();
  #leads = false;

  constructor(
    private readonly sessions: Sessions,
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

  /** Closing the sessions ends whatever this waits for. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#wake.abort();
    await this.#running;
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      // The sessions report a fault. Here it only means that there are no hints and no lock.
      const session = await this.sessions.open('search').catch(() => undefined);
      if (session) await this.#serve(session).catch(() => {});
      this.#leads = false;
      this.#unsent.clear();
      await session?.end();
      await sleep(this.clock, checkEveryMs / 2, signal);
    }
  }

  async #serve(session: Session): Promise<void> {
    session.work = 'listen';
    const { client, isReadOnly } = session.connected;
    client.on('error', () => this.#wake.abort());
    client.on('notification', ({ payload = '' }) => this.#hear(payload));
    // A standby grants advisory locks too. Connecting again is how the server finds a host that was promoted.
    if (isReadOnly) throw session.fail(new StoreFault(diagnoses.readOnly, 'transaction_read_only is on'));
    // The session of a leader that froze or vanished is ended, and its lock with it.
    await session.query(`set idle_session_timeout = ${limits.frozenLeaderMs}; listen ${channel}`);
    this.#receive({ type: 'events' });
    for (let checkAt = 0; !this.#closing.signal.aborted; ) {
      this.#wake = new AbortController();
      if (this.clock.elapsed() >= checkAt) {
        await (this.#leads ? requireOwnBackend(session) : this.#tryToLead(session));
        checkAt = this.clock.elapsed() + checkEveryMs;
      }
      const payloads = [...this.#unsent];
      this.#unsent.clear();
      if (payloads.length > 0) await session.query('select pg_notify($1, unnest($2::text[]))', [channel, payloads]);
      await sleep(this.clock, checkAt - this.clock.elapsed(), this.#wake.signal);
    }
  }

  async #tryToLead(session: Session): Promise<void> {
    const { rows } = await session.query<{ locked: boolean }>(`select pg_try_advisory_lock(${locks.lead}) as locked`);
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

// A connection can go silent: after a failover, or when a firewall forgets it, nothing more arrives, not even a reset.
// To the client that looks like a slow query, and no timeout suits both. So when a query has been quiet for a while, a
// new connection asks PostgreSQL about it. One that PostgreSQL works on is left alone. One that it knows nothing of is
// failed, and its backend is ended, which frees its locks. If nothing at all answers, every session is failed, and
// callers are refused at once until PostgreSQL is back.

import { setMaxListeners } from 'node:events';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import pg from 'pg';
import { StoreFault } from '../store-fault.ts';
import { backendId, type Connected, connectToBest, disconnect, promptly, queryAsLogin } from './postgres-connect.ts';
import { connectFault, diagnoses } from './postgres-faults.ts';
import { Session, type SessionOwner, type Wait } from './postgres-session.ts';

const lookEveryMs = 1000;
const rememberedBackends = 100;

const isAmong = (backends: string[]): string =>
  `${backendId} = any(array[${backends.map(pg.escapeLiteral).join()}]::text[])`;

/** A backend that waits to write to its client has an answer that isn't arriving. */
const workingAmong = (backends: string[]): string => `select ${backendId} as backend from pg_stat_activity
  where ${isAmong(backends)} and state not like 'idle%' and wait_event is distinct from 'ClientWrite'`;

/** Ending a commit that waits for a synchronous standby would show it to readers before it is safe. */
const endLockHolders = (backends: string[]): string => `select pg_terminate_backend(pid) from pg_stat_activity
  where ${isAmong(backends)} and pid <> pg_backend_pid() and wait_event is distinct from 'SyncRep'
    and pid in (select pid from pg_locks where locktype = 'advisory')`;

/** All of a server's connections to PostgreSQL, and their deadlines. */
export class Sessions {
  lostConnections = 0;
  onFault: (fault: StoreFault) => void = () => {};
  readonly #open = new Set<Session>();
  readonly #closing = new AbortController();
  readonly #owner: SessionOwner;
  /** The one that answered last comes first. */
  #hosts: string[];
  /** Backends whose connection was lost, and which may not know it. */
  #orphans: string[] = [];
  /** The last search found only a standby. */
  #lacksPrimary = false;
  #heardAt = 0;
  #silence: StoreFault | undefined;
  #askingSince: number | undefined;
  #cancelLook: Cancel | undefined;

  constructor(
    hosts: string[],
    private readonly clock: Clock,
  ) {
    this.#hosts = hosts;
    setMaxListeners(0, this.#closing.signal);
    this.#owner = {
      clock,
      onWait: () => this.#lookLater(),
      onHeard: () => this.#noteAnswer(),
      onFault: (fault) => this.#report(fault),
      onGone: (session, how) => {
        this.#open.delete(session);
        if (how === 'ended') return;
        this.lostConnections++;
        this.#orphans = [...this.#orphans, session.connected.backend].slice(-rememberedBackends);
      },
    };
  }

  /** Set while a write has waited too long for one statement. */
  get stall(): StoreFault | undefined {
    const now = this.clock.elapsed();
    for (const { work, wait } of this.#open) {
      if (work !== 'write' || !wait || now - wait.since < limits.databaseStallMs) continue;
      return new StoreFault(diagnoses.stalled, `a write has waited for ${Math.round((now - wait.since) / 1000)} s`);
    }
    return undefined;
  }

  /** Spares callers a wait that is known to be in vain. */
  throwIfSilent(): void {
    if (!this.#silence) return;
    void this.#ask([]);
    throw this.#silence;
  }

  /** A search for a primary can wait long for a silent host. After one has failed, only a caller that asks for it searches. */
  async open(search?: 'search'): Promise<Session> {
    this.throwIfSilent();
    const connected = await this.#connect(this.#lacksPrimary && !search ? this.#hosts.slice(0, 1) : this.#hosts).catch(
      (error: unknown) => {
        throw this.#report(connectFault(error));
      },
    );
    const session = new Session(connected, this.#owner);
    this.#open.add(session);
    if (this.#closing.signal.aborted) await session.end();
    return session;
  }

  /** Whatever is under way fails. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#cancelLook?.();
    await Promise.all([...this.#open].map((session) => session.end()));
  }

  async #connect(hosts = this.#hosts): Promise<Connected> {
    const startedAt = this.clock.elapsed();
    try {
      const connected = await connectToBest(hosts, this.clock, this.#closing.signal);
      if (this.#isDetour(connected)) {
        void disconnect(connected.client, this.clock);
        throw new StoreFault(diagnoses.broken, 'the primary takes no new connection');
      }
      this.#hosts = [...new Set([connected.address, ...this.#hosts])];
      this.#lacksPrimary = connected.isReadOnly;
      this.#noteAnswer();
      this.#dropReplacedBy(connected);
      await this.#endOrphans(connected);
      return connected;
    } catch (error) {
      const fault = connectFault(error);
      this.#lacksPrimary = false;
      if (fault.diagnosis !== diagnoses.silent) this.#silence = undefined;
      else if (this.#heardAt < startedAt) this.#giveUp(fault);
      throw fault;
    }
  }

  /** A standby must not take the place of a primary that still answers on its old connections. */
  #isDetour({ isReadOnly, instance }: Connected): boolean {
    if (!isReadOnly || this.#heardAt < this.clock.elapsed() - limits.databaseQuietMs) return false;
    return [...this.#open].some(({ connected }) => !connected.isReadOnly && connected.instance !== instance);
  }

  /** A former primary may still answer, and its rows must not mix with the new one's. A session can also stay read-only. */
  #dropReplacedBy({ instance, isReadOnly }: Connected): void {
    for (const session of this.#open) {
      const { connected, work, wait } = session;
      const isOutdated = connected.isReadOnly && !isReadOnly && work === 'read' && !wait;
      if (connected.instance === instance && !isOutdated) continue;
      session.drop(new StoreFault(diagnoses.broken, 'another instance of PostgreSQL has taken over'));
    }
  }

  async #endOrphans({ client }: Connected): Promise<void> {
    const orphans = this.#orphans;
    if (orphans.length === 0) return;
    this.#orphans = [];
    await promptly(client, this.clock, this.#closing.signal, () => queryAsLogin(client, endLockHolders(orphans)));
  }

  #noteAnswer(): void {
    this.#heardAt = this.clock.elapsed();
    this.#silence = undefined;
  }

  #report(fault: StoreFault): StoreFault {
    this.lostConnections++;
    if (!this.#closing.signal.aborted) this.onFault(fault);
    return fault;
  }

  #giveUp(fault: StoreFault): void {
    if (fault.diagnosis === diagnoses.silent) this.#silence = fault;
    for (const session of this.#open) session.drop(fault);
  }

  #lookLater(): void {
    if (this.#closing.signal.aborted) return;
    this.#cancelLook ??= this.clock.after(lookEveryMs, () => {
      this.#cancelLook = undefined;
      this.#look();
    });
  }

  #look(): void {
    const now = this.clock.elapsed();
    const quiet: [Session, Wait][] = [];
    for (const session of this.#open) {
      const { wait, work } = session;
      if (!wait) continue;
      this.#lookLater();
      if (now - wait.quietSince >= limits.databaseQuietMs) quiet.push([session, wait]);
      // PostgreSQL's own statement_timeout comes first, but it doesn't cover a commit.
      if (work !== 'long' && now - wait.since > limits.databaseQueryMs + limits.databaseQuietMs)
        session.drop(new StoreFault(diagnoses.stalled, `no answer within ${limits.databaseQueryMs} ms`));
    }
    const { stall } = this;
    if (stall) this.onFault(stall);
    if (quiet.length === 0) return;
    const askingSince = this.#askingSince ?? now;
    if (now - askingSince >= limits.databaseQuietMs && this.#heardAt < askingSince) {
      this.#silence ??= this.#report(new StoreFault(diagnoses.silent, 'neither old connections nor a new one answer'));
    }
    void this.#ask(quiet);
  }

  async #ask(quiet: [Session, Wait][]): Promise<void> {
    if (this.#askingSince !== undefined) return;
    const since = this.clock.elapsed();
    this.#askingSince = since;
    try {
      const connected = await this.#connect();
      await this.#judge(quiet, connected).finally(() => void disconnect(connected.client, this.clock));
    } catch (error) {
      // A database that only has no connection to spare may be at work on the queries all the same.
      const fault = connectFault(error);
      if (fault.diagnosis === diagnoses.notListening && this.#heardAt < since) this.#giveUp(fault);
    } finally {
      this.#askingSince = undefined;
    }
  }

  /** An answer may be on its way at the first asking, so it takes a second. */
  async #judge(quiet: [Session, Wait][], connected: Connected): Promise<void> {
    const { client } = connected;
    const backends = quiet.map(([session]) => session.connected.backend);
    const rows = await promptly(client, this.clock, this.#closing.signal, () =>
      queryAsLogin<{ backend: string }>(client, workingAmong(backends)),
    );
    const fault = new StoreFault(diagnoses.silent, 'a connection was lost without a reset');
    for (const [session, wait] of quiet) {
      if (session.wait !== wait) continue;
      const isWorkedOn = rows.some(({ backend }) => backend === session.connected.backend);
      if (!isWorkedOn && wait.isDoubted) {
        session.drop(fault);
        // Those that are not in use have most likely gone the same way.
        for (const other of this.#open) if (!other.wait && other.work === 'read') other.drop(fault);
      }
      wait.isDoubted = !isWorkedOn;
    }
    await this.#endOrphans(connected);
  }
}

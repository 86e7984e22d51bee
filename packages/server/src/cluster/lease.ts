// Several servers can share one PostgreSQL store, and they talk only through it. Each has a lease, a row whose count it
// raises a few times per heartbeat. When a count stands still (peers.ts), the others end that lease and mark its hosts
// disconnected. A question for a host that is connected elsewhere goes to that server's inbox in the store (relay.ts).
// A server on SQLite is alone, and uses its lease only to notice that it was not watching for a while.

import { type Clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { type PeerRenewals, renewalsPerLease, watchPeers } from './peers.ts';

type LeaseRepositories = 'servers' | 'settings' | 'hosts';

interface LeaseDeps {
  id: string;
  store: StoreOf<LeaseRepositories> & { isShared: boolean; failedWrites: number; health: { fault: unknown } };
  clock: Clock;
  log: Log;
  heartbeatMs: number;
  url(): string;
}

export interface LeaseListener {
  /** The other servers took this one for dead, and released its hosts. */
  onLost(): void;
  /** A write failed, and the store answers again. What that write did is not known. */
  onRecovered(): Promise<void>;
}

const shortestLeaseMs = 5000;

async function noteUnwatched(tx: Tx<'settings'>): Promise<void> {
  await tx.settings.set('watchingSince', tx.now);
}

/** Ends these servers' leases, and records that their hosts are no longer connected. */
async function endLeases(tx: Tx<LeaseRepositories>, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  await tx.servers.removeLeases(ids);
  await tx.hosts.disconnect({ servers: ids });
  await noteUnwatched(tx);
}

/** This server's place among those of its store. Only a server with a lease may accept hosts' connections. */
export class Lease {
  readonly #deps: LeaseDeps;
  readonly #leaseMs: number;
  #peerRenewals: PeerRenewals = new Map();
  /** When each address was last used, as of the latest reading and as of this server's first. */
  #addresses = new Map<string, number>();
  #firstAddresses: Map<string, number> | undefined;
  /** It goes on after a lost lease. A count that began again could look to a peer as if it still stood still. */
  #renewals = 0;
  #renewedAt = 0;
  #failedWrites = 0;
  #interruptedUntil = 0;

  private constructor(deps: LeaseDeps) {
    this.#deps = deps;
    this.#leaseMs = Math.max(deps.heartbeatMs, shortestLeaseMs);
  }

  static async take(deps: LeaseDeps): Promise<Lease> {
    const { id, store, clock } = deps;
    const lease = new Lease(deps);
    await store.write(async (tx) => {
      const earlier = store.isShared ? [] : await tx.servers.leases();
      await endLeases(
        tx,
        earlier.map((server) => server.id),
      );
      await tx.servers.saveLease({ id, renewals: 0 });
      await noteUnwatched(tx);
    });
    lease.#renewedAt = clock.elapsed();
    return lease;
  }

  /** This server's first. One that is down stays listed, so that agents still know it when it is back. */
  urls(): string[] {
    return [...new Set([this.#deps.url(), ...[...this.#addresses.keys()].sort()])];
  }

  /**
   * This server's, and those that have used the store since it started. Logins and join tokens get only these. A copy of
   * a database lists the original's servers, which take the same tokens, and an apply must never stray there.
   */
  peerUrls(): string[] {
    const isPeer = (url: string): boolean => this.#addresses.get(url) !== this.#firstAddresses?.get(url);
    return this.urls().filter((url) => url === this.#deps.url() || isPeer(url));
  }

  /** The rest. Each may be down, about to renew its lease, or the server of another copy of the store. */
  unheardUrls(): string[] {
    const heard = this.peerUrls();
    return this.urls().filter((url) => !heard.includes(url));
  }

  /** The time since which every host has had a server, and every server the store. */
  async watchingSince(): Promise<number> {
    const { store, clock } = this.#deps;
    const stored = await store.settings.get('watchingSince');
    return this.#wasInterrupted() || stored === undefined ? Math.round(clock.now()) : stored;
  }

  /** Brings an answer of `watchingSince` up to date inside a write, which may have waited long for the store. */
  stillWatchingSince(earlier: number): number {
    const now = Math.round(this.#deps.clock.now());
    return this.#wasInterrupted() ? now : Math.max(earlier, Math.min(now, this.#interruptedUntil));
  }

  /** A host that was admitted without a lease would never be released. */
  async require(tx: Reads<'servers'>): Promise<void> {
    if ((await tx.servers.leases()).some(({ id }) => id === this.#deps.id)) return;
    throw new TrueupError('unavailable', 'This server has lost its lease, and is about to take a new one.');
  }

  /** Tells the other servers where this one listens, and learns where they do. */
  async announce(): Promise<void> {
    if (this.#deps.store.isShared) await this.#deps.store.write((tx) => this.#exchangeAddresses(tx));
  }

  /** Renews the lease until the signal aborts. A server that has its store to itself writes only after a lapse. */
  async keep(listener: LeaseListener, signal: AbortSignal): Promise<void> {
    const { store, clock, log } = this.#deps;
    for (;;) {
      await sleep(clock, this.#leaseMs / renewalsPerLease, signal);
      if (signal.aborted) return;
      if (!store.isShared && !this.#wasInterrupted()) {
        this.#renewedAt = clock.elapsed();
        continue;
      }
      await this.#renew(listener).catch((err: unknown) => log.error({ err }, 'The lease could not be renewed.'));
    }
  }

  /** If the store is away, the lease runs out instead. */
  async giveUp(): Promise<void> {
    const { id, store, log } = this.#deps;
    await store
      .write((tx) => endLeases(tx, [id]))
      .catch((err: unknown) => log.warn({ err }, 'The lease could not be given up.'));
  }

  #wasInterrupted(): boolean {
    const { store, clock } = this.#deps;
    if (store.health.fault) return true;
    return store.failedWrites !== this.#failedWrites || clock.elapsed() - this.#renewedAt > this.#leaseMs;
  }

  async #renew(listener: LeaseListener): Promise<void> {
    const { id, store, clock, log } = this.#deps;
    const { failedWrites } = store;
    const { peerRenewals, dead, judgedAt } = await store.write(async (tx) => {
      const rows = await tx.servers.leases();
      const own = rows.find((row) => row.id === id);
      if (!own) {
        log.warn({}, 'The other servers took this one for dead, so its agents must connect again.');
        listener.onLost();
      }
      await tx.servers.saveLease({ id, renewals: ++this.#renewals });
      const judgedAt = clock.elapsed();
      const interrupted = !own || this.#wasInterrupted();
      if (interrupted) {
        this.#interruptedUntil = tx.now;
        await noteUnwatched(tx);
      }
      const peers = rows.filter((row) => row !== own);
      const watched = watchPeers(interrupted ? new Map() : this.#peerRenewals, peers);
      await endLeases(tx, watched.dead);
      if (store.isShared) await this.#exchangeAddresses(tx);
      return { ...watched, judgedAt };
    });
    this.#peerRenewals = peerRenewals;
    // The commit can stall too, as for a synchronous standby, and the next renewal must see that.
    this.#renewedAt = judgedAt;
    for (const server of dead) log.warn({ server }, 'A server stopped renewing its lease, so its hosts were released.');
    if (failedWrites !== this.#failedWrites) await listener.onRecovered();
    this.#failedWrites = failedWrites;
  }

  async #exchangeAddresses(tx: Tx<'servers'>): Promise<void> {
    const url = this.#deps.url();
    // Port 0 stands for one that has not been chosen yet.
    if (!url.endsWith(':0')) await tx.servers.noteAddress(url);
    await tx.servers.removeUnusedAddresses();
    this.#addresses = await tx.servers.addresses();
    this.#firstAddresses ??= this.#addresses;
  }
}

import { backoff, type Cancel, type Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { codeOf, messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import { bodiesOf, catalogRef } from '@trueup/shared/protocol/keys';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Enforcer, FetchedPolicy } from '../engine/enforcer.ts';
import type { Download } from '../transport/transport.ts';
import type { Connection } from './connection.ts';
import { PolicyFetch } from './policy-fetch.ts';
import type { Problems } from './problems.ts';
import { checkDistinct, checkPolicyName, malformed, parsePolicy } from './rendered-policy.ts';

export interface CatalogPullerOptions {
  enforcer: Enforcer;
  download: Download;
  problems: Problems;
  clock: Clock;
  log: Log;
}

interface Source {
  connection: Connection;
  downloadToken: string;
}

interface Offer {
  catalog: Catalog;
  /** Small policies that the server sent along with the catalog. */
  inlineBodies: string[];
  source: Source;
  /** Aborts when a newer catalog arrives, or the connection ends. */
  outdated: AbortController;
}

/** The server may answer a pull with a heartbeat, which is also a hint. This delay keeps the two from looping. */
const repeatPullMs = 1000;
/** A download that breaks off once doesn't fail the host. */
const failuresBeforeFatal = 3;

/**
 * Pulls catalogs, one at a time across all connections. It fetches the policies and downloads the files that the host
 * lacks, and gives the catalog to the enforcer only when all of them have arrived.
 */
export class CatalogPuller {
  #source: Source | undefined;
  #current: Offer | undefined;
  #next: Offer | undefined;
  #working: Promise<void> | undefined;
  /** A catalog from an earlier connection is still being fetched or installed. */
  #isDraining = false;
  #fetch: PolicyFetch | undefined;
  #asked = { version: 0, at: 0 };
  #failed: { version: number; times: number } | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(private readonly options: CatalogPullerOptions) {}

  attach(source: Source): void {
    this.detach();
    this.#source = source;
    this.#pull();
  }

  /** Resolves when the work under way has ended. */
  async detach(): Promise<void> {
    this.#source = undefined;
    this.#next = undefined;
    this.#isDraining = this.#working !== undefined;
    this.#cancelRetry?.();
    // The retry was just cancelled, so the next hint of the failed version must lead to a pull again.
    if (this.#failed) this.#failed.version = 0;
    this.#current?.outdated.abort();
    this.#current = undefined;
    this.#fetch?.fail(new Error('The connection ended.'));
    await this.#working;
  }

  hint(version: number): void {
    if (version <= this.#newestKnown()) {
      // A server restored from a backup no longer offers the catalog that failed, so nothing else would clear the problem.
      if (!this.#working) this.options.problems.set('catalog', undefined);
      return;
    }
    if (version === this.#failed?.version) return;
    const now = this.options.clock.elapsed();
    if (version <= this.#asked.version && now - this.#asked.at < repeatPullMs) return;
    this.#asked = { version, at: now };
    this.#pull();
  }

  /** A heartbeat is also the answer to a pull, when the server has no newer catalog. */
  heartbeat(version: number): void {
    const { enforcer } = this.options;
    this.hint(version);
    if (this.#working || version > this.#newestKnown()) return;
    enforcer.expect(undefined);
    enforcer.pulled();
  }

  offer(catalog: Catalog, inlineBodies: string[] = []): void {
    if (!this.#source || catalog.version <= this.#newestKnown()) return;
    this.options.enforcer.expect(catalog);
    this.#current?.outdated.abort();
    this.#next = { catalog, inlineBodies, source: this.#source, outdated: new AbortController() };
    this.#working ??= this.#work();
  }

  policies(message: ServerMessages['policies']): void {
    this.#fetch?.receive(message, (digest) => this.options.enforcer.policy(digest) !== undefined);
  }

  /** Called when a `catalog` or `policies` message fails its schema. */
  unreadable(problem: string): void {
    if (this.#fetch) this.#fetch.fail(malformed(problem));
    else this.options.problems.set('catalog', { code: 'catalog-refused', message: problem, fatal: true });
  }

  #newestKnown(): number {
    const installed = this.options.enforcer.agentReport().catalog?.version ?? 0;
    return Math.max(installed, this.#current?.catalog.version ?? 0, this.#next?.catalog.version ?? 0);
  }

  /** A pull names the catalog that its answer will replace, so that a restored server notices one that it never issued. */
  #pull(): void {
    // Until the earlier connection's catalog is installed or dropped, the pull would not know which catalog to name.
    if (this.#isDraining) return;
    const coming = (this.#next ?? this.#current)?.catalog;
    const latest = coming ? catalogRef(coming) : this.options.enforcer.agentReport().catalog;
    this.#source?.connection.send({ type: 'pull', held: latest });
  }

  async #work(): Promise<void> {
    for (let offer = this.#next; offer; offer = this.#next) {
      this.#next = undefined;
      this.#current = offer;
      try {
        await this.#take(offer);
      } catch (error) {
        if (!offer.outdated.signal.aborted) this.#fail(offer, error);
      }
      this.#current = undefined;
    }
    this.#working = undefined;
    this.options.enforcer.pulled();
    if (!this.#isDraining) return;
    this.#isDraining = false;
    this.#pull();
  }

  async #take({ catalog, inlineBodies, source, outdated }: Offer): Promise<void> {
    const { enforcer, download, problems, log } = this.options;
    const fetched = await this.#fetchMissing(catalog, inlineBodies, source.connection);
    const blobs = fetched.flatMap(({ policy }) => [...policy.blobs, ...(policy.providers ?? []).map((p) => p.program)]);
    await download(blobs, { ...source.connection.endpoint, token: source.downloadToken }, outdated.signal);
    if (await enforcer.take(catalog, fetched)) log.info({ version: catalog.version }, 'Took a new catalog.');
    this.#failed = undefined;
    this.#cancelRetry?.();
    problems.set('catalog', undefined);
  }

  async #fetchMissing(catalog: Catalog, inlineBodies: string[], connection: Connection): Promise<FetchedPolicy[]> {
    const { enforcer, clock } = this.options;
    checkDistinct(catalog.policies);
    const policies = bodiesOf(catalog);
    const given = new Map(inlineBodies.map((body) => [sha256(body), body]));
    const missing = policies
      .map(({ digest }) => digest)
      .filter((digest) => !enforcer.policy(digest) && !given.has(digest));
    this.#fetch = missing.length > 0 ? new PolicyFetch(missing, connection, clock) : undefined;
    const bodies = await this.#fetch?.bodies.finally(() => {
      this.#fetch = undefined;
    });
    return policies.flatMap((entry) => {
      const body = enforcer.policy(entry.digest) ? undefined : (given.get(entry.digest) ?? bodies?.get(entry.digest));
      const policy = (body === undefined && enforcer.policy(entry.digest)) || parsePolicy(body ?? '', entry);
      checkPolicyName(policy, entry);
      return body === undefined ? [] : [{ digest: entry.digest, body, policy }];
    });
  }

  #fail({ catalog: { version }, source }: Offer, error: unknown): void {
    const { clock, problems, log } = this.options;
    const times = (this.#failed?.times ?? 0) + 1;
    const message = `Catalog ${version} was not taken. ${messageOf(error)}`;
    const refused = codeOf(error) === 'malformed';
    if (refused) source.connection.refuse('malformed', message);
    else log.warn({ code: codeOf(error) }, message);
    const unwritable = codeOf(error) === 'journal-unwritable';
    const code = refused ? 'catalog-refused' : unwritable ? 'journal-unwritable' : 'catalog-incomplete';
    problems.set('catalog', { code, message, fatal: refused || unwritable || times >= failuresBeforeFatal });
    this.#failed = { version, times };
    this.#cancelRetry?.();
    this.#cancelRetry = clock.after(backoff(clock, times - 1, 500, 60_000), () => {
      // Should this pull be lost, the next hint leads to another.
      this.#failed = { version: 0, times };
      this.#pull();
    });
  }
}

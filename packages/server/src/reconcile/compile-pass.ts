import type { CompiledPolicy, CompileRequest, Views } from '@trueup/language/compile/compiler';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { anyResource } from '@trueup/shared/resources/built-in';
import type { Metrics } from '../common/metrics.ts';
import type { Vault } from '../common/vault.ts';
import { type Host, placementOf } from '../model/host.ts';
import { policiesTaken, type Reading, stagingAt, viewsOf } from '../model/staging.ts';
import { readsOnlyViews } from '../store/hosts/dirty.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';
import type { Sites } from './sites.ts';

export interface CompileDeps {
  store: Reads<'namespaces' | 'revisions' | 'rollouts' | 'secrets' | 'values' | 'dirty' | 'drains'>;
  sites: Sites;
  vault: Vault;
  metrics: Pick<Metrics, 'compileSeconds'>;
}

export interface CompileJob {
  host: Host;
  only?: string[];
}

/** A revision that may not be stored yet. With `withhold`, no host is given a secret value that it doesn't have yet. */
export interface Candidate {
  revision: Revision;
  withhold: boolean;
  /** Store keys to compile without, which shows the resources that read them. */
  unset?: ReadonlySet<string>;
}

/** Compiles against one reading of the namespaces, so that a batch of hosts is decided on the same state. */
export class CompilePass {
  /** The hosts that needed a site which failed to load, each with the wait until that is tried again. */
  readonly reloadInMs = new Map<string, number>();
  readonly #revisions = new Map<string, Promise<Revision>>();
  readonly #written = new Map<string, Promise<Resource[]>>();
  readonly #readLiveFleet = new Set<string>();

  private constructor(
    readonly deps: CompileDeps,
    readonly namespaces: Namespace[],
    /** The ticket of the newest change that `fleet()` sees. */
    readonly fleetTicket: number,
    readonly draining: readonly string[],
    readonly candidate: Candidate | undefined,
    private readonly assumed?: { namespace: string; reading: Reading },
  ) {}

  /** Read the hosts first: then the compiler's fleet is at least as new as they are. */
  static async begin(deps: CompileDeps, candidate?: Candidate): Promise<CompilePass> {
    const namespaces = await deps.store.namespaces.list();
    // A draining host may be removed or renamed meanwhile, and the copy of the fleet may have it as before or as after.
    const drainingBefore = await deps.store.drains.draining();
    const fleetTicket = await deps.sites.fleet.sync();
    await deps.sites.layers.sync(namespaces);
    const draining = [...new Set([...(await deps.store.drains.draining()), ...drainingBefore])];
    return new CompilePass(deps, namespaces, fleetTicket, draining, candidate);
  }

  /** A pass in which all hosts read these of a namespace's staged inputs, whichever step they have taken. */
  assuming(namespace: string, reading: Reading): CompilePass {
    const { deps, namespaces, fleetTicket, draining, candidate } = this;
    return new CompilePass(deps, namespaces, fleetTicket, draining, candidate, { namespace, reading });
  }

  /** A pass in which exactly these hosts are draining. */
  withDraining(draining: readonly string[]): CompilePass {
    return new CompilePass(this.deps, this.namespaces, this.fleetTicket, draining, this.candidate, this.assumed);
  }

  /** What a host whose catalog read `fleet()` in this pass has seen of the live fleet. */
  fleetRead(host: string): number {
    return this.#readLiveFleet.has(host) ? this.fleetTicket : readsOnlyViews;
  }

  revision(namespace: string, number: number): Promise<Revision> {
    const candidate = this.candidate?.revision;
    if (candidate?.namespace === namespace && candidate.number === number) return Promise.resolve(candidate);
    const key = `${namespace}/${number}`;
    const revision = this.#revisions.get(key) ?? this.deps.store.revisions.get(namespace, number);
    this.#revisions.set(key, revision);
    return revision;
  }

  /** The revision that each of these hosts should have of a namespace. */
  async targets(hosts: string[]): Promise<(host: string, namespace: Namespace) => number> {
    const rows = await this.deps.store.namespaces.targetsOfHosts(hosts);
    const exceptions = new Map(rows.map(({ host, namespace, revision }) => [`${namespace}/${host}`, revision]));
    const candidate = this.candidate?.revision;
    return (host, { name, revision }) =>
      candidate?.namespace === name ? candidate.number : (exceptions.get(`${name}/${host}`) ?? revision);
  }

  async requests(revision: Revision, site: string, jobs: CompileJob[]): Promise<CompileRequest[]> {
    const { store, vault } = this.deps;
    const secrets = await store.secrets.values(revision, vault);
    const unset = this.candidate?.revision === revision ? this.candidate.unset : undefined;
    const stored = await store.values.of(
      vault,
      jobs.map(({ host }) => host.name),
    );
    const visible = stored.filter(({ namespace, key }) => namespace === revision.namespace && !unset?.has(key));
    const values = groupBy(visible, ({ host }) => host);
    const withholds = this.candidate?.withhold && this.candidate.revision === revision;
    const viewsFor = await this.#views(revision, jobs);
    const requests: CompileRequest[] = [];
    for (const { host, only } of jobs) {
      const given = withholds ? await this.#secretsDelivered(host, revision, secrets) : secrets;
      requests.push({
        site,
        host: host.name,
        only,
        views: viewsFor(host.name),
        draining: this.draining,
        secrets: given,
        store: Object.fromEntries(
          values.get(host.name)?.map(({ key, value, sensitive }) => [key, { value, sensitive }]) ?? [],
        ),
      });
    }
    return requests;
  }

  /** For several hosts, call it within `fittingBatches`. */
  async compile(revision: Revision, jobs: CompileJob[]): Promise<CompiledPolicy[][]> {
    const { sites, metrics } = this.deps;
    const endTimer = metrics.compileSeconds.startTimer();
    const compile = (): Promise<CompiledPolicy[][]> =>
      sites.with(revision, async (site) => {
        const requests = await this.requests(revision, site, jobs);
        for (const { host, views } of requests) if (!views) this.#readLiveFleet.add(host);
        return sites.compiler.compile(requests);
      });
    try {
      // It may have been no more than a timeout, and the error would fail a canary.
      return await compile().catch((error) =>
        codeOf(error) === 'unreadable-revision' ? compile() : Promise.reject(error),
      );
    } catch (error) {
      if (codeOf(error) !== 'unreadable-revision') throw error;
      // A stored site that this release refuses must not empty a catalog.
      const reads = { fleet: false, facts: [], store: [], secrets: [] };
      return jobs.map(({ host }) => {
        this.reloadInMs.set(host.name, sites.retryInMs(revision));
        const assigned = placementOf(host, revision.namespace)?.assignments.map(({ policy }) => policy) ?? [];
        const policies = assigned.length > 0 ? assigned : revision.summary.policies.map(({ name }) => name);
        return policies.map((policy) => ({ policy, reads, outcome: 'error', message: messageOf(error) }));
      });
    } finally {
      endTimer();
    }
  }

  /** What a policy that doesn't compile may declare. */
  written(revision: Revision, policy: string): Promise<Resource[]> {
    const { sites } = this.deps;
    const key = `${revision.namespace}/${revision.number}/${policy}`;
    const written =
      this.#written.get(key) ??
      sites
        .with(revision, (site) => sites.compiler.written(site, policy))
        .catch((error) => (codeOf(error) === 'unreadable-revision' ? [anyResource] : Promise.reject(error)));
    this.#written.set(key, written);
    return written;
  }

  async #views(
    { namespace, number, summary }: Revision,
    jobs: CompileJob[],
  ): Promise<(host: string) => Views | undefined> {
    const stored = this.namespaces.find(({ name }) => name === namespace)?.staging;
    const staging = stored && stagingAt(stored, number);
    // A later revision that gives the setting up reads the live fleet, so its plan and its canaries meet what was kept back.
    if (!staging || (!summary.rollout?.inputs && number > staging.since)) return () => undefined;
    const assumed = this.assumed?.namespace === namespace ? this.assumed.reading : undefined;
    const shared = viewsOf(namespace, staging, assumed ?? { tries: () => false });
    if (assumed || staging.round === undefined) return () => shared;
    const participants = await this.deps.store.rollouts.participantsAmong(
      staging.round,
      jobs.map(({ host }) => host.name),
    );
    const tried = new Map(participants.map((each) => [each.name, policiesTaken(each)]));
    return (host) => {
      const policies = tried.get(host);
      return policies?.length ? viewsOf(namespace, staging, { tries: (policy) => policies.includes(policy) }) : shared;
    };
  }

  async #secretsDelivered(
    host: Host,
    revision: Revision,
    values: Record<string, string>,
  ): Promise<CompileRequest['secrets']> {
    const delivered = new Set<string>();
    for (const { revision: number, secrets = [] } of placementOf(host, revision.namespace)?.assignments ?? []) {
      if (secrets.length === 0) continue;
      const pinned = (await this.revision(revision.namespace, number)).secrets;
      for (const name of secrets) if (pinned[name] === revision.secrets[name]) delivered.add(name);
    }
    return Object.fromEntries(
      Object.entries(values).map(([name, value]) => [name, delivered.has(name) ? value : null]),
    );
  }
}

import { limits } from '@trueup/shared/limits';
import type { Catalog, CatalogRef } from '@trueup/shared/protocol/catalog';
import { catalogOf, digestsOf } from '../catalogs/issue.ts';
import type { Metrics } from '../common/metrics.ts';
import { foreignAmong, markForeignAhead } from '../hosts/ahead.ts';
import { type Host, offeredVersion } from '../model/host.ts';
import type { Sites } from '../reconcile/sites.ts';
import type { StoreOf } from '../store/store.ts';

export interface PullDeps {
  store: StoreOf<'hosts'>;
  sites: Pick<Sites, 'cachedBody' | 'indexes'>;
  metrics: Pick<Metrics, 'catalogsSent'>;
}

interface FromConnection {
  host: string;
  connection: string;
}

export interface Pull extends FromConnection {
  installed: CatalogRef | undefined;
}

export interface Fetch extends FromConnection {
  digests: string[];
}

/** The host of each request, if its connection is still the current one. */
async function currentHosts(deps: PullDeps, requests: FromConnection[]): Promise<(Host | undefined)[]> {
  const hosts = await deps.store.hosts.byName(requests.map(({ host }) => host));
  return requests.map(({ host, connection }) =>
    hosts.get(host)?.connection === connection ? hosts.get(host) : undefined,
  );
}

export interface Fetched {
  bodies: string[];
  missing: string[];
}

export interface Pulled {
  version: number;
  catalog?: Catalog;
  bodies?: string[];
}

/** Bodies that the host has not reported on go along with its catalog while they fit, which saves it a fetch. */
function bodiesToEnclose({ sites }: PullDeps, { desired, report }: Host): string[] {
  const reported = new Set(report?.policies.map(({ digest }) => digest));
  const bodies: string[] = [];
  let room: number = limits.enclosedPolicyChars;
  for (const digest of digestsOf(desired)) {
    const body = reported.has(digest) ? undefined : sites.cachedBody(digest);
    if (body === undefined || body.length > room) continue;
    room -= body.length;
    bodies.push(body);
  }
  return bodies;
}

/** A pull is the only way to a catalog, so this is where a host that is ahead must be caught. */
export async function answerPulls(deps: PullDeps, pulls: Pull[]): Promise<Pulled[]> {
  const hosts = await currentHosts(deps, pulls);
  const catalogs = hosts.flatMap((host, index) =>
    host && !host.ahead ? [{ host, catalog: pulls[index]?.installed }] : [],
  );
  const foreign = await foreignAmong(deps.store, catalogs);
  const names = foreign.map(({ host }) => host.name);
  if (foreign.length > 0) {
    await deps.store.write((tx) =>
      tx.hosts.editSummaries(names, (edit) =>
        markForeignAhead(
          tx,
          foreign.flatMap(({ host: { name }, catalog }) =>
            edit.find(name) ? [{ host: edit.get(name), catalog }] : [],
          ),
        ),
      ),
    );
  }
  return hosts.map((host, index) => {
    const version = host && !names.includes(host.name) ? offeredVersion(host) : 0;
    if (!host || version <= (pulls[index]?.installed?.version ?? 0)) return { version };
    deps.metrics.catalogsSent.inc();
    return { version, catalog: catalogOf(host.desired), bodies: bodiesToEnclose(deps, host) };
  });
}

/** A host gets only the policies that its current catalog names. */
export async function answerFetches(deps: PullDeps, fetches: Fetch[]): Promise<Fetched[]> {
  const hosts = await currentHosts(deps, fetches);
  const allowed = fetches.map(({ digests }, index) => {
    const host = hosts[index];
    const named = new Set(host && !host.ahead ? digestsOf(host.desired) : []);
    return new Set(digests.filter((digest) => named.has(digest)));
  });
  const indexes = await deps.sites.indexes(new Set(allowed.flatMap((digests) => [...digests])));
  return fetches.map(({ digests }, index) => ({
    bodies: [...(allowed[index] ?? [])].flatMap((digest) => indexes.get(digest)?.body ?? []),
    missing: digests.filter((digest) => !allowed[index]?.has(digest) || !indexes.has(digest)),
  }));
}

import { limits } from '@trueup/shared/limits';
import type { Catalog, CatalogRef } from '@trueup/shared/protocol/catalog';
import { catalogOf, digestsOf } from '../catalogs/issue.ts';
import type { Core } from '../core.ts';
import { type Host, offeredVersion } from '../model/host.ts';
import { foreignAmong, markForeignAhead } from './lost-history.ts';

interface FromConnection {
  host: string;
  connection: string;
}

export interface Pull extends FromConnection {
  held: CatalogRef | undefined;
}

export interface Fetch extends FromConnection {
  digests: string[];
}

/** The host of each request, if its connection is still the current one. */
async function askers(core: Core, requests: FromConnection[]): Promise<(Host | undefined)[]> {
  const hosts = await core.store.hosts.byName(requests.map(({ host }) => host));
  return requests.map(({ host, connection }) =>
    hosts.get(host)?.connection === connection ? hosts.get(host) : undefined,
  );
}

export interface Pulled {
  version: number;
  catalog?: Catalog;
  bodies?: string[];
}

function bodiesToEnclose({ sites }: Core, { desired, report }: Host): string[] {
  const reported = new Set(report?.policies.map(({ digest }) => digest));
  const bodies: string[] = [];
  let room: number = limits.enclosedPolicyChars;
  for (const digest of digestsOf(desired)) {
    const body = reported.has(digest) ? undefined : sites.bodyAtHand(digest);
    if (body === undefined || body.length > room) continue;
    room -= body.length;
    bodies.push(body);
  }
  return bodies;
}

/** A pull is the only way to a catalog, so this is where a host that is ahead must be caught. */
export async function answerPulls(core: Core, pulls: Pull[]): Promise<Pulled[]> {
  const hosts = await askers(core, pulls);
  const claims = hosts.flatMap((host, index) => (host && !host.ahead ? [{ host, held: pulls[index]?.held }] : []));
  const foreign = await foreignAmong(core.store, claims);
  const names = foreign.map(({ host }) => host.name);
  if (foreign.length > 0) {
    await core.store.write((tx) =>
      tx.hosts.editSummaries(names, (edit) =>
        markForeignAhead(
          tx,
          foreign.flatMap(({ host: { name }, held }) => (edit.find(name) ? [{ host: edit.get(name), held }] : [])),
        ),
      ),
    );
  }
  return hosts.map((host, index) => {
    const version = host && !names.includes(host.name) ? offeredVersion(host) : 0;
    if (!host || version <= (pulls[index]?.held?.version ?? 0)) return { version };
    core.metrics.catalogsSent.inc();
    return { version, catalog: catalogOf(host.desired), bodies: bodiesToEnclose(core, host) };
  });
}

/** A host gets only the policies that its current catalog names. */
export async function answerFetches(core: Core, fetches: Fetch[]): Promise<{ bodies: string[]; missing: string[] }[]> {
  const hosts = await askers(core, fetches);
  const allowed = fetches.map(({ digests }, index) => {
    const host = hosts[index];
    const named = new Set(host && !host.ahead ? digestsOf(host.desired) : []);
    return new Set(digests.filter((digest) => named.has(digest)));
  });
  const indexes = await core.sites.indexes(new Set(allowed.flatMap((digests) => [...digests])));
  return fetches.map(({ digests }, index) => ({
    bodies: [...(allowed[index] ?? [])].flatMap((digest) => indexes.get(digest)?.body ?? []),
    missing: digests.filter((digest) => !allowed[index]?.has(digest) || !indexes.has(digest)),
  }));
}

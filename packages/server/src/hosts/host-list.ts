import type { HostFilter, HostStatus } from '@trueup/shared/api/hosts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type Json } from '@trueup/shared/json';
import { comparePackageVersions, isVersionBelow, type VersionOrder } from '@trueup/shared/package-versions';
import { pageOf, pageSize } from '../common/page.ts';
import type { Host, Placement } from '../model/host.ts';
import { stateOf } from '../model/host-state.ts';
import { statusOf } from '../model/host-view.ts';
import type { Scope } from '../model/reach.ts';
import { asksOfUpdates, fitsUpdates } from '../model/updates.ts';
import { chunks } from '../store/chunks.ts';
import type { Reads } from '../store/store.ts';
import { limitedTo } from './shared-host.ts';

type ListedStore = Reads<'hosts' | 'inventory' | 'namespaces'>;

function hasFact(facts: Json | undefined, wanted: string): boolean {
  const [, path = '', value] = /^([^=]*)(?:=(.*))?$/s.exec(wanted) ?? [];
  let found = facts;
  for (const key of path.replace(/^facts\./, '').split('.')) {
    found = isJsonObject(found) && Object.hasOwn(found, key) ? found[key] : undefined;
  }
  if (found === undefined || found === null) return false;
  return value === undefined || [found].flat().some((each) => String(each) === value);
}

// Facts and packages are stored as documents, so they are filtered here, one batch of hosts at a time.

const namesOf = (hosts: HostStatus[]): string[] => hosts.map(({ name }) => name);

async function filterByFacts(store: ListedStore, hosts: HostStatus[], { fact }: HostFilter): Promise<HostStatus[]> {
  if (!fact) return hosts;
  const facts = await store.inventory.facts(namesOf(hosts));
  return hosts.filter(({ name }) => facts.has(name) && fact.every((wanted) => hasFact(facts.get(name), wanted)));
}

/** Of all its architectures, since the oldest is the one that needs patching. */
function oldestVersion(packages: Record<string, string>, name: string): string | undefined {
  return Object.entries(packages)
    .filter(([key]) => key === name || key.startsWith(`${name}:`))
    .map(([, version]) => version)
    .sort(comparePackageVersions)[0];
}

/** A host's packages come from dpkg or from rpm, and its report doesn't say which. */
const versionOrderOf = (facts: Json | undefined): VersionOrder =>
  hasFact(facts, 'os.family') && !hasFact(facts, 'os.family=debian') ? 'rpm' : 'dpkg';

/** Of these hosts' versions, those below the bound in their host's order. Facts are read only where the orders disagree. */
async function versionsOlderThan(
  store: ListedStore,
  versions: [host: string, version: string][],
  bound: string,
): Promise<[string, string][]> {
  const disputed = versions.filter(([, each]) => isVersionBelow(each, bound) !== isVersionBelow(each, bound, 'rpm'));
  const facts = disputed.length > 0 ? await store.inventory.facts(disputed.map(([host]) => host)) : undefined;
  return versions.filter(([host, version]) => isVersionBelow(version, bound, versionOrderOf(facts?.get(host))));
}

async function filterByPackage(
  store: ListedStore,
  hosts: HostStatus[],
  { package: wanted, below, 'older-than': olderThan }: HostFilter,
): Promise<{ hosts: HostStatus[]; unreported: string[] }> {
  if (wanted === undefined) return { hosts, unreported: [] };
  const installed = await store.inventory.packages(namesOf(hosts));
  const versions = [...installed].flatMap(([host, packages]): [string, string][] => {
    const version = oldestVersion(packages, wanted);
    return version !== undefined && (below === undefined || isVersionBelow(version, below)) ? [[host, version]] : [];
  });
  const fitting = new Map(olderThan === undefined ? versions : await versionsOlderThan(store, versions, olderThan));
  return {
    hosts: hosts.flatMap((host) =>
      fitting.has(host.name) ? [{ ...host, packageVersion: fitting.get(host.name) }] : [],
    ),
    unreported: namesOf(hosts).filter((name) => !installed.has(name)),
  };
}

/** The store's filters speak of all namespaces, so for a limited caller they are not the last word. */
function fitsAsSeen(host: Host, { state, policy }: HostFilter): boolean {
  if (state && !state.includes(stateOf(host).state)) return false;
  const isAssigned = ({ namespace, assignments }: Placement): boolean =>
    assignments.some((each) => policy === each.policy || policy === `${namespace}/${each.policy}`);
  return !policy || host.desired.placements.some(isAssigned);
}

/** The hosts after the cursor that fit all but the filters on facts, packages and updates, in batches. */
async function* batchesOf(store: ListedStore, filter: HostFilter, scope: Scope): AsyncGenerator<HostStatus[]> {
  const { label: labels, policy, search: nameContains, connected, draining, cursor: after } = filter;
  const states = scope ? undefined : filter.state;
  const query = { namespaces: scope, labels, policy, nameContains, connected, draining, states, after };
  if (!scope && !filter.fact && filter.package === undefined && !asksOfUpdates(filter)) {
    return yield store.hosts.statuses(query, pageSize(filter) + 1);
  }
  for (const names of chunks(await store.hosts.names(query))) {
    const batch = { ...query, names };
    if (scope) {
      const hosts = (await store.hosts.list(batch)).map((host) => limitedTo(host, scope));
      yield hosts.filter((host) => fitsAsSeen(host, filter)).map(statusOf);
    } else yield store.hosts.statuses(batch, names.length);
  }
}

type Counts = Pick<ReplyOf<'GET /summary'>, 'states' | 'connected'>;

async function countAsSeen(store: Reads<'hosts'>, scope: string[]): Promise<Counts> {
  const states: Record<string, number> = {};
  let connected = 0;
  for (const names of chunks(await store.hosts.names({ namespaces: scope }))) {
    for (const host of (await store.hosts.byName(names)).values()) {
      const { state } = stateOf(limitedTo(host, scope));
      states[state] = (states[state] ?? 0) + 1;
      if (host.server !== null) connected++;
    }
  }
  return { states, connected };
}

/** A malformed bound would match no host, which an operator would read as "none needs patching". */
function checkBound(filter: HostFilter): void {
  for (const name of ['below', 'older-than'] as const) {
    const bound = filter[name];
    if (bound === undefined) continue;
    if (filter.package === undefined) throw new TrueupError('invalid-request', `"${name}" needs "package".`);
    if (/^\d[\w.+~^:-]*$/.test(bound)) continue;
    throw new TrueupError(
      'invalid-request',
      `"${name}" needs a version such as 3.0.14-1, not ${JSON.stringify(bound)}.`,
    );
  }
}

async function narrowed(store: ListedStore, allowed: Scope, namespace: string | undefined): Promise<Scope> {
  if (namespace === undefined) return allowed;
  if (allowed && !allowed.includes(namespace)) return [];
  await store.namespaces.get(namespace);
  return [namespace];
}

export async function listHosts(
  store: ListedStore,
  filter: HostFilter,
  allowed: Scope,
): Promise<ReplyOf<'GET /hosts'>> {
  checkBound(filter);
  const scope = await narrowed(store, allowed, filter.namespace);
  const found: HostStatus[] = [];
  const unreported: string[] = [];
  for await (const batch of batchesOf(store, filter, scope)) {
    const possible = batch.filter(({ updates }) => fitsUpdates(updates, filter) !== false);
    const batchFound = await filterByPackage(store, await filterByFacts(store, possible, filter), filter);
    const isSure = ({ updates }: HostStatus): boolean => fitsUpdates(updates, filter) === true;
    found.push(...batchFound.hosts.filter(isSure));
    unreported.push(...[...batchFound.unreported, ...namesOf(batchFound.hosts.filter((host) => !isSure(host)))].sort());
    if (found.length > pageSize(filter)) break;
  }
  const { rows, nextCursor } = pageOf(found, filter, ({ name }) => name);
  if (filter.package === undefined && !asksOfUpdates(filter)) return { hosts: rows, nextCursor };
  // Those past the page's last host come with the next page.
  const last = nextCursor === undefined ? undefined : rows.at(-1)?.name;
  return { hosts: rows, unreported: unreported.filter((name) => last === undefined || name < last), nextCursor };
}

export async function summarise(store: Reads<'hosts' | 'eventLog'>, scope: Scope): Promise<ReplyOf<'GET /summary'>> {
  const lastEvent = await store.eventLog.lastId();
  const { states, connected } = scope ? await countAsSeen(store, scope) : await store.hosts.census();
  return { hosts: Object.values(states).reduce((sum, hosts) => sum + hosts, 0), connected, states, lastEvent };
}

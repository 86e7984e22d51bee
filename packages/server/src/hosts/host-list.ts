import type { HostFilter, HostStatus } from '@trueup/shared/api/hosts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { comparePackageVersions, isVersionBelow } from '@trueup/shared/package-versions';
import { pageOf, pageSize } from '../common/page.ts';
import type { Host } from '../model/host.ts';
import { standingOf } from '../model/host-state.ts';
import { statusOf } from '../model/host-view.ts';
import { chunks } from '../store/chunks.ts';
import { eventReads } from '../store/events.ts';
import { contains, hasMark, hostNames, marks, marksOf, readHosts } from '../store/hosts.ts';
import { namespaceReads } from '../store/namespaces.ts';
import { parseRecord } from '../store/rows.ts';
import { hostsIn, type Scope } from '../store/scope.ts';
import type { Database } from '../store/tables.ts';
import { limitedTo } from './shared-host.ts';
import { statusOfRow } from './status-memo.ts';

interface Listed {
  name: string;
  record: string;
}

function hasFact(facts: Json, wanted: string): boolean {
  const [, path = '', value] = /^([^=]*)(?:=(.*))?$/s.exec(wanted) ?? [];
  let found: Json | undefined = facts;
  for (const key of path.replace(/^facts\./, '').split('.')) {
    found = isJsonObject(found) && Object.hasOwn(found, key) ? found[key] : undefined;
  }
  if (found === undefined || found === null) return false;
  return value === undefined || [found].flat().some((each) => String(each) === value);
}

// Facts and packages are stored as documents, so they are filtered here, one batch of hosts at a time.

const namesOf = (hosts: HostStatus[]): string[] => ['', ...hosts.map(({ name }) => name)];

async function filterByFacts(db: Database, hosts: HostStatus[], { fact }: HostFilter): Promise<HostStatus[]> {
  if (!fact) return hosts;
  const rows = await db.selectFrom('host_facts').selectAll().where('host', 'in', namesOf(hosts)).execute();
  const having = rows.filter(({ facts }) => fact.every((wanted) => hasFact(JSON.parse(facts) as Json, wanted)));
  const kept = new Set(having.map(({ host }) => host));
  return hosts.filter(({ name }) => kept.has(name));
}

/** Of all its architectures, since the oldest is the one that needs patching. */
function oldestVersion(packages: string, name: string): string | undefined {
  return Object.entries(JSON.parse(packages) as Record<string, string>)
    .filter(([key]) => key === name || key.startsWith(`${name}:`))
    .map(([, version]) => version)
    .sort(comparePackageVersions)[0];
}

async function filterByPackage(
  db: Database,
  hosts: HostStatus[],
  { package: wanted, below }: HostFilter,
): Promise<{ hosts: HostStatus[]; unreported: string[] }> {
  if (wanted === undefined) return { hosts, unreported: [] };
  const rows = await db.selectFrom('host_packages').selectAll().where('host', 'in', namesOf(hosts)).execute();
  const versions = new Map(rows.map(({ host, packages }) => [host, oldestVersion(packages, wanted)]));
  return {
    hosts: hosts.flatMap((host) => {
      const packageVersion = versions.get(host.name);
      const fits = packageVersion !== undefined && (below === undefined || isVersionBelow(packageVersion, below));
      return fits ? [{ ...host, packageVersion }] : [];
    }),
    unreported: hosts.map(({ name }) => name).filter((name) => !versions.has(name)),
  };
}

/** The columns speak of all namespaces, so for a limited caller they are not the last word. */
function fitsAsSeen(host: Host, { state, policy }: HostFilter): boolean {
  if (state && !state.includes(standingOf(host).state)) return false;
  return !policy || marksOf(host).includes(`\n${marks.policy(policy)}\n`);
}

function fittingAsSeen(rows: Listed[], filter: HostFilter, scope: Scope): HostStatus[] {
  const hosts = rows.map((row) => limitedTo(parseRecord<Host>(row), scope));
  return hosts.filter((host) => fitsAsSeen(host, filter)).map(statusOf);
}

async function countAsSeen(db: Database, scope: Scope): Promise<{ state: string; hosts: number; connected: number }[]> {
  const counts = new Map<string, { state: string; hosts: number; connected: number }>();
  for (const names of chunks(await hostNames(db, hostsIn(scope)))) {
    for (const host of (await readHosts(db, names)).values()) {
      const { state } = standingOf(limitedTo(host, scope));
      const { hosts = 0, connected = 0 } = counts.get(state) ?? {};
      counts.set(state, { state, hosts: hosts + 1, connected: connected + Number(host.server !== null) });
    }
  }
  return [...counts.values()];
}

/** A question that is put wrongly must not get the answer "no host is behind". */
function checkBound({ package: wanted, below }: HostFilter): void {
  if (below === undefined) return;
  if (wanted === undefined) throw new TrueupError('invalid-request', '"below" needs "package".');
  if (!/^\d[\w.+~^:-]*$/.test(below)) {
    throw new TrueupError('invalid-request', `"below" needs a version such as 3.0.14-1, not ${JSON.stringify(below)}.`);
  }
}

async function narrowed(db: Database, allowed: Scope, namespace: string | undefined): Promise<Scope> {
  if (namespace === undefined) return allowed;
  if (allowed && !allowed.includes(namespace)) return [];
  await namespaceReads(db).get(namespace);
  return [namespace];
}

export async function listHosts(db: Database, filter: HostFilter, allowed: Scope): Promise<ReplyOf<'GET /hosts'>> {
  checkBound(filter);
  const scope = await narrowed(db, allowed, filter.namespace);
  let query = db.selectFrom('hosts').select(['name', 'record']).where(hostsIn(scope)).orderBy('name');
  if (filter.state && !scope) query = query.where('state', 'in', filter.state);
  for (const pair of filter.label ?? []) query = query.where(hasMark(marks.label(pair)));
  if (filter.policy) query = query.where(hasMark(marks.policy(filter.policy)));
  if (filter.search) query = query.where(contains('name', filter.search));
  if (filter.connected !== undefined) query = query.where('server', filter.connected ? 'is not' : 'is', null);

  const found: HostStatus[] = [];
  const unreported: string[] = [];
  const wanted = pageSize(filter) + 1;
  const batch = filter.fact || filter.package || scope ? limits.hostsPerBatch : wanted;
  for (let after: string | undefined = filter.cursor ?? ''; after !== undefined && found.length < wanted; ) {
    const rows: Listed[] = await query.where('name', '>', after).limit(batch).execute();
    const fitting = scope ? fittingAsSeen(rows, filter, scope) : rows.map(statusOfRow);
    const batchFound = await filterByPackage(db, await filterByFacts(db, fitting, filter), filter);
    found.push(...batchFound.hosts);
    unreported.push(...batchFound.unreported);
    after = rows.length === batch ? rows.at(-1)?.name : undefined;
  }
  const { rows, nextCursor } = pageOf(found, filter, ({ name }) => name);
  if (filter.package === undefined) return { hosts: rows, nextCursor };
  // Those past the page's last host come with the next page.
  const last = nextCursor === undefined ? undefined : rows.at(-1)?.name;
  return { hosts: rows, unreported: unreported.filter((name) => last === undefined || name < last), nextCursor };
}

export async function summarise(db: Database, scope: Scope): Promise<ReplyOf<'GET /summary'>> {
  const lastEvent = await eventReads(db).lastId();
  const rows = scope
    ? await countAsSeen(db, scope)
    : await db
        .selectFrom('hosts')
        .select(({ fn }) => ['state', fn.countAll<number>().as('hosts'), fn.count<number>('server').as('connected')])
        .groupBy('state')
        .execute();
  return {
    hosts: rows.reduce((sum, { hosts }) => sum + hosts, 0),
    connected: rows.reduce((sum, { connected }) => sum + connected, 0),
    states: Object.fromEntries(rows.map(({ state, hosts }) => [state, hosts])),
    lastEvent,
  };
}

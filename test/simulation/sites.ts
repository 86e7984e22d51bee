import { nextRolloutWish, type RolloutWish, rolloutKeysOf } from './rollout-wish.ts';
import { nextTasksWish, type TasksWish, tasksOf } from './tasks.ts';
import type { Chance } from './world/chance.ts';
import type { World } from './world/world.ts';

/** What an operator wants. It gives both a site for the server and, without the compiler, what hosts must look like. */
export interface Wish {
  serial: number;
  /** The application's configuration. Here, in `db` and in `web`, one that has `bad` in it fails its check. */
  app: string;
  extra?: { reverts: boolean };
  migration: number;
  db?: { content: string; memory: number };
  /** The policy goes by either name. A broken one compiles for no host. */
  web?: { name: 'web' | 'site'; content: string; confirms: boolean; reverts: boolean; isBroken: boolean };
  /** It wants the web policy's file too. */
  hasRival: boolean;
  hasBalancer: boolean;
  /** A change of it reboots every host. Its check sees the one that the machine booted. */
  kernel?: string;
  /** A file in the purged folder, which moves from policy to policy. */
  loose?: { policy: 'app' | 'db' | 'web'; reverts: boolean };
  purges: boolean;
  rollout?: RolloutWish;
  /** With them, the balancers leave out hosts that are draining. */
  tasks?: TasksWish;
  /** The hosts of the apply's `--limit`. */
  limit?: string[];
}

/** The wish of a second namespace on the same hosts. Its policy and its commands are named as the first one's are. */
export interface TeamWish {
  content: string;
  /** A file in the folder that the first namespace purges, with a secret in it. */
  key?: { reverts: boolean };
}

export const balancerHosts = ['h1', 'h2', 'h3'];
export const purgedFolder = '/conf.d';
export const loosePath = '/conf.d/loose';
export const keyPath = '/conf.d/key';
export const webPolicies = ['web', 'site', 'rival'];
export const policyNames = ['app', 'db', 'balancer', 'kernel', ...webPolicies];
/** The files that a check looks at. */
export const checkedPaths = ['/app.conf', '/db.conf', '/web.conf', '/backends', '/kernel'];
export const isBad = (content: string | undefined) => content?.includes('bad') === true;
/** The same id and text as the first namespace's first migration. */
export const teamMigration = 'migrate 1';

export const namespaceOf = (path: string) => (path === keyPath || path === '/team.conf' ? 'team' : 'default');

/** The command that a change of each file must be followed by, and the policy that both are in. */
export const notified: Record<string, { policy: string; name: string; command: string }> = {
  '/app.conf': { policy: 'default/app', name: 'restart app', command: 'restart app' },
  '/extra': { policy: 'default/app', name: 'restart app', command: 'restart app' },
  '/db.conf': { policy: 'default/db', name: 'restart db', command: 'restart db' },
  '/backends': { policy: 'default/balancer', name: 'restart balancer', command: 'restart balancer' },
  '/team.conf': { policy: 'team/app', name: 'restart app', command: 'restart app for team' },
};

/** More than any host has, until the operator adds some for this wish. */
export const memoryToUnblock = (serial: number) => 16 + serial;

export function nextWish(world: World, serial: number, last: Wish | undefined): Wish {
  const { chance, isAboutRollouts, isAboutRuns, isAboutReboots, stagesInputs } = world;
  const keeps = () => last !== undefined && chance.odds(0.5);
  const contentFor = (what: string, badOdds: number) => `${chance.odds(badOdds) ? 'bad' : 'good'} ${what} ${serial}`;
  const tierIsBad = isAboutRollouts && last ? 0.3 : 0.05;
  const db = { content: contentFor('db', tierIsBad), memory: chance.pick([2, 2, 8]) };
  const web = {
    name: chance.pick(['web', 'site'] as const),
    content: contentFor('web', tierIsBad),
    confirms: chance.odds(0.25),
    reverts: chance.odds(0.6),
    isBroken: chance.odds(0.1),
  };
  const loose = { policy: chance.pick(['app', 'db', 'web'] as const), reverts: chance.odds(0.6) };
  const rollsOut = chance.odds(last ? (isAboutRollouts ? 0.9 : 0.55) : stagesInputs ? 0.8 : 0.15);
  const rollout = rollsOut ? nextRolloutWish(world) : undefined;
  const tiers = {
    db: keeps() ? last?.db : chance.odds(0.8) ? db : undefined,
    web: keeps() ? last?.web : chance.odds(0.75) ? web : undefined,
  };
  if (last && isAboutRollouts && chance.odds(0.2)) {
    return { ...last, db: { ...db, memory: memoryToUnblock(serial) }, serial, rollout };
  }
  // The application is on every host. Without a change to it, each tier has to find canaries of its own.
  if (last && isAboutRollouts && chance.odds(0.4)) return { ...last, ...tiers, serial, rollout };
  return {
    ...{ ...tiers, serial, rollout },
    app: last && chance.odds(0.15) ? last.app : contentFor('app', isAboutRollouts || isAboutRuns ? 0.1 : 0.25),
    extra: chance.odds(0.5) ? { reverts: chance.odds(0.7) } : undefined,
    migration: keeps() ? (last?.migration ?? 0) : serial,
    hasRival: chance.odds(0.2),
    hasBalancer: chance.odds(stagesInputs || isAboutRuns ? 0.95 : 0.35),
    kernel: isAboutReboots ? (keeps() ? last?.kernel : contentFor('kernel', last ? 0.25 : 0)) : undefined,
    tasks: isAboutRuns ? nextTasksWish(chance) : undefined,
    loose: chance.odds(0.7) ? loose : undefined,
    purges: keeps() ? (last?.purges ?? false) : chance.odds(0.4),
  };
}

export function nextTeamWish(chance: Chance, serial: number): TeamWish {
  return { content: `team ${serial}`, key: chance.odds(0.6) ? { reverts: chance.odds(0.5) } : undefined };
}

/** Nothing in it can fail or be blocked. */
export function finalWish(last: Wish, serial: number): Wish {
  const db = { content: 'db final', memory: 1 };
  return {
    ...last,
    serial,
    app: 'good final',
    kernel: last.kernel && 'good final',
    db,
    web: undefined,
    hasRival: false,
    rollout: undefined,
    limit: undefined,
  };
}

const onRemove = ({ reverts }: { reverts: boolean }) => ({ on_remove: reverts ? 'revert' : 'keep' });

function file(name: string, content: string, rest = {}) {
  const notify = notified[name] && `exec:${notified[name].name}`;
  return { type: 'file', name, content, notify, ...rest };
}

const restart = (what: string) => ({
  type: 'exec',
  name: `restart ${what}`,
  command: `restart ${what}`,
  on_notify: true,
});

const checkOf = (path: string) => ({ type: 'check', name: `reads ${path}`, command: path, after: `file:${path}` });

function policiesOf({ app, extra, migration, db, web, hasRival, hasBalancer, kernel, loose, purges, tasks }: Wish) {
  const backEnds = `fleet('web')${tasks ? ' if not each.draining' : ''}`;
  const looseIn = (policy: string) => (loose?.policy === policy ? [file(loosePath, 'loose', onRemove(loose))] : []);
  return {
    app: {
      target: 'all',
      resources: [
        file('/app.conf', app),
        ...(extra ? [file('/extra', 'extra', onRemove(extra))] : []),
        ...looseIn('app'),
        ...(purges ? [{ type: 'directory', name: purgedFolder, purge: true }] : []),
        restart('app'),
        { type: 'check', name: 'answers', command: '/app.conf', after: 'exec:restart app' },
        { type: 'exec', name: 'migrate', command: `migrate ${migration}`, remember: 'token' },
        file('/token', '{{ store.token }}'),
      ],
    },
    db: db && {
      target: 'db',
      requires: [`facts.memory >= ${db.memory}`],
      resources: [file('/db.conf', db.content), ...looseIn('db'), restart('db'), checkOf('/db.conf')],
    },
    [web?.name ?? 'web']: web && {
      target: 'web',
      waits_for: db && { policy: 'db', hosts: 'db' },
      confirm_within: web.confirms ? '5s' : undefined,
      ...onRemove(web),
      resources: [
        file('/web.conf', web.isBroken ? '{{ host.labels.missing }}' : web.content),
        ...looseIn('web'),
        checkOf('/web.conf'),
      ],
    },
    kernel: kernel && {
      target: 'all',
      resources: [
        file('/kernel', kernel, { notify: 'reboot:kernel' }),
        { type: 'reboot', name: 'kernel', on_notify: true, timeout: '30s' },
        checkOf('/kernel'),
      ],
    },
    rival: hasRival ? { target: 'web', resources: [file('/web.conf', 'rival')] } : undefined,
    balancer: hasBalancer
      ? {
          target: balancerHosts,
          resources: [
            file('/backends', `to{% for each in ${backEnds} %} {{ each.name }}={{ each.facts.address }}{% endfor %}`),
            checkOf('/backends'),
            restart('balancer'),
          ],
        }
      : undefined,
  };
}

export function siteOf(wish: Wish): string {
  const groups = { db: { labels: { role: 'db' } }, web: { labels: { role: 'web' } } };
  const rollout = wish.rollout && rolloutKeysOf(wish.rollout);
  const tasks = wish.tasks && tasksOf(wish.tasks);
  return JSON.stringify({ data: { serial: wish.serial }, groups, policies: policiesOf(wish), rollout, tasks });
}

export function teamSiteOf({ content, key }: TeamWish): string {
  const env = { FOR: 'team' };
  const resources = [
    file('/team.conf', content),
    ...(key ? [file(keyPath, "{{ secret('key') }}", onRemove(key))] : []),
    { ...restart('app'), env },
    { type: 'exec', name: 'migrate', command: teamMigration, env },
  ];
  return JSON.stringify({ policies: { app: { target: 'all', resources } } });
}

export interface Surroundings {
  name: string;
  role: string | undefined;
  token: string | undefined;
  /** Each as its name, `=` and its address. */
  webHosts: string[];
}

/** A policy's files by path, with their content and whether they are to be reverted when they leave the site. */
export type Files = Record<string, { content: string | undefined; reverts?: boolean }>;

/** Every policy of the wish, with the files that it must leave on a host that it applies to. */
export function filesOf(wish: Wish, { token, webHosts = [] }: Partial<Surroundings> = {}): Map<string, Files> {
  const { extra, db, web, loose } = wish;
  const looseIn = (policy: string) => loose?.policy === policy && { [loosePath]: { content: 'loose', ...loose } };
  const policies = new Map<string, Files>();
  policies.set('app', {
    '/app.conf': { content: wish.app },
    '/token': { content: token },
    ...(extra && { '/extra': { content: 'extra', ...extra } }),
    ...looseIn('app'),
  });
  if (db) policies.set('db', { '/db.conf': db, ...looseIn('db') });
  if (web) policies.set(web.name, { '/web.conf': web, ...looseIn('web') });
  if (wish.kernel) policies.set('kernel', { '/kernel': { content: wish.kernel } });
  if (wish.hasRival) policies.set('rival', { '/web.conf': { content: 'rival' } });
  if (wish.hasBalancer) policies.set('balancer', { '/backends': { content: ['to', ...webHosts].join(' ') } });
  return policies;
}

export function teamFilesOf({ content, key }: TeamWish, secret?: string): Map<string, Files> {
  return new Map([['app', { '/team.conf': { content }, ...(key && { [keyPath]: { content: secret, ...key } }) }]]);
}

/** A policy with the files that it writes. Two revisions that a machine can't tell apart have the same. */
export type Version = string;

const versions = new WeakMap<Wish, Map<string, Version>>();

/** By policy. */
export function versionsOf(wish: Wish): Map<string, Version> {
  if (!versions.has(wish)) {
    const written = (files: Files) =>
      Object.entries(files).flatMap(([path, { content }]) => (path === '/token' ? [] : [[path, content]]));
    const all = [...filesOf(wish)].map(
      ([policy, files]) => [policy, JSON.stringify({ policy, files: written(files) })] as const,
    );
    versions.set(wish, new Map(all));
  }
  return versions.get(wish);
}

export function appliesTo(policy: string, host: Pick<Surroundings, 'name' | 'role'>): boolean {
  if (policy === 'balancer') return balancerHosts.includes(host.name);
  return policy === 'app' || policy === 'kernel' || host.role === (webPolicies.includes(policy) ? 'web' : policy);
}

/** The policies that apply to a host, with the files that each must leave there. */
export function expectedOn(wish: Wish, host: Pick<Surroundings, 'name' | 'role'>): Map<string, Files> {
  return new Map([...filesOf(wish, host)].filter(([policy]) => appliesTo(policy, host)));
}

// Users are read from the account files, and changed with the system's own tools, such as `useradd`. `user-plan.ts`
// decides what differs and which command mends it, and `account-tables.ts` has what users and groups share.
import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { UserSpec } from '@trueup/shared/resources/user';
import { withPaths } from '../../host/files/managed-paths.ts';
import { requireAnswerAlong } from '../../host/files/remote-mounts.ts';
import { readText } from '../../host/files/whole-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { asFailure, BatchSteps } from '../common/batch.ts';
import { contentsOf, isExpected } from '../common/edges.ts';
import { runTool } from '../common/run-tool.ts';
import { getent } from '../common/tools.ts';
import { type Applied, defineProvider, type Failure, noInverse, type ProviderContext, type Work } from '../provider.ts';
import {
  type AccountRow,
  type AccountTable,
  changeAccounts,
  membersOf,
  nameOf,
  numberingRank,
  primaryMembers,
  readAccountTable,
  readLocalRows,
} from './account-tables.ts';
import { diffUser, getsHome, needsPassword, type ObservedUser, rowCommand } from './user-plan.ts';

type User = Resource<UserSpec>;
type Job = Work<UserSpec, ObservedUser>;

const primaryOf = ({ group, gid }: UserSpec): string | undefined => group ?? gid?.toString();

/** The groups that must exist for it. */
const groupsOf = (spec: UserSpec): string[] =>
  spec.state === 'absent' ? [] : [primaryOf(spec) ?? [], spec.groups ?? []].flat();

const getsOwnGroup = ({ spec }: User): boolean => spec.state !== 'absent' && primaryOf(spec) === undefined;

async function readHashes(users: User[], context: ProviderContext): Promise<Map<string, string>> {
  if (users.every(({ spec }) => spec.password_hash === undefined)) return new Map();
  const rows = await readLocalRows(context, 'shadow');
  return new Map(rows.map(({ fields: [name = '', hash = ''] }) => [name, hash]));
}

/** userdel also removes the group of the user's name, if that is its primary group and no one else is in it. */
async function takesOwnGroup(
  user: AccountRow,
  users: AccountTable,
  groups: AccountTable,
  context: ProviderContext,
): Promise<boolean> {
  const own = groups.rows.get(nameOf(user));
  const gid = user.fields[3];
  if (!own?.local || own.fields[2] !== gid) return false;
  if ([...membersOf(own), ...primaryMembers(users.rows.values(), gid)].some((name) => name !== nameOf(user)))
    return false;
  return /^\s*USERGROUPS_ENAB\s+"?yes/im.test((await readText(context, '/etc/login.defs')) ?? '');
}

/** A directory may list no members, as sssd with `ignore_group_members`, or not those of nested groups. `id` knows them. */
async function gidsOf(login: string, context: ProviderContext): Promise<string[]> {
  return (await runTool(context, ['id', '--groups', '--', login])).stdout.match(/\d+/g) ?? [];
}

async function observe(resources: User[], context: ProviderContext): Promise<(ObservedUser | Failure)[]> {
  const names = resources.map(({ name }) => name);
  const users = await readAccountTable(context, 'passwd', names);
  const newUsers = new Set(
    resources.filter((each) => getsOwnGroup(each) && !users.rows.has(each.name)).map(({ name }) => name),
  );
  const groups = await readAccountTable(context, 'group', [
    ...resources.flatMap(({ spec }) => groupsOf(spec)),
    ...newUsers,
  ]);
  const hashes = await readHashes(resources, context);
  const members = new Map([...groups.rows.values()].map((row) => [row, new Set(membersOf(row))]));
  const groupName = (key: string): string => groups.rows.get(key)?.fields[0] ?? key;
  // By way of the number, so that two names for one gid are alike.
  const primaryName = (key: string): string => groupName(groups.rows.get(key)?.fields[2] ?? key);
  const willExist = (key: string): boolean =>
    groups.find(key) !== undefined || newUsers.has(key) || isExpected(context, `group:${key}`);

  const observeOne = async ({ name, spec }: User): Promise<ObservedUser> => {
    const row = users.find(name);
    const [login = name, , uid = '', gid = '', comment = '', home = '', shell = ''] = row?.fields ?? [];
    const isIn = (key: string): boolean => {
      const group = groups.rows.get(key);
      return group !== undefined && members.get(group)?.has(login) === true;
    };
    const unlisted = (spec.groups ?? []).filter((key) => !isIn(key));
    const isRemote = (key: string): boolean => groups.rows.get(key)?.local === false;
    const gids = row && unlisted.some(isRemote) ? await gidsOf(login, context) : [];
    const toJoin = unlisted.filter((key) => !(isRemote(key) && gids.includes(groups.rows.get(key)?.fields[2] ?? '')));
    const primary = primaryOf(spec);
    const goes = row !== undefined && spec.state === 'absent';
    return {
      user: row && { login, uid, group: primaryName(gid), comment, home, shell, local: row.local },
      primaryGroup: primary && primaryName(primary),
      hasPassword: hashes.get(name) === spec.password_hash,
      toJoin: toJoin.filter((key) => !isRemote(key)).map(groupName),
      directoryGroups: toJoin.filter(isRemote).map(groupName),
      toLeave: (goes ? [...members.keys()].map(nameOf) : (spec.not_in_groups ?? [])).filter(isIn).map(groupName),
      unknownGroups: groupsOf(spec).filter((key) => !willExist(key)),
      ownGroupExists: newUsers.has(name) && groups.find(name) !== undefined,
      takesOwnGroup: goes && (await takesOwnGroup(row, users, groups, context)),
    };
  };
  return mapPaced(resources, observeOne, asFailure);
}

async function changeGroups({ resource, observed }: Job, context: ProviderContext): Promise<void> {
  const { toJoin, toLeave, user } = observed;
  const name = user?.login ?? resource.name;
  for (const group of toLeave) await changeAccounts(context, ['gpasswd', '--delete', name, '--', group]);
  if (user?.local === false) {
    for (const group of toJoin) await changeAccounts(context, ['gpasswd', '--add', name, '--', group]);
  } else if (toJoin.length > 0) {
    await changeAccounts(context, ['usermod', '--append', '--groups', toJoin.join(','), '--', name]);
  }
}

function makeParent(home: string, context: ProviderContext): Promise<void> {
  const parent = posix.dirname(home);
  requireAnswerAlong(parent);
  return withPaths(context, (paths) => (existsSync(parent) ? undefined : paths.makeFolders(parent)));
}

async function apply(work: Job[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const steps = new BatchSteps(work);
  const changeRow = async ({ resource, observed }: Job): Promise<unknown> => {
    const argv = rowCommand(resource.name, resource.spec, observed);
    const { home } = resource.spec;
    // useradd 4.6 makes only the home itself.
    if (argv?.[0] === 'useradd' && home && getsHome(resource.spec)) await makeParent(home, context);
    return argv && changeAccounts(context, argv);
  };
  await steps.inOrder(({ resource: { spec } }) => numberingRank(spec.state, spec.uid), changeRow);
  // Only now, because one user of the batch may be in another's own group.
  await steps.each(
    ({ resource }) => resource.spec.state !== 'absent',
    (job) => changeGroups(job, context),
  );
  // On stdin, because anyone can read a process's arguments.
  const lineOf = ({ resource }: Job): string => `${resource.name}:${resource.spec.password_hash}\n`;
  await steps.together(
    ({ resource, observed }) => needsPassword(resource.spec, observed),
    (jobs) => changeAccounts(context, ['chpasswd', '--encrypted'], jobs.map(lineOf).join('')),
  );
  return steps.results();
}

function provides(resource: User): string[] {
  const { name, spec } = resource;
  if (spec.state === 'absent') return [];
  const home = spec.home ?? (spec.system ? '' : `/home/${name}`);
  return [
    `user:${name}`,
    ...(spec.uid === undefined ? [] : [`user:${spec.uid}`]),
    ...(getsOwnGroup(resource) ? [`group:${name}`] : []),
    // A shared home such as / or /var/www is not this user's to provide.
    ...(posix.basename(home) === name ? [`path:${home}`, `path:${contentsOf(home)}`] : []),
  ];
}

export const userProvider = defineProvider<UserSpec, ObservedUser>({
  kind: 'state',
  type: 'user',
  tools: [{ programs: ['useradd'], packages: 'passwd or shadow-utils' }, getent],
  needsRealMachine: true,
  observe,
  diff: ({ name, spec }, observed) => diffUser(name, spec, observed),
  apply,
  lock: () => 'accounts',
  // Not `group:`, which users provide too: two users in each other's groups would be a cycle.
  needs: (resource) =>
    [...groupsOf(resource.spec), ...(getsOwnGroup(resource) ? [resource.name] : [])].map(
      (key) => `declared-group:${key}`,
    ),
  provides,
  watches: () => ['/etc/passwd', '/etc/group', '/etc/shadow'].map((path) => ({ path })),
  inverse: noInverse,
});

import { posix } from 'node:path';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { UserSpec } from '@trueup/shared/resources/user';
import { contentsOf, isExpected } from '../files/path-batch.ts';
import type { Applied, Failure, Provider, ProviderContext, Work } from '../provider.ts';
import { BatchSteps } from '../system/failing-alone.ts';
import { readText } from '../system/whole-files.ts';
import { changeAccounts, numberingRank, parseRows, readAccountTable } from './account-tables.ts';
import { diffUser, needsPassword, type ObservedUser, rowCommand } from './user-plan.ts';

type User = Resource<UserSpec>;
type Job = Work<UserSpec, ObservedUser>;

const primaryOf = ({ group, gid }: UserSpec): string | undefined => group ?? gid?.toString();

/** The groups that must exist for it. */
const groupsOf = (spec: UserSpec): string[] =>
  spec.state === 'absent' ? [] : [primaryOf(spec) ?? [], spec.groups ?? []].flat();

const getsOwnGroup = ({ spec }: User): boolean => spec.state !== 'absent' && primaryOf(spec) === undefined;

async function readHashes(users: User[], context: ProviderContext): Promise<Map<string, string>> {
  if (users.every(({ spec }) => spec.password_hash === undefined)) return new Map();
  const rows = parseRows((await readText(context, '/etc/shadow')) ?? '', true);
  return new Map(rows.map(({ fields: [name = '', hash = ''] }) => [name, hash]));
}

async function observe(resources: User[], context: ProviderContext): Promise<ObservedUser[]> {
  const names = resources.map(({ name }) => name);
  const users = await readAccountTable(context, 'passwd', names);
  const newcomers = new Set(
    resources.filter((each) => getsOwnGroup(each) && !users.has(each.name)).map(({ name }) => name),
  );
  const groups = await readAccountTable(context, 'group', [
    ...resources.flatMap(({ spec }) => groupsOf(spec)),
    ...newcomers,
  ]);
  const hashes = await readHashes(resources, context);
  const members = new Map([...groups.values()].map((row) => [row, new Set(row.fields[3]?.split(','))]));
  // By way of the number, so that two names for one gid are alike.
  const primaryName = (key: string): string => groups.get(groups.get(key)?.fields[2] ?? key)?.fields[0] ?? key;
  const groupName = (key: string): string => groups.get(key)?.fields[0] ?? key;
  const willExist = (key: string): boolean =>
    groups.has(key) || newcomers.has(key) || isExpected(context, `group:${key}`);

  return resources.map(({ name, spec }) => {
    const row = users.get(name);
    const [, , uid = '', gid = '', comment = '', home = '', shell = ''] = row?.fields ?? [];
    const isIn = (key: string): boolean => {
      const group = groups.get(key);
      return group !== undefined && members.get(group)?.has(name) === true;
    };
    const primary = primaryOf(spec);
    return {
      user: row && { uid, group: primaryName(gid), comment, home, shell, local: row.local },
      primaryGroup: primary && primaryName(primary),
      hasPassword: hashes.get(name) === spec.password_hash,
      toJoin: (spec.groups ?? []).filter((key) => !isIn(key)).map(groupName),
      toLeave: (spec.not_in_groups ?? []).filter(isIn).map(groupName),
      unknownGroups: groupsOf(spec).filter((key) => !willExist(key)),
      hasNamesake: groups.has(name),
    };
  });
}

async function changeGroups({ resource: { name }, observed }: Job, context: ProviderContext): Promise<void> {
  const { toJoin, toLeave, user } = observed;
  for (const group of toLeave) await changeAccounts(context, ['gpasswd', '--delete', name, '--', group]);
  if (user?.local === false) {
    for (const group of toJoin) await changeAccounts(context, ['gpasswd', '--add', name, '--', group]);
  } else if (toJoin.length > 0) {
    await changeAccounts(context, ['usermod', '--append', '--groups', toJoin.join(','), '--', name]);
  }
}

async function apply(work: Job[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const steps = new BatchSteps(work);
  const changeRow = async ({ resource, observed }: Job): Promise<unknown> => {
    const argv = rowCommand(resource.name, resource.spec, observed);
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

export const userProvider: Provider<UserSpec, ObservedUser> = {
  type: 'user',
  version: 1,
  needsRealMachine: true,
  observe,
  diff: ({ spec }, observed) => diffUser(spec, observed),
  apply,
  lock: () => 'accounts',
  // Not `group:`, which users provide too: two users in each other's groups would be a cycle.
  needs: (resource) =>
    [...groupsOf(resource.spec), ...(getsOwnGroup(resource) ? [resource.name] : [])].map(
      (key) => `declared-group:${key}`,
    ),
  provides,
  watches: () => ['/etc/passwd', '/etc/group', '/etc/shadow'].map((path) => ({ path })),
};

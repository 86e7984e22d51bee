import type { UserSpec } from '@trueup/shared/resources/user';
import { differenceOf, fieldChange, listLine } from '../common/diff-lines.ts';
import { type Difference, Failure } from '../provider.ts';
import { option } from './account-tables.ts';

export interface ObservedUser {
  /** `login` is its name as its source spells it, which is what a group must list. */
  user?: { login: string; uid: string; group: string; comment: string; home: string; shell: string; local: boolean };
  /** The primary group that the spec asks for, by the name that `user.group` would have. */
  primaryGroup?: string;
  hasPassword: boolean;
  /** Those of the spec's `groups` that it is not in, and those of its `not_in_groups` that it is in. An absent user leaves all. */
  toJoin: string[];
  toLeave: string[];
  /** Groups of the spec that it is not in, and that only their directory can put it in. */
  directoryGroups?: string[];
  /** Groups of the spec that don't exist, and that no earlier step of a preview would make. */
  unknownGroups: string[];
  /** Whether a group has the user's own name. */
  ownGroupExists: boolean;
  /** Whether removing the user removes the group of its name too. */
  takesOwnGroup?: boolean;
}

/** The fields of the `passwd` row that differ, with their options for useradd and usermod. */
function rowChanges(spec: UserSpec, { user, primaryGroup }: ObservedUser): { lines: string[]; options: string[] } {
  const fields = [
    ['uid', '--uid', spec.uid],
    ['group', '--gid', primaryGroup],
    ['comment', '--comment', spec.comment],
    ['home', user ? '--home' : '--home-dir', spec.home],
    ['shell', '--shell', spec.shell],
  ] as const;
  const changed = fields.filter(([field, , wanted]) => fieldChange(field, user?.[field], wanted).length > 0);
  return {
    lines: changed.flatMap(([field, , wanted]) => fieldChange(field, user?.[field], wanted)),
    options: changed.flatMap(([, name, wanted]) => option(name, wanted)),
  };
}

export const needsPassword = (spec: UserSpec, found: ObservedUser): boolean =>
  spec.state !== 'absent' && spec.password_hash !== undefined && !found.hasPassword;

const inDirectory = new Failure(
  'The user comes from a directory such as LDAP, so only its groups can be changed here.',
);

export const getsHome = ({ home, system }: UserSpec): boolean =>
  home === undefined ? !system : home !== '/nonexistent';

/** What useradd and usermod do besides setting the row. */
function sideEffectsOf(name: string, spec: UserSpec, found: ObservedUser): string[] {
  const { user, primaryGroup, ownGroupExists } = found;
  if (!user) {
    return [
      ...(primaryGroup === undefined && !ownGroupExists ? [`also makes the group ${name}`] : []),
      ...(getsHome(spec) ? ['also makes its home, if that is missing'] : []),
    ];
  }
  const isRenumbered = rowChanges(spec, found).options.some((each) => each === '--uid' || each === '--gid');
  return isRenumbered ? [`also gives the new number to its files in ${spec.home ?? user.home}`] : [];
}

export function diffUser(name: string, spec: UserSpec, found: ObservedUser): Difference | Failure | undefined {
  const { user, toJoin, toLeave, unknownGroups } = found;
  const memberships = [...toJoin.map((each) => `groups: +${each}`), ...toLeave.map((each) => `groups: -${each}`)];
  if (spec.state === 'absent') {
    if (!user?.local) return user && inDirectory;
    const ownGroup = found.takesOwnGroup ? [name] : [];
    const lines = [`uid: ${user.uid}`, ...memberships, ...listLine('also removes the group', ownGroup)];
    return differenceOf(
      'delete',
      lines,
      ownGroup.map((each) => `group:${each}`),
    );
  }
  if (unknownGroups.length > 0) {
    return new Failure(`There is no group ${unknownGroups.join(' or ')}. Add a "group" resource for it.`);
  }
  const own = [...rowChanges(spec, found).lines, ...(needsPassword(spec, found) ? ['password_hash: changed'] : [])];
  if (user && !user.local && own.length > 0) return inDirectory;
  const lines = [...own, ...memberships, ...sideEffectsOf(name, spec, found)];
  if (!user) return { action: 'create', diff: lines.join('\n') };
  // All else is put right first.
  if (lines.length === 0 && found.directoryGroups?.length) {
    const names = found.directoryGroups.join(' and ');
    return new Failure(`The members of ${names} come from a directory such as LDAP. Add ${user.login} there.`);
  }
  return differenceOf('update', lines);
}

/** The command that makes, changes or removes the `passwd` row, if one is needed. */
export function rowCommand(name: string, spec: UserSpec, found: ObservedUser): string[] | undefined {
  if (spec.state === 'absent') return ['userdel', '--', name];
  const { options } = rowChanges(spec, found);
  if (found.user) return options.length > 0 ? ['usermod', ...options, '--', name] : undefined;
  // useradd refuses to make a user's own group if one of that name exists.
  const ownGroup = found.ownGroupExists ? ['--gid', name] : ['--user-group'];
  return [
    ...['useradd', ...options, ...(found.primaryGroup === undefined ? ownGroup : [])],
    ...[...(spec.system ? ['--system'] : []), getsHome(spec) ? '--create-home' : '--no-create-home', '--', name],
  ];
}

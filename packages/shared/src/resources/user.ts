import Type, { type Static, type TString } from 'typebox';
import { fieldClaims } from './claims.ts';
import { account, accountName, accountNumber, fields, oneOrMore, presence, systemAccount } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const passwdPath = (description: string): TString =>
  Type.String({
    description,
    pattern: '^/[^\\0\\n\\r:]*$',
    'x-kind': 'path',
    'x-expected': 'an absolute path with no ":"',
  });

const userFields = fields({
  state: presence,
  uid: Type.Optional(accountNumber('Its number.')),
  gid: Type.Optional(accountNumber('Its primary group, by number. The group must exist.')),
  group: Type.Optional(account('Its primary group, by name or number. A new user gets a group of its own name.')),
  groups: Type.Optional(oneOrMore(account('A group.'), 'Groups that it is in. It stays in any others.')),
  not_in_groups: Type.Optional(oneOrMore(account('A group.'), 'Groups that it is taken out of.')),
  home: Type.Optional(
    passwdPath(
      'Its home. It is made with the user, unless that is a system user with no `home`. A change moves nothing.',
    ),
  ),
  shell: Type.Optional(passwdPath('Its login shell.')),
  comment: Type.Optional(
    Type.String({ pattern: '^[^\\0\\n\\r:]*$', description: 'Its full name.', 'x-expected': 'one line with no ":"' }),
  ),
  system: systemAccount,
  password_hash: Type.Optional(
    Type.String({
      pattern: '^([!*]*\\$[!-9;-~]+|[!*]+)$',
      description: 'A hash as in /etc/shadow, or `!` for no password login. It never shows in a diff.',
      'x-expected': 'a password hash such as $y$…, as `mkpasswd` prints it, or "!"',
    }),
  ),
});

export type UserSpec = Static<typeof userFields>;

export const user = defineResourceType({
  type: 'user',
  summary:
    'A user account. Removing it keeps its files. Several policies may give one user different fields and groups.',
  name: accountName('The login name.'),
  fields: userFields,
  problems(name, { state, gid, group, groups = [], not_in_groups = [] }) {
    if (name === 'root' && state === 'absent') return ["can't be removed."];
    if (gid !== undefined && group !== undefined) return ['has both "gid" and "group". Keep one.'];
    const both = groups.find((each) => not_in_groups.includes(each));
    return both === undefined ? [] : [`has ${both} in both "groups" and "not_in_groups".`];
  },
  claims(name, { state = 'present', gid, group, groups = [], not_in_groups = [], ...rest }) {
    if (state === 'absent') return fieldClaims(`the user ${name}`, { state });
    const membership = (value: string) => (each: string) => ({ key: `whether ${name} is in the group ${each}`, value });
    return [
      ...fieldClaims(`the user ${name}`, { state, group: group ?? gid, ...rest }),
      ...groups.map(membership('yes')),
      ...not_in_groups.map(membership('no')),
      ...(rest.uid === undefined ? [] : [{ key: `the uid ${rest.uid}`, value: name }]),
    ];
  },
});

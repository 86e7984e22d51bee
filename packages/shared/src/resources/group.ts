import Type, { type Static } from 'typebox';
import { fieldClaims } from './claims.ts';
import { accountName, accountNumber, fields, presence, systemAccount } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const groupFields = fields({
  state: presence,
  gid: Type.Optional(accountNumber('Its number. A change leaves files with the old number.')),
  system: systemAccount,
});

export type GroupSpec = Static<typeof groupFields>;

export const group = defineResourceType({
  type: 'group',
  summary: 'A group of users. Its members are given by `groups` of each `user`.',
  name: accountName('The name of the group.'),
  fields: groupFields,
  problems: (name, { state }) => (name === 'root' && state === 'absent' ? ["can't be removed."] : []),
  claims(name, { state = 'present', gid, system }) {
    if (state === 'absent') return fieldClaims(`the group ${name}`, { state });
    const number = gid === undefined ? [] : [{ key: `the gid ${gid}`, value: name }];
    return [...fieldClaims(`the group ${name}`, { state, gid, system }), ...number];
  },
});

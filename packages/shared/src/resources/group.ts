import Type, { type Static } from 'typebox';
import { accountName, accountNumber, systemAccount } from './account-fields.ts';
import { fieldClaims } from './field-claims.ts';
import { fields, presence } from './fields.ts';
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

import Type, { type Static } from 'typebox';
import { pathClaims } from './claims.ts';
import { absolutePath, fields, presence } from './fields.ts';
import { defineResourceType, removalRisks } from './resource-type.ts';

const symlinkFields = fields({
  state: presence,
  target: Type.Optional(Type.String({ minLength: 1, description: 'What the link points to. It need not exist.' })),
});

export type SymlinkSpec = Static<typeof symlinkFields>;

export const symlink = defineResourceType({
  type: 'symlink',
  summary:
    'A symbolic link. It replaces another link or a regular file, but not a folder. A revert puts back what was there.',
  name: absolutePath('The path of the link.'),
  fields: symlinkFields,
  problems(name, spec) {
    if (name === '/') return ["can't be a link."];
    return spec.state !== 'absent' && spec.target === undefined ? ['needs "target".'] : [];
  },
  emptyRisks: ({ state }) => removalRisks(state === 'absent'),
  claims: (name, spec) => pathClaims(name, `a link to ${spec.target}`, spec),
});

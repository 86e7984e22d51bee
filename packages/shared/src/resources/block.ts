import Type, { type Static } from 'typebox';
import { absolutePath, fields, label, presence, validator } from './fields.ts';
import { contentClaim, kindClaim } from './path-claims.ts';
import { defineResourceType } from './resource-type.ts';

const blockFields = fields({
  state: presence,
  path: absolutePath('The file to edit.'),
  content: Type.Optional(Type.String({ description: 'The text between the markers.' })),
  comment: Type.Optional(label('What starts a comment in this file. Default: `#`.')),
  create: Type.Optional(Type.Boolean({ description: "Make the file if it doesn't exist." })),
  validate: validator,
});

export type BlockSpec = Static<typeof blockFields>;

export const block = defineResourceType({
  type: 'block',
  version: 1,
  summary: 'Lines between two marker comments, in a file that is otherwise left alone.',
  name: label('A label of your choice. It appears in the markers.'),
  fields: blockFields,
  problems: (_name, spec) => (spec.state !== 'absent' && spec.content === undefined ? ['needs "content".'] : []),
  claims: (name, { path, content, state = 'present' }) => [
    contentClaim(path, 'edited'),
    ...(state === 'present' ? [kindClaim(path, 'file')] : []),
    { key: `the block "${name}" in ${path}`, value: state === 'present' ? `=${content}` : state },
  ],
});

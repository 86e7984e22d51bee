import Type, { type Static } from 'typebox';
import { contentClaim, kindClaim } from './claims.ts';
import { absolutePath, fields, label, presence, validator } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const blockFields = fields({
  state: presence,
  path: absolutePath('The file to edit.'),
  content: Type.Optional(Type.String({ description: 'The text between the markers.' })),
  comment: Type.Optional(
    label('What starts a comment in this file. Default: `#`. `<!--` and `/*` are closed for you.'),
  ),
  create: Type.Optional(Type.Boolean({ description: "Make the file if it doesn't exist." })),
  validate: validator,
});

export type BlockSpec = Static<typeof blockFields>;

export const block = defineResourceType({
  type: 'block',
  summary:
    'Lines between `# BEGIN trueup NAME` and `# END trueup NAME`, in a file that is otherwise left alone. A new block ' +
    'goes at the end. A missing or repeated marker is a failure. A revert puts back only this block.',
  name: label('A label of your choice. It appears in the markers.'),
  fields: blockFields,
  freeText: { content: 'content' },
  problems: (_name, spec) => (spec.state !== 'absent' && spec.content === undefined ? ['needs "content".'] : []),
  claims: (name, { path, content, state = 'present' }) => [
    contentClaim(path, 'edited'),
    ...(state === 'present' ? [kindClaim(path, 'file')] : []),
    // Blanks at the end of a marker are not compared, so "app" and "app " are one block.
    { key: `the block "${name.trimEnd()}" in ${path}`, value: state === 'present' ? `=${content}` : state },
  ],
});

import Type, { type Static } from 'typebox';
import { contentClaim, kindClaim } from './claims.ts';
import { absolutePath, fields, label, presence, regularExpression, validator } from './fields.ts';
import { lineHazards, matchesAnyLine } from './line-hazards.ts';
import { defineResourceType } from './resource-type.ts';

const lineFields = fields({
  state: presence,
  path: absolutePath('The file to edit.'),
  line: Type.Optional(
    Type.String({ pattern: '^[^\\n\\r]*$', description: 'The line, as plain text.', 'x-expected': 'a single line' }),
  ),
  match: Type.Optional(
    regularExpression(
      'Lines that give way to `line`: it takes the place of the first, and the others are removed. With `state: absent`, all are.',
    ),
  ),
  insert_after: Type.Optional(regularExpression('A new line goes after the last line that matches.')),
  insert_before: Type.Optional(regularExpression('A new line goes before the first line that matches.')),
  create: Type.Optional(Type.Boolean({ description: "Make the file if it doesn't exist." })),
  validate: validator,
});

export type LineSpec = Static<typeof lineFields>;

export const line = defineResourceType({
  type: 'line',
  summary:
    'One line in a file that is otherwise left alone. A new line goes at the end, unless an anchor is given and found; ' +
    'one that stands elsewhere stays there. A revert puts back the lines that it replaced, and touches no others.',
  name: label(),
  fields: lineFields,
  freeText: { name: 'label', line: 'content' },
  problems(_name, spec) {
    if (spec.insert_after !== undefined && spec.insert_before !== undefined) {
      return ['has both "insert_after" and "insert_before". Keep one.'];
    }
    if (spec.line !== undefined) return [];
    if (spec.state !== 'absent') return ['needs "line".'];
    return spec.match === undefined ? ['needs "line" or "match".'] : [];
  },
  hazards: lineHazards,
  emptyRisks: ({ match, line, insert_after, insert_before }) =>
    [
      match !== undefined && matchesAnyLine(match) && { field: 'match', effect: 'take every line' },
      match !== undefined && line === '' && { field: 'line', effect: 'blank the lines that match' },
      insert_after === '' && { field: 'insert_after', effect: 'take any line as its anchor' },
      insert_before === '' && { field: 'insert_before', effect: 'take any line as its anchor' },
    ].filter((risk) => risk !== false),
  claims(_name, { path, line, match, state = 'present' }) {
    return [
      contentClaim(path, 'edited'),
      ...(state === 'present' ? [kindClaim(path, 'file')] : []),
      ...(line === undefined ? [] : [{ key: `the line "${line}" in ${path}`, value: state }]),
      ...(match === undefined ? [] : [{ key: `the line matching "${match}" in ${path}`, value: `${state} ${line}` }]),
    ];
  },
});

import Type, { type Static } from 'typebox';
import { contentClaim, pathClaims } from './claims.ts';
import { absolutePath, downloaded, fields, mode, ownership, presence, validator } from './fields.ts';
import { type CopiedFile, defineResourceType, removalRisks } from './resource-type.ts';

const fileFields = fields({
  state: presence,
  content: Type.Optional(Type.String({ description: 'The text of the file.' })),
  source: Type.Optional(Type.String({ description: "A file under the site's files/, copied as it is." })),
  template: Type.Optional(Type.String({ description: "A file under the site's templates/, rendered." })),
  ...downloaded,
  mode: Type.Optional(mode('Permissions in octal: 644, 0644, "0644" or 0o644. Default for a new file: 0644.')),
  ...ownership,
  validate: validator,
});

/** Compiling turns `template` into `content`, and `source` into `content` or `blob`. */
export type FileSpec = Omit<Static<typeof fileFields>, 'source' | 'template'> & {
  blob?: CopiedFile;
  /** It stands for something that a folder's copy skips, and only keeps a purge away from that. */
  placeholder?: boolean;
};

export const file = defineResourceType({
  type: 'file',
  summary:
    'A regular file, replaced atomically. Missing parents are made. With no content given, it is made empty and its ' +
    'content is left alone. Content replaces a link that root owns; a folder or a device in its place is a failure. ' +
    'A revert puts back what was there, or removes the file, unless it was made empty and has gained content.',
  name: absolutePath('The path.'),
  fields: fileFields,
  freeText: { content: 'content' },
  text: { field: 'content', templateField: 'template' },
  problems(name, spec) {
    const given = (['content', 'source', 'template', 'url'] as const).filter((field) => spec[field] !== undefined);
    if (name === '/') return ["can't be a file."];
    if (given.length > 1) return [`has both "${given[0]}" and "${given[1]}". Keep one.`];
    if ((spec.url === undefined) !== (spec.sha256 === undefined)) return ['needs "url" and "sha256" together.'];
    return [];
  },
  emptyRisks: ({ state }) => removalRisks(state === 'absent'),
  claims(name, spec: FileSpec) {
    const content = spec.blob?.digest ?? spec.sha256?.toLowerCase() ?? spec.content;
    const claims = pathClaims(name, 'file', spec);
    return content === undefined || spec.state === 'absent' ? claims : [...claims, contentClaim(name, `=${content}`)];
  },
});

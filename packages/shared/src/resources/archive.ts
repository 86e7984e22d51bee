import Type, { type Static } from 'typebox';
import { contentClaim, pathClaims } from './claims.ts';
import { absolutePath, account, downloaded, fields, presence } from './fields.ts';
import { type CopiedFile, defineResourceType, removalRisks } from './resource-type.ts';

const archiveFields = fields({
  state: presence,
  source: Type.Optional(Type.String({ description: "An archive under the site's files/." })),
  ...downloaded,
  strip: Type.Optional(
    Type.Integer({ minimum: 0, maximum: 100, description: 'Leading folders to drop from each name. Default: 0.' }),
  ),
  owner: Type.Optional(account("The owner of the folder and its entries. The archive's own owners are never used.")),
  group: Type.Optional(account("Their group. Default: the owner's own.")),
});

/** Compiling turns `source` into `blob`. */
export type ArchiveSpec = Omit<Static<typeof archiveFields>, 'source'> & { blob?: CopiedFile };

export const archive = defineResourceType({
  type: 'archive',
  summary:
    'An archive, unpacked into a folder: zip, or tar that is plain or packed with gzip, xz, bzip2 or zstd (the last ' +
    'three need that program on the host). Entries that drift are unpacked again, and those that a new version lacks ' +
    'are removed. Other files, and entries that another resource manages, are left alone. Entries lose setuid and ' +
    'setgid bits and write access for group and others, and hard links become copies. `state: absent` removes what ' +
    'was unpacked; so does a revert, if the folder was missing or empty.',
  name: absolutePath('The folder.'),
  fields: archiveFields,
  problems(_name, { state, source, url, sha256 }) {
    if (source !== undefined && url !== undefined) return ['has both "source" and "url". Keep one.'];
    if ((url === undefined) !== (sha256 === undefined)) return ['needs "url" and "sha256" together.'];
    return state !== 'absent' && source === undefined && url === undefined ? ['needs "source" or "url".'] : [];
  },
  emptyRisks: ({ state }) => removalRisks(state === 'absent'),
  claims(name, { state, blob, sha256, strip = 0, owner, group }: ArchiveSpec) {
    if (state === 'absent') return [contentClaim(name, 'no archive')];
    const content = contentClaim(name, `archive ${blob?.digest ?? sha256?.toLowerCase()} ${strip}`);
    return [...pathClaims(name, 'directory', { owner, group }), content];
  },
});

import Type, { type Static } from 'typebox';
import type { JsonObject } from '../json.ts';
import { pathClaims } from './claims.ts';
import { absolutePath, fields, mode, ownership, presence } from './fields.ts';
import { defineResourceType, removalRisks, type TreeEntry } from './resource-type.ts';

const directoryFields = fields({
  state: presence,
  mode: Type.Optional(mode()),
  ...ownership,
  source: Type.Optional(Type.String({ description: "A tree under the site's files/, copied into the folder." })),
  exact: Type.Optional(
    Type.Boolean({
      description:
        'Copy `source` with its hidden files, empty folders and links. Without it, the first two are skipped, and links are followed.',
    }),
  ),
  purge: Type.Optional(
    Type.Boolean({
      description:
        'Remove everything below it that no resource manages. It follows no link, and leaves alone mounts, the homes of `user` resources, what the copy of a `source` skips, and the folders of `archive`, `git` and `purge: false`.',
    }),
  ),
  force: Type.Optional(Type.Boolean({ description: "Needed to remove a folder that isn't empty." })),
});

/** Compiling turns `source` and `exact` into one resource per entry of the tree, each tagged with the folder's id. */
export type DirectorySpec = Omit<Static<typeof directoryFields>, 'source' | 'exact'>;

/** As `chmod X` would: the folder's permissions, without `x` unless the file has it. */
function fileMode(folderMode: string | undefined, executable: boolean): string {
  const bits = Number.parseInt(folderMode ?? '755', 8) & (executable ? 0o777 : 0o666);
  return bits.toString(8).padStart(4, '0');
}

function resourceFor(entry: TreeEntry, { mode, owner, group }: DirectorySpec): { type: string; spec: JsonObject } {
  const owned = { ...(owner === undefined ? {} : { owner }), ...(group === undefined ? {} : { group }) };
  switch (entry.kind) {
    case 'file':
      return { type: 'file', spec: { ...owned, mode: fileMode(mode, entry.executable) } };
    case 'folder':
      return { type: 'directory', spec: mode === undefined ? owned : { ...owned, mode } };
    case 'link':
      return { type: 'symlink', spec: { target: entry.target } };
    case 'skipped':
      return { type: 'file', spec: { state: 'absent', placeholder: true } };
  }
}

export const directory = defineResourceType({
  type: 'directory',
  summary:
    'A folder. Missing parents are made, with mode 0755. A revert puts back its mode and owner or, if it was made and ' +
    'is empty, removes it. What `purge` or `force` removed does not come back.',
  name: absolutePath('The path.'),
  fields: directoryFields,
  problems(name, { state, purge, source, exact }) {
    if (name === '/' && (state === 'absent' || purge)) return ["can't be removed or purged."];
    return exact && source === undefined && state !== 'absent' ? ['needs "source" for "exact".'] : [];
  },
  emptyRisks: ({ state, purge }) => [
    ...removalRisks(state === 'absent' || purge === true),
    ...(state === 'absent'
      ? []
      : [{ field: 'source', effect: 'copy a folder above the one that is meant', isPath: true }]),
  ],
  entries: { types: ['file', 'directory'], resourceFor },
  claims: (name, spec) => pathClaims(name, 'directory', spec),
});

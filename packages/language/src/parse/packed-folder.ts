// A tar file that `trueup` did not pack has whatever was in the site's folder. Which of its hidden files and links
// belong to the site is up to the declarations, so finding out means parsing them.
import { posix } from 'node:path';
import { roleOf, type SiteFiles } from '../site/site-files.ts';
import { isHidden, type TreeListing } from '../site/tree-listing.ts';
import { SourceTrees } from './source-trees.ts';

export type PackedEntry = { kind: 'file' | 'folder' | 'other' } | { kind: 'symlink'; target: string };

/** By path in the site. */
export type PackedEntries = ReadonlyMap<string, PackedEntry>;

export interface FolderReading {
  /** The hidden or ignored files, and the links, that lie in a tree which is copied with `exact`. */
  exact: Set<string>;
  /** Those of the links that something may read through. */
  followed: Set<string>;
  /** What `trueup` would have listed, had it read the folder. */
  listing: TreeListing;
}

function listingOf(entries: PackedEntries, trees: SourceTrees): TreeListing {
  const listing: TreeListing = { hidden: [], emptyFolders: [], links: [] };
  const parents = new Set([...entries.keys()].map((path) => posix.dirname(path)));
  for (const [whole, entry] of entries) {
    const path = whole.slice('files/'.length);
    const hidden = /^(?:[^.][^/]*\/)*\.[^/]*/.exec(path)?.[0];
    const isOrdinary =
      hidden === undefined && (entry.kind === 'file' || (entry.kind === 'folder' && parents.has(whole)));
    if (!whole.startsWith('files/') || isOrdinary || !trees.mayCopy(path)) continue;
    const isExact = trees.isExact(path);
    if (hidden !== undefined) listing.hidden.push(hidden);
    if (entry.kind === 'symlink' && isExact) listing.links.push([path, entry.target]);
    if (entry.kind === 'folder' && !parents.has(whole) && (isExact || !hidden)) listing.emptyFolders.push(path);
  }
  return listing;
}

export async function readPackedFolder(declarations: SiteFiles, entries: PackedEntries): Promise<FolderReading> {
  const trees = await SourceTrees.of(declarations);
  const [exact, followed] = [new Set<string>(), new Set<string>()];
  for (const [path, { kind }] of entries) {
    const below = path.slice('files/'.length);
    const isInDoubt = kind === 'symlink' || (kind !== 'folder' && (isHidden(path) || roleOf(path) === 'ignored'));
    if (!path.startsWith('files/') || !isInDoubt || !trees.isExact(below)) continue;
    exact.add(path);
    if (kind === 'symlink' && trees.follows(below)) followed.add(path);
  }
  return { exact, followed, listing: listingOf(entries, trees) };
}

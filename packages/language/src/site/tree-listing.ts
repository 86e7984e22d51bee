import { compareText, isJsonObject, type Json } from '@trueup/shared/json';
import type { SiteFile } from './site-files.ts';

/**
 * A site travels, and is stored, as regular files. What else the trees under files/ hold is written down in one more
 * file, by paths below files/. It is hidden, so a server that doesn't know it passes over it.
 */
export interface TreeListing {
  /** Hidden files and folders, but not what lies below them. */
  hidden: string[];
  emptyFolders: string[];
  /** Only in the trees that are copied with `exact`. */
  links: [path: string, target: string][];
}

/** Below files/. */
export const listingName = '.trueup-trees.json';
export const listingPath = `files/${listingName}`;

export const isHidden = (path: string): boolean => /(^|\/)\./.test(path);

export function listingFile({ hidden, emptyFolders, links }: TreeListing): SiteFile {
  const sorted = {
    hidden: [...new Set(hidden)].sort(compareText),
    emptyFolders: emptyFolders.toSorted(compareText),
    links: links.toSorted(([a], [b]) => compareText(a, b)),
  };
  return { bytes: Buffer.from(`${JSON.stringify(sorted, null, 1)}\n`), executable: false };
}

/** The server stores this in place of the listing where an older `trueup` sent none. */
export const unknownListing: SiteFile = { bytes: Buffer.from('null\n'), executable: false };

const isText = (value: Json | undefined): value is string => typeof value === 'string' && /^[^\0]+$/.test(value);
const isPath = (value: Json | undefined): value is string =>
  isText(value) && value.split('/').every((part) => part !== '' && part !== '.' && part !== '..');
const isLink = (value: Json): value is [string, string] => Array.isArray(value) && isPath(value[0]) && isText(value[1]);

/** Null for `unknownListing`. Undefined if it is damaged, or names something outside files/. */
export function parseListing(bytes: Uint8Array = new Uint8Array()): TreeListing | null | undefined {
  let value: Json;
  try {
    value = JSON.parse(Buffer.from(bytes).toString());
  } catch {
    return undefined;
  }
  if (value === null) return null;
  const { hidden, emptyFolders, links } = isJsonObject(value) ? value : {};
  if (!Array.isArray(hidden) || !Array.isArray(emptyFolders) || !Array.isArray(links)) return undefined;
  return hidden.every(isPath) && emptyFolders.every(isPath) && links.every(isLink)
    ? { hidden, emptyFolders, links }
    : undefined;
}

/** What a copy without `exact` leaves out. An empty folder ends in a slash. */
export function skippedIn({ hidden, emptyFolders }: TreeListing): string[] {
  return [...hidden, ...emptyFolders.filter((path) => !isHidden(path)).map((path) => `${path}/`)].sort(compareText);
}

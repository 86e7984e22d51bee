import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { compareText, type JsonObject } from '@trueup/shared/json';
import { isAtLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import { contentPath } from '../site/references.ts';
import type { Site, SourceFile } from '../site/site.ts';
import { isHidden, listingName, parseListing, skippedIn, type TreeListing } from '../site/tree-listing.ts';
import { printable, quote } from '../site/wording.ts';
import { CompileError } from './answer.ts';
import { type Parts, union } from './piece.ts';

/** Small text travels inside the policy, where a diff can show it. */
function withFile(parts: Parts, { bytes, digest, size }: SourceFile): Parts {
  if (parts.type === 'file' && bytes && size <= limits.inlineFileBytes && !bytes.includes(0) && isUtf8(bytes)) {
    return { ...parts, spec: { ...parts.spec, content: Buffer.from(bytes).toString() } };
  }
  return { ...parts, spec: { ...parts.spec, blob: { digest, size } }, blob: { digest, size } };
}

/** As `chmod X` would: the folder's permissions, without `x` unless the file has it. */
function fileMode(folderMode: unknown, executable: boolean): string {
  const mode = Number.parseInt(String(folderMode ?? '755'), 8) & (executable ? 0o777 : 0o666);
  return mode.toString(8).padStart(4, '0');
}

/** What a site says about all its trees. Hosts share it. */
interface Trees {
  /** Absent where an older `trueup` sent the site, or an older server stored it. */
  listing: TreeListing | undefined;
  /** The folders that may be purged, each with a final slash. A name that is a template counts as the root. */
  purged: string[];
}

const knownTrees = new WeakMap<Site, Trees>();

function treesOf(site: Site): Trees {
  const known = knownTrees.get(site);
  if (known) return known;
  const purged = [...site.policies.values(), ...site.modules.values()]
    .flatMap(({ resources }) => resources)
    .filter(({ type, fields, checked }) => type === 'directory' && (checked ? checked.spec.purge : fields.purge))
    .map(({ name }) => posix.join(name.kind === 'literal' ? String(name.value) : '', '/'));
  const file = site.files.get(listingName);
  const unlisted = isAtLevel(site, 2) ? { hidden: [], emptyFolders: [], links: [] } : undefined;
  const trees = { listing: file ? (parseListing(file.bytes) ?? undefined) : unlisted, purged };
  knownTrees.set(site, trees);
  return trees;
}

/**
 * A purge spares a path that has a resource below it, and enters no folder that has a resource named `*`. So a file
 * of that name, which is to be absent, keeps a skipped entry and changes nothing. Agents of every release honour it.
 */
function placeholder(folder: Parts, path: string, label: string): Parts {
  const [name, id] = [posix.join(folder.name, path), `file:${posix.join(folder.name, label)} (not copied)`];
  const spec = { state: 'absent', placeholder: true };
  return { ...folder, id, type: 'file', name, spec, after: [], notify: [], tags: [], revert: false };
}

/** `skipped` is undefined if it isn't known. Then any hidden name may be one of the source's. */
function placeholdersFor(folder: Parts, skipped: string[] | undefined, site: Site): Parts[] {
  if (!treesOf(site).purged.some((above) => `${folder.name}/`.startsWith(above))) return [];
  return skipped?.map((path) => placeholder(folder, `${path}/*`, path)) ?? [placeholder(folder, '.*', '.*')];
}

function treeOf(folder: Parts, source: string, exact: boolean, site: Site): Parts[] {
  const prefix = source === '.' || source === 'files' ? '' : `${source}/`;
  const { mode, owner, group } = folder.spec;
  const ownership = { ...(owner === undefined ? {} : { owner }), ...(group === undefined ? {} : { group }) };
  const entry = (type: string, path: string, spec: JsonObject): Parts => {
    const name = posix.join(folder.name, path);
    return { ...folder, id: `${type}:${name}`, type, name, spec, tags: union(folder.tags, [folder.id]) };
  };
  const { listing } = treesOf(site);
  const inTree = (whole: string): string[] => (whole.startsWith(prefix) ? [whole.slice(prefix.length)] : []);
  const listedLinks = new Map(listing?.links.flatMap(([whole, target]) => inTree(whole).map((path) => [path, target])));
  const links = exact ? listedLinks : new Map<string, string>();
  // The site may hold what a link leads to, for another resource that follows it.
  const isBehindLink = (path: string): boolean => links.size > 0 && foldersAbove(path).some((each) => links.has(each));
  const [folders, entries] = [new Set<string>(), new Map<string, Parts>()];
  for (const [whole, file] of site.files) {
    const [path] = inTree(whole);
    if (!path || whole === listingName || links.has(path) || isBehindLink(path)) continue;
    if (!exact && (isHidden(path) || path.endsWith('/'))) continue;
    for (const above of foldersAbove(path)) folders.add(above);
    if (path.endsWith('/')) continue;
    entries.set(path, withFile(entry('file', path, { ...ownership, mode: fileMode(mode, file.executable) }), file));
  }
  for (const [path, target] of links) if (!isBehindLink(path)) entries.set(path, entry('symlink', path, { target }));
  if (entries.size + folders.size === 0 && !(exact && site.files.has(prefix))) throw noSuch('folder', source, folder);
  const skipped =
    listing &&
    [...skippedIn(listing).flatMap(inTree), ...listedLinks.keys()]
      .map((path) => path.replace(/\/$/, ''))
      .filter((path) => path !== '' && !entries.has(path) && !folders.has(path) && !isBehindLink(path));
  const folderSpec: JsonObject = { ...ownership, ...(mode === undefined ? {} : { mode }) };
  return [
    folder,
    ...[...folders].sort(compareText).map((path) => entry('directory', path, folderSpec)),
    ...entries.values(),
    ...placeholdersFor(folder, skipped, site),
  ];
}

/** `a/b/c` and `a/b/` both give `a` and `a/b`. */
function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

export function noSuch(kind: 'file' | 'folder' | 'template', path: string, { id, place }: Parts): CompileError {
  const folder = kind === 'template' ? 'templates/' : 'files/';
  return new CompileError(place, `${printable(id)} needs the ${kind} ${quote(path)}, which is not under ${folder}.`);
}

/** Replaces `source` with what it names: text, a blob, or for a folder one more resource per entry. */
export function withSource(parts: Parts, site: Site): Parts[] {
  if (typeof parts.spec.source !== 'string' || site.providers.has(parts.type)) return [parts];
  const { source, exact, ...spec } = parts.spec;
  const [path, plain] = [contentPath('files', String(source)), { ...parts, spec }];
  if (spec.state === 'absent') return [plain];
  if (source === '') {
    const fix = parts.type === 'directory' ? ' To copy all of files/, write ".".' : '';
    throw new CompileError(parts.place, `${printable(parts.id)} has an empty "source". Is a variable empty?${fix}`);
  }
  if (parts.type === 'directory') return treeOf(plain, path, exact === true, site);
  const file = site.files.get(path);
  if (!file) throw noSuch('file', path, parts);
  return [withFile(plain, file)];
}

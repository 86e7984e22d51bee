import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { compareText } from '@trueup/shared/json';
import { isAtLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import { fieldIn, type ResourceType, type TreeEntry } from '@trueup/shared/resources/resource-type';
import { contentPath } from '../schema/references.ts';
import type { Site } from '../site/site.ts';
import type { SourceFile } from '../site/site-files.ts';
import { isHidden, listingName, parseListing, skippedIn, type TreeListing } from '../site/tree-listing.ts';
import { printable, quote } from '../site/wording.ts';
import { type RenderedResource, union } from './piece.ts';
import { CompileError } from './traced.ts';

/** Small text travels inside the policy, where a diff can show it. */
function withFile(rendered: RenderedResource, { bytes, digest, size }: SourceFile, site: Site): RenderedResource {
  const text = site.types.get(rendered.type)?.text;
  if (text && bytes && size <= limits.inlineFileBytes && !bytes.includes(0) && isUtf8(bytes)) {
    return { ...rendered, spec: { ...rendered.spec, [text.field]: Buffer.from(bytes).toString() } };
  }
  return { ...rendered, spec: { ...rendered.spec, blob: { digest, size } }, blob: { digest, size } };
}

/** What a site says about all its trees. Hosts share it. */
interface Trees {
  /** Absent where an older `trueup` sent the site, or an older server stored it. */
  listing: TreeListing | undefined;
  /** The folders that may be purged, each with a final slash. A name that is a template counts as the root. */
  purged: string[];
}

type Entries = NonNullable<ResourceType['entries']>;

const knownTrees = new WeakMap<Site, Trees>();

function treesOf(site: Site): Trees {
  const known = knownTrees.get(site);
  if (known) return known;
  const purged = [...site.policies.values(), ...site.modules.values(), ...site.tasks.values()]
    .flatMap(({ resources }) => resources)
    .filter(({ type, fields, checked }) =>
      fieldIn<unknown>(checked?.spec ?? fields, site.types.get(type)?.tree?.purgeField),
    )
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
 * `skipped` is undefined if it isn't known. Then any hidden name may be one of the source's.
 */
function placeholdersFor(
  folder: RenderedResource,
  skipped: string[] | undefined,
  { resourceFor }: Entries,
  site: Site,
): RenderedResource[] {
  if (!treesOf(site).purged.some((above) => `${folder.name}/`.startsWith(above))) return [];
  const placeholder = (path: string, label: string): RenderedResource => {
    const { type, spec } = resourceFor({ kind: 'skipped' }, folder.spec);
    const [name, id] = [posix.join(folder.name, path), `${type}:${posix.join(folder.name, label)} (not copied)`];
    return { ...folder, id, type, name, spec, after: [], notify: [], tags: [], revert: false };
  };
  return skipped?.map((path) => placeholder(`${path}/*`, path)) ?? [placeholder('.*', '.*')];
}

function treeOf(
  folder: RenderedResource,
  source: string,
  exact: boolean,
  rules: Entries,
  site: Site,
): RenderedResource[] {
  const prefix = source === '.' || source === 'files' ? '' : `${source}/`;
  const entry = (path: string, found: TreeEntry): RenderedResource => {
    const { type, spec } = rules.resourceFor(found, folder.spec);
    const name = posix.join(folder.name, path);
    return { ...folder, id: `${type}:${name}`, type, name, spec, tags: union(folder.tags, [folder.id]) };
  };
  const { listing } = treesOf(site);
  const inTree = (whole: string): string[] => (whole.startsWith(prefix) ? [whole.slice(prefix.length)] : []);
  const listedLinks = new Map(listing?.links.flatMap(([whole, target]) => inTree(whole).map((path) => [path, target])));
  const links = exact ? listedLinks : new Map<string, string>();
  // The site may hold what a link leads to, for another resource that follows it.
  const isBehindLink = (path: string): boolean => links.size > 0 && foldersAbove(path).some((each) => links.has(each));
  const [folders, entries] = [new Set<string>(), new Map<string, RenderedResource>()];
  for (const [whole, file] of site.files) {
    const [path] = inTree(whole);
    if (!path || whole === listingName || links.has(path) || isBehindLink(path)) continue;
    if (!exact && (isHidden(path) || path.endsWith('/'))) continue;
    for (const above of foldersAbove(path)) folders.add(above);
    if (path.endsWith('/')) continue;
    entries.set(path, withFile(entry(path, { kind: 'file', executable: file.executable }), file, site));
  }
  for (const [path, target] of links) if (!isBehindLink(path)) entries.set(path, entry(path, { kind: 'link', target }));
  if (entries.size + folders.size === 0 && !(exact && site.files.has(prefix))) throw noSuch('folder', source, folder);
  const skipped =
    listing &&
    [...skippedIn(listing).flatMap(inTree), ...listedLinks.keys()]
      .map((path) => path.replace(/\/$/, ''))
      .filter((path) => path !== '' && !entries.has(path) && !folders.has(path) && !isBehindLink(path));
  return [
    folder,
    ...[...folders].sort(compareText).map((path) => entry(path, { kind: 'folder' })),
    ...entries.values(),
    ...placeholdersFor(folder, skipped, rules, site),
  ];
}

/** `a/b/c` and `a/b/` both give `a` and `a/b`. */
function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

export function noSuch(
  kind: 'file' | 'folder' | 'template',
  path: string,
  { id, place }: RenderedResource,
): CompileError {
  const folder = kind === 'template' ? 'templates/' : 'files/';
  return new CompileError(place, `${printable(id)} needs the ${kind} ${quote(path)}, which is not under ${folder}.`);
}

/** Replaces a source with what it names: text, a blob, or for a folder one more resource per entry. */
export function withSource(rendered: RenderedResource, site: Site): RenderedResource[] {
  const { sourceField, tree, entries } = site.types.get(rendered.type) as ResourceType;
  if (sourceField === undefined || typeof rendered.spec[sourceField] !== 'string') return [rendered];
  const { [sourceField]: source, [tree?.exactField ?? '']: exact, ...spec } = rendered.spec;
  const [path, plain] = [contentPath('files', String(source)), { ...rendered, spec }];
  if (spec.state === 'absent') return [plain];
  if (source === '') {
    const fix = tree ? ' To copy all of files/, write ".".' : '';
    throw new CompileError(
      rendered.place,
      `${printable(rendered.id)} has an empty "${sourceField}". Is a variable empty?${fix}`,
    );
  }
  if (entries) return treeOf(plain, path, exact === true, entries, site);
  const file = site.files.get(path);
  if (!file) throw noSuch('file', path, rendered);
  return [withFile(plain, file, site)];
}

import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { listingFor, needsListing, SourceTrees } from '@trueup/language/parse/source-trees';
import { roleOf, type SiteFile, type SiteFiles } from '@trueup/language/site/site-files';
import { isHidden, listingPath, type TreeListing, unknownListing } from '@trueup/language/site/tree-listing';
import { quote } from '@trueup/language/site/wording';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { FastifyRequest } from 'fastify';
import { extract } from 'tar-stream';

/** Room for the headers and padding of a tar file, too. */
export const uploadBytes = limits.siteBytes + limits.siteFiles * 2048;

const invalid = (message: string): TrueupError => new TrueupError('invalid-request', message);

type TarEntry = { name: string } & (
  | { kind: 'file'; file: SiteFile }
  | { kind: 'symlink'; target: string }
  | { kind: 'folder' | 'other' }
);

/** `tar cf - site` puts everything in one folder, and `files/` and `templates/` must be at the top. */
function withoutWrapper(entries: Map<string, TarEntry>): Map<string, TarEntry> {
  const paths = [...entries].flatMap(([path, { kind }]) => (kind === 'folder' || isHidden(path) ? [] : path));
  const wrapper = `${paths[0]?.split('/')[0]}/`;
  const inside = [...entries].filter(([path]) => path.startsWith(wrapper));
  const wraps =
    paths.every((path) => path.startsWith(wrapper)) &&
    inside.some(([path]) => /^[^/]+\/(files|templates)\//.test(path));
  return wraps ? new Map(inside.map(([path, entry]) => [path.slice(wrapper.length), entry])) : entries;
}

/** `trueup` packs only regular files, with no time. Any other tar file has whatever was in the site's folder. */
async function readTar(archive: Buffer): Promise<{ entries: Map<string, TarEntry>; isFromTrueup: boolean }> {
  const entries = new Map<string, TarEntry>();
  const tar = extract();
  Readable.from([archive]).pipe(tar);
  const pathOf = (name: string): string =>
    name
      .split('/')
      .filter((part) => part !== '' && part !== '.')
      .join('/');
  let isFromTrueup = true;
  for await (const packed of tar) {
    const { name, type, linkname, mode = 0, mtime } = packed.header;
    const bytes = await buffer(packed);
    const path = pathOf(name);
    if (path.split('/').includes('..')) throw invalid(`${quote(name)} in the tar file lies outside the site.`);
    isFromTrueup &&= type === 'file' && mtime?.getTime() === 0;
    let entry: TarEntry = { name, kind: type === 'directory' ? 'folder' : 'other' };
    if (type === 'file') entry = { name, kind: 'file', file: { bytes, executable: (mode & 0o111) !== 0 } };
    if (type === 'symlink' && linkname) entry = { name, kind: 'symlink', target: linkname };
    if (type === 'link') entry = { ...(entries.get(pathOf(linkname ?? '')) ?? entry), name };
    // Each byte that isn't UTF-8 is read as U+FFFD, so two such names may have become one.
    if (path.includes('\uFFFD') && type !== 'directory' && entries.has(path) && !isHidden(path)) {
      throw invalid(`${quote(name)} in the tar file is not UTF-8, and can't be told from another name. Rename it.`);
    }
    entries.set(path, entry);
  }
  return { entries: withoutWrapper(entries), isFromTrueup };
}

/** What `trueup` would have listed, had it read the folder that was packed. */
function listingOf(entries: Map<string, TarEntry>, trees: SourceTrees): TreeListing {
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

async function untar(archive: Buffer): Promise<SiteFiles> {
  const { entries, isFromTrueup } = await readTar(archive);
  const files = new Map([...entries].flatMap(([path, entry]) => (entry.kind === 'file' ? [[path, entry.file]] : [])));
  // `trueup` has chosen what to send, and has listed the rest, unless it is too old to do so.
  const trees = isFromTrueup ? undefined : await SourceTrees.of(files);
  const site = new Map<string, SiteFile>();
  for (const [path, entry] of entries) {
    const below = path.startsWith('files/') ? path.slice('files/'.length) : undefined;
    const isExact = (): boolean => below !== undefined && (trees?.isExact(below) ?? files.has(listingPath));
    if (entry.kind === 'folder' || (isHidden(path) && !isExact())) continue;
    if (entry.kind === 'symlink' && below !== undefined && isExact() && (isHidden(path) || !trees?.follows(below)))
      continue;
    if (entry.kind !== 'file') {
      throw invalid(`${quote(entry.name)} in the tar file is not a regular file. Pack the site with "tar -h".`);
    }
    if (roleOf(path) !== 'ignored' || isExact()) site.set(path, entry.file);
  }
  if (site.size > limits.siteFiles)
    throw new TrueupError('too-large', `A site can have ${limits.siteFiles} files at most.`);
  const isFromOlderTrueup = isFromTrueup && !site.has(listingPath) && needsListing(site);
  const listing = trees ? listingFor(site, listingOf(entries, trees)) : isFromOlderTrueup && unknownListing;
  return listing ? site.set(listingPath, listing) : site;
}

/** The site that a request carries. */
export async function siteIn({ body, headers }: FastifyRequest): Promise<SiteFiles> {
  const type = headers['content-type']?.split(';')[0]?.trim().toLowerCase() ?? '';
  if (!Buffer.isBuffer(body) || body.length === 0)
    throw invalid('Send a site as the body, or name a plan with "?plan=ID".');
  const oneFile = /^(?:application|text)\/(?:x-)?(yaml|json)$/.exec(type)?.[1];
  if (oneFile) return new Map([[`site.${oneFile}`, { bytes: body, executable: false }]]);
  if (!/^application\/(x-tar|gzip)$/.test(type)) {
    throw new TrueupError(
      'unsupported-media-type',
      'Send one file as application/yaml, or a folder as application/x-tar.',
    );
  }
  try {
    const isGzip = body[0] === 0x1f && body[1] === 0x8b;
    return await untar(isGzip ? await promisify(gunzip)(body, { maxOutputLength: uploadBytes }) : body);
  } catch (error) {
    throw error instanceof TrueupError ? error : invalid(`The body can't be read as a tar file: ${messageOf(error)}`);
  }
}

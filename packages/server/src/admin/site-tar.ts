import { pipeline, Readable } from 'node:stream';
import type { Compiler } from '@trueup/language/compile/compiler';
import type { FolderReading, PackedEntry } from '@trueup/language/parse/packed-folder';
import { listingFor, needsListing } from '@trueup/language/parse/source-trees';
import { needsBytes } from '@trueup/language/site/revision-files';
import { type LargeFile, roleOf, type SiteFile } from '@trueup/language/site/site-files';
import { isHidden, listingPath, unknownListing } from '@trueup/language/site/tree-listing';
import { quote } from '@trueup/language/site/wording';
import { TrueupError } from '@trueup/shared/errors';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { extract } from 'tar-stream';
import type { UploadedSite } from '../changes/site-blobs.ts';
import type { BlobSource } from '../store/blobs.ts';
import type { Spool } from './spool.ts';

export type FolderReader = Pick<Compiler, 'readPackedFolder'>;

type TarFile = SiteFile | (LargeFile & BlobSource);

const invalid = (message: string): TrueupError => new TrueupError('invalid-request', message);

type TarEntry = { name: string } & (
  | { kind: 'file'; file: TarFile }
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

async function bytesOf(chunks: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const all: Uint8Array[] = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}

/** `trueup` packs only regular files, with no time. Any other tar file has whatever was in the site's folder. */
async function readTar(
  archive: AsyncIterable<Buffer>,
  spool: Spool,
): Promise<{ entries: Map<string, TarEntry>; isFromTrueup: boolean }> {
  const entries = new Map<string, TarEntry>();
  const tar = extract();
  // An error on the way destroys `tar` with it, which ends the loop below.
  pipeline(Readable.from(archive), tar, () => {});
  let room: number = limits.uploadMemoryBytes;
  const keep = async (chunks: AsyncIterable<Uint8Array>, size: number, executable: boolean): Promise<TarFile> => {
    if (size > limits.uploadedFileMemoryBytes || size > room) return { ...(await spool.add(chunks, size)), executable };
    room -= size;
    return { bytes: await bytesOf(chunks), executable };
  };
  const pathOf = (name: string): string =>
    name
      .split('/')
      .filter((part) => part !== '' && part !== '.')
      .join('/');
  let isFromTrueup = true;
  for await (const packed of tar) {
    const { name, type, linkname, mode = 0, mtime, size = 0 } = packed.header;
    const path = pathOf(name);
    if (path.split('/').includes('..')) throw invalid(`${quote(name)} in the tar file lies outside the site.`);
    isFromTrueup &&= type === 'file' && mtime?.getTime() === 0;
    let entry: TarEntry = { name, kind: type === 'directory' ? 'folder' : 'other' };
    if (type === 'file')
      entry = { name, kind: 'file', file: await keep(packed as AsyncIterable<Uint8Array>, size, (mode & 0o111) !== 0) };
    else for await (const _chunk of packed);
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

/** Sends the compiler the declarations, and no other content. */
function readFolder(entries: Map<string, TarEntry>, compiler: FolderReader): Promise<FolderReading> {
  const [declarations, kinds] = [new Map<string, SiteFile>(), new Map<string, PackedEntry>()];
  for (const [path, entry] of entries) {
    kinds.set(path, entry.kind === 'symlink' ? entry : { kind: entry.kind });
    if (entry.kind === 'file' && entry.file.bytes && roleOf(path) === 'declarations')
      declarations.set(path, entry.file);
  }
  return compiler.readPackedFolder(declarations, kinds);
}

/** Brings back the spooled files that compiling reads. YAML past its limit stays, as the check refuses it by its size. */
async function readBack(entries: Map<string, TarEntry>): Promise<void> {
  // Hard links are one file under several names.
  const read = new Map<TarFile, SiteFile>();
  let yamlBytes = 0;
  for (const [path, entry] of [...entries].sort(([a], [b]) => compareText(a, b))) {
    if (entry.kind !== 'file') continue;
    const { file } = entry;
    const isYaml = roleOf(path) === 'declarations';
    if (isYaml) yamlBytes += file.bytes ? file.bytes.length : file.size;
    if (file.bytes || !needsBytes(path, file.size) || (isYaml && yamlBytes > limits.siteYamlBytes)) continue;
    const whole = read.get(file) ?? { bytes: await file.read(0, file.size), executable: file.executable };
    read.set(file, whole);
    entries.set(path, { ...entry, file: whole });
  }
}

/** The site in a tar file. */
export async function untar(
  archive: AsyncIterable<Buffer>,
  spool: Spool,
  compiler: FolderReader,
): Promise<UploadedSite> {
  const { entries, isFromTrueup } = await readTar(archive, spool);
  await readBack(entries);
  const files = new Map([...entries].flatMap(([path, entry]) => (entry.kind === 'file' ? [[path, entry.file]] : [])));
  // `trueup` has chosen what to send, and has listed the rest, unless it is too old to do so.
  const folder = isFromTrueup ? undefined : await readFolder(entries, compiler);
  const site = new Map<string, TarFile>();
  for (const [path, entry] of entries) {
    const isExact = path.startsWith('files/') && (folder?.exact.has(path) ?? files.has(listingPath));
    if (entry.kind === 'folder' || (isHidden(path) && !isExact)) continue;
    if (entry.kind === 'symlink' && isExact && (isHidden(path) || !folder?.followed.has(path))) continue;
    if (entry.kind !== 'file') {
      throw invalid(`${quote(entry.name)} in the tar file is not a regular file. Pack the site with "tar -h".`);
    }
    if (roleOf(path) !== 'ignored' || isExact) site.set(path, entry.file);
  }
  if (site.size > limits.siteFiles)
    throw new TrueupError('too-large', `A site can have ${limits.siteFiles} files at most.`);
  const isFromOlderTrueup = isFromTrueup && !site.has(listingPath) && needsListing(site);
  const listing = folder ? listingFor(site, folder.listing) : isFromOlderTrueup && unknownListing;
  return listing ? site.set(listingPath, listing) : site;
}

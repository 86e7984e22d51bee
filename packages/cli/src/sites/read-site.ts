// The language touches no disk, so the CLI reads a site's folder for it. `site-problems.ts` maps the places in the language's
// messages back to the path that the user typed.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import {
  closeSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  type Stats,
  statSync,
} from 'node:fs';
import path from 'node:path';
import { listingFor, SourceTrees } from '@trueup/language/parse/source-trees';
import { needsBytes } from '@trueup/language/site/revision-files';
import { type LargeFile, roleOf, type SiteFile } from '@trueup/language/site/site-files';
import { isHidden, listingName, listingPath, type TreeListing } from '@trueup/language/site/tree-listing';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { BlobRef } from '@trueup/shared/protocol/catalog';

export interface FileOnDisk extends LargeFile {
  realPath: string;
}

/** A site whose large files stay where they are, and are read again by whoever needs their content. */
export type LocalSite = ReadonlyMap<string, SiteFile | FileOnDisk>;

const causes: Record<string, string> = {
  ENOENT: "it doesn't exist, or is a link to something that doesn't",
  ENOTDIR: 'a part of that path is not a folder',
  EACCES: 'permission was denied',
  ELOOP: 'it is a link that leads back to itself',
};

function unreadable(location: string, cause: string): TrueupError {
  return new TrueupError('site-unreadable', `Can't read ${location}: ${cause}.`);
}

function reading<Result>(location: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw unreadable(location, causes[codeOf(error) ?? ''] ?? messageOf(error));
  }
}

function statIfThere(location: string): Stats | undefined {
  try {
    return statSync(location);
  } catch {
    return undefined;
  }
}

function measure(location: string): BlobRef {
  const [fd, piece, hash] = [openSync(location, 'r'), Buffer.allocUnsafe(256 * 1024), createHash('sha256')];
  try {
    let size = 0;
    for (let length = readSync(fd, piece); length > 0; length = readSync(fd, piece)) {
      hash.update(piece.subarray(0, length));
      size += length;
    }
    return { digest: hash.digest('hex'), size };
  } finally {
    closeSync(fd);
  }
}

class SiteWalk {
  readonly files = new Map<string, SiteFile | FileOnDisk>();
  private bytes = 0;
  private entries = 0;

  /** `above` holds the folders that led here, so that a link back to one of them is noticed. */
  enter(location: string, above: Stats[]): { names: string[]; chain: Stats[] } {
    const stats = reading(location, () => statSync(location));
    if (above.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) {
      throw unreadable(location, 'it is a link to a folder that contains it');
    }
    if (above.length > limits.siteDepth) throw unreadable(location, `it lies over ${limits.siteDepth} folders deep`);
    return { names: reading(location, () => readdirSync(location)).sort(compareText), chain: [...above, stats] };
  }

  count(folder: string): void {
    if (++this.entries <= limits.siteFiles) return;
    throw new TrueupError(
      'site-too-large',
      `The site has more than ${limits.siteFiles} files and folders. The limit was passed in ${folder}.`,
    );
  }

  /** It leaves out files/, where the declarations decide what is read. */
  folder(location: string, prefix: string, above: Stats[]): void {
    const { names, chain } = this.enter(location, above);
    for (const name of names) {
      if (name.startsWith('.') || prefix + name === 'files') continue;
      this.count(location);
      const child = path.join(location, name);
      if (hasFolder(child)) this.folder(child, `${prefix}${name}/`, chain);
      else if (roleOf(prefix + name) !== 'ignored') this.file(child, prefix + name);
    }
  }

  file(location: string, name: string): void {
    const stats = reading(location, () => statSync(location));
    if (!stats.isFile()) throw unreadable(location, 'it is not a regular file');
    this.bytes += stats.size;
    if (this.bytes > limits.siteBytes) {
      throw new TrueupError(
        'site-too-large',
        `With ${location} the site passes its limit of ${limits.siteBytes} bytes. Fetch large files with "url".`,
      );
    }
    const content = reading(location, () =>
      needsBytes(name, stats.size)
        ? { bytes: readFileSync(location) }
        : { ...measure(location), realPath: path.resolve(location) },
    );
    this.files.set(name, { ...content, executable: (stats.mode & 0o100) !== 0 });
  }
}

/** Reads files/, and lists what its copied trees hold besides regular files. Paths here are below files/. */
class ContentWalk {
  readonly listing: TreeListing = { hidden: [], emptyFolders: [], links: [] };

  constructor(
    private readonly walk: SiteWalk,
    private readonly trees: SourceTrees,
  ) {}

  /** `top` is the last link that was followed on the way here. */
  folder(location: string, prefix: string, above: Stats[], top: string): void {
    const { walk, trees, listing } = this;
    const { names, chain } = walk.enter(location, above);
    const own = prefix.slice(0, -1);
    if (names.length === 0 && own !== '' && trees.mayCopy(own)) listing.emptyFolders.push(own);
    const isExact = (): boolean => trees.isExact(prefix, top);
    for (const name of names) {
      const [child, entry] = [path.join(location, name), prefix + name];
      if (entry === listingName) continue;
      if (name.startsWith('.') && !isHidden(prefix) && trees.mayCopy(entry)) listing.hidden.push(entry);
      if (name.startsWith('.') && !isExact()) continue;
      walk.count(location);
      const stats = reading(child, () => lstatSync(child));
      const isLink = stats.isSymbolicLink();
      const found = isLink ? statIfThere(child) : stats;
      if (isLink && isExact()) {
        listing.links.push([entry, targetOf(child)]);
        if (!found || isHidden(entry) || !trees.follows(entry)) continue;
      }
      if (found?.isDirectory()) this.folder(child, `${entry}/`, chain, isLink ? `${entry}/` : top);
      else walk.file(child, `files/${entry}`);
    }
  }
}

function targetOf(link: string): string {
  const target = reading(link, () => readlinkSync(link, 'buffer'));
  if (!isUtf8(target)) throw unreadable(link, 'it is a link to a name that is not UTF-8');
  return target.toString();
}

/** What can't be examined may be a folder of policies, and a site without it would take them off the fleet. */
function hasFolder(location: string): boolean {
  return reading(location, () => {
    try {
      return statSync(location).isDirectory();
    } catch (error) {
      if (['ENOENT', 'ENOTDIR', 'ELOOP'].includes(codeOf(error) ?? '')) return false;
      throw error;
    }
  });
}

async function readContent(walk: SiteWalk, site: string): Promise<void> {
  const location = path.join(site, 'files');
  const trees = await SourceTrees.of(walk.files);
  const content = new ContentWalk(walk, trees);
  if (hasFolder(location)) content.folder(location, '', [statSync(site)], '');
  const listing = listingFor(walk.files, content.listing);
  if (listing) walk.files.set(listingPath, listing);
}

/**
 * Reads a site's folder, or its one file with the files/ and templates/ beside it. Links are followed and hidden files
 * are skipped, except in the trees that a `directory` copies with `exact`.
 */
export async function readSite(location: string): Promise<LocalSite> {
  const walk = new SiteWalk();
  if (reading(location, () => statSync(location)).isDirectory()) {
    walk.folder(location, '', []);
    await readContent(walk, location);
    return new Map([...walk.files].sort(([a], [b]) => compareText(a, b)));
  }
  const [name, folder] = [path.basename(location), path.dirname(location)];
  walk.file(location, roleOf(name) === 'declarations' ? name : 'site.yaml');
  await readContent(walk, folder);
  const templates = path.join(folder, 'templates');
  if (hasFolder(templates)) walk.folder(templates, 'templates/', []);
  return walk.files;
}

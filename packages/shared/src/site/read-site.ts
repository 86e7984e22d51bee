import { readdirSync, readFileSync, type Stats, statSync } from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf, TrueupError } from '../errors.ts';
import { compareText } from '../json.ts';
import { limits } from '../limits.ts';
import { roleOf, type SiteFile, type SiteFiles } from './site-files.ts';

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

class SiteWalk {
  readonly files = new Map<string, SiteFile>();
  private bytes = 0;
  private entries = 0;

  /** `above` holds the folders that led here, so that a link back to one of them is noticed. */
  folder(location: string, prefix: string, above: Stats[]): void {
    const stats = reading(location, () => statSync(location));
    if (above.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) {
      throw unreadable(location, 'it is a link to a folder that contains it');
    }
    if (above.length > limits.siteDepth) throw unreadable(location, `it lies over ${limits.siteDepth} folders deep`);
    for (const name of reading(location, () => readdirSync(location)).sort(compareText)) {
      if (name.startsWith('.')) continue;
      if (++this.entries > limits.siteFiles) {
        throw new TrueupError(
          'site-too-large',
          `The site has more than ${limits.siteFiles} files and folders. The limit was passed in ${location}.`,
        );
      }
      const child = path.join(location, name);
      if (statIfThere(child)?.isDirectory()) this.folder(child, `${prefix}${name}/`, [...above, stats]);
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
    const bytes = reading(location, () => readFileSync(location));
    this.files.set(name, { bytes, executable: (stats.mode & 0o100) !== 0 });
  }
}

/** Reads a site's folder, or its one file with the files/ and templates/ beside it. Links are followed. */
export async function readSite(location: string): Promise<SiteFiles> {
  const walk = new SiteWalk();
  if (reading(location, () => statSync(location)).isDirectory()) {
    walk.folder(location, '', []);
    return walk.files;
  }
  const name = path.basename(location);
  walk.file(location, roleOf(name) === 'declarations' ? name : 'site.yaml');
  for (const content of ['files', 'templates']) {
    const beside = path.join(path.dirname(location), content);
    if (statIfThere(beside)?.isDirectory()) walk.folder(beside, `${content}/`, []);
  }
  return walk.files;
}

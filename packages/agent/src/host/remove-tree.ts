import { constants, lstatSync, openSync, readdirSync, readFileSync, rmdirSync, unlinkSync } from 'node:fs';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { childPath, O_PATH, type Place, withDescriptor } from './managed-paths.ts';

/** A bind mount may share its device number with its parent, but never its mount id. */
function mountOf(fd: number): string | undefined {
  return /^mnt_id:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'latin1'))?.[1];
}

/** An entry below a held folder. Its name is bytes, because not every name is UTF-8. */
export interface Entry {
  path: string;
  at: Buffer;
  /** The held folder that has it. */
  parent: number;
}

export function entryAt(place: Place): Entry {
  return { path: place.path, at: Buffer.from(place.at), parent: place.paths.heldFolder(place.folder).fd };
}

const hold = (entry: Entry, flags = 0): number => openSync(entry.at, O_PATH | constants.O_NOFOLLOW | flags);

export function isMountPoint(entry: Entry): boolean {
  return withDescriptor(hold(entry), (fd) => mountOf(fd) !== mountOf(entry.parent));
}

/** Holds the folder open while `visit` runs, so that nothing below it is reached through a link. */
export function visitEntries(folder: Entry, visit: (entry: Entry, isFolder: boolean) => void): void {
  withDescriptor(hold(folder, constants.O_DIRECTORY), (fd) => {
    const prefix = Buffer.from(`/proc/self/fd/${fd}/`);
    for (const name of readdirSync(prefix, 'buffer')) {
      const at = Buffer.concat([prefix, name]);
      const stats = lstatSync(at, { throwIfNoEntry: false });
      if (stats) visit({ path: childPath(folder.path, name.toString()), at, parent: fd }, stats.isDirectory());
    }
  });
}

export function removeEntry(entry: Entry, isFolder: boolean): void {
  try {
    if (!isFolder) {
      unlinkSync(entry.at);
      return;
    }
    if (isMountPoint(entry)) throw new TrueupError('mount-point', `${entry.path} is a mount point. Unmount it first.`);
    visitEntries(entry, removeEntry);
    rmdirSync(entry.at);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
}

/** Removes whatever is there, with all below it. It follows no link and enters no mount. */
export function removeTree(place: Place): void {
  if (place.path === '/') throw new TrueupError('root-path', "/ can't be removed.");
  const stats = place.stat();
  if (!stats) return;
  try {
    removeEntry(entryAt(place), stats.isDirectory());
  } finally {
    if (stats.isDirectory()) place.paths.release();
    place.paths.changedFolders.add(place.folder);
  }
}

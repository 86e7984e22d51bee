import { closeSync, constants, lstatSync, openSync, readdirSync, readFileSync, rmdirSync, unlinkSync } from 'node:fs';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { decodeName } from './file-names.ts';
import { childPath, O_PATH, type Place, withDescriptor } from './managed-paths.ts';

/** A bind mount may share its device number with its parent, but never its mount id. */
function mountOf(fd: number): string | undefined {
  return /^mnt_id:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'latin1'))?.[1];
}

/** An entry below an open folder. Its name is bytes, because not every name is UTF-8. */
export interface Entry {
  path: string;
  at: Buffer;
  /** The open folder that has it. */
  parent: number;
  isFolder: boolean;
}

export function entryAt(place: Place): Entry {
  const isFolder = place.stat()?.isDirectory() ?? false;
  return { path: place.path, at: Buffer.from(place.at), parent: place.paths.openFolder(place.folder).fd, isFolder };
}

const openEntry = (entry: Entry, flags = 0): number => openSync(entry.at, O_PATH | constants.O_NOFOLLOW | flags);

export function isMountPoint(entry: Entry): boolean {
  return withDescriptor(openEntry(entry), (fd) => mountOf(fd) !== mountOf(entry.parent));
}

/** Keeps the folder open meanwhile, so that nothing in it is reached through a link. */
export function* entriesOf(folder: Entry): Generator<Entry> {
  const fd = openEntry(folder, constants.O_DIRECTORY);
  try {
    const prefix = Buffer.from(`/proc/self/fd/${fd}/`);
    for (const found of readdirSync(prefix, 'buffer')) {
      const at = Buffer.concat([prefix, found]);
      const isFolder = lstatSync(at, { throwIfNoEntry: false })?.isDirectory();
      if (isFolder !== undefined) yield { path: childPath(folder.path, decodeName(found)), at, parent: fd, isFolder };
    }
  } finally {
    closeSync(fd);
  }
}

/** Yields after each entry, for `runPaced`. */
export function* removeEntry(entry: Entry): Generator<void> {
  try {
    if (entry.isFolder) {
      if (isMountPoint(entry))
        throw new TrueupError('mount-point', `${entry.path} is a mount point. Unmount it first.`);
      for (const child of entriesOf(entry)) yield* removeEntry(child);
      rmdirSync(entry.at);
    } else {
      unlinkSync(entry.at);
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
  yield;
}

/** As `removeTree`, for `runPaced`. */
export function* removeInSteps(place: Place): Generator<void> {
  if (place.path === '/') throw new TrueupError('root-path', "/ can't be removed.");
  if (!place.stat()) return;
  const entry = entryAt(place);
  try {
    yield* removeEntry(entry);
  } finally {
    if (entry.isFolder) place.paths.release();
    place.paths.changedFolders.add(place.folder);
  }
}

/** Removes whatever is there, with all below it. It follows no link and enters no mount. */
export function removeTree(place: Place): void {
  for (const _ of removeInSteps(place));
}

export function removeIfEmpty(place: Place): void {
  try {
    rmdirSync(place.at);
  } catch (error) {
    if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EBUSY') throw error;
  }
}

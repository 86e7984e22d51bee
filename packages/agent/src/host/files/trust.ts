import { lstatSync, type Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import { readLink } from './file-names.ts';

const ownUid = process.geteuid?.() ?? 0;

/** Longer than one step of the clock that stamps files. */
const stampMs = 20;

function isTrusted(uid: number): boolean {
  return uid === 0 || uid === ownUid;
}

/** Whether only root and the agent's own user can change what the folder holds. */
function isTrustedFolder(folder: Stats): boolean {
  return isTrusted(folder.uid) && (folder.mode & 0o022) === 0;
}

export function refusePlantedLink(path: string, link: Stats): void {
  if (isTrusted(link.uid)) return;
  throw new TrueupError(
    'unsafe-link',
    `Refused: ${path} is a symbolic link that belongs to user ${link.uid}, not to root. Remove it, or give it to root.`,
  );
}

/** A hard link to someone else's file leads out of a user's folder just as a symbolic link does. */
export function refusePlantedHardLink(path: string, file: Stats, folder: Stats): void {
  if (file.nlink === 1 || isTrustedFolder(folder) || (file.uid === folder.uid && !isTrusted(folder.uid))) return;
  throw new TrueupError(
    'unsafe-link',
    `Refused: ${path} has other hard links, and lies in a folder where another user could have put it.`,
  );
}

/**
 * Node can't read a link through a descriptor, so a folder's owner could swap links between the check and the read.
 * Moving a link changes its ctime, provided that the clock has ticked since it was last stamped.
 */
export function readTrustedLink(at: string | Buffer, path: string, link: Stats, folder: Stats): string {
  refusePlantedLink(path, link);
  if (isTrustedFolder(folder)) return readLink(at);
  if (Math.abs(Date.now() - link.ctimeMs) < stampMs)
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, stampMs);
  const target = readLink(at);
  const after = lstatSync(at);
  if (after.ino === link.ino && after.ctimeMs === link.ctimeMs && after.uid === link.uid) return target;
  throw new TrueupError('unsafe-link', `Refused: the symbolic link ${path} changed while it was read.`);
}

/** Whether someone but root and the agent's own user can change it. What the agent runs must not be so. */
export function othersCanChange({ uid, gid, mode }: Stats): boolean {
  const foreignGroup = gid !== 0 && gid !== process.getegid?.();
  return !isTrusted(uid) || (mode & 0o002) !== 0 || (foreignGroup && (mode & 0o020) !== 0);
}

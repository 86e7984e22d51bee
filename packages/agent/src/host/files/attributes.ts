import { chmodSync, chownSync, constants, fstatSync, openSync } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { describeFailure, findProgram, succeeded } from '../process/command.ts';
import { type Host, O_PATH, type Place, pathForChild, withDescriptor } from './managed-paths.ts';
import { requireFile } from './read-file.ts';

/** One that is left out is left alone. */
export interface Attributes {
  mode?: number;
  uid?: number;
  gid?: number;
}

export const permissionsOf = ({ mode }: { mode: number }): number => mode & 0o7777;

/** At no moment can anyone do what neither the old nor the new attributes allow. */
export function setAttributes(fd: number, wanted: Attributes): void {
  // Unlike fchmod, this also works on a file that was opened with O_PATH, which the agent may not be able to open.
  const byDescriptor = `/proc/self/fd/${fd}`;
  const now = fstatSync(fd);
  const { mode = permissionsOf(now), uid = now.uid, gid = now.gid } = wanted;
  const changesHands = uid !== now.uid || gid !== now.gid;
  if (changesHands) {
    if (permissionsOf(now) & ~mode) chmodSync(byDescriptor, now.mode & mode);
    chownSync(byDescriptor, uid, gid);
  }
  // A change of owner clears the setuid and setgid bits. They come back only if they were asked for.
  if (changesHands ? wanted.mode !== undefined : mode !== permissionsOf(now)) chmodSync(byDescriptor, mode);
}

/** Of a regular file or a folder, never through a link. */
export function setAttributesAt(place: Place, wanted: Attributes): void {
  withDescriptor(openSync(place.at, O_PATH | constants.O_NOFOLLOW), (fd) => {
    const stats = fstatSync(fd);
    if (!stats.isDirectory()) requireFile(place, stats);
    setAttributes(fd, wanted);
    if (!stats.isDirectory()) {
      place.paths.changedFiles.push(place);
      return;
    }
    place.paths.changedFolders.add(place.path);
    const folder = place.paths.openFolder(place.path);
    folder.stats = fstatSync(folder.fd);
  });
}

export interface AttributeCopy {
  from: number;
  to: number;
}

/**
 * Copies mode, ACLs and extended attributes (an SELinux label is one) between open files, with one process for all.
 * `cp` pairs sources and targets by name, so it gets each target under the descriptor number of its source.
 */
export async function copyAttributes(host: Host, copies: AttributeCopy[]): Promise<(TrueupError | undefined)[]> {
  if (copies.length === 0) return [];
  const sources = copies.map(({ from }) => pathForChild(from));
  // The `cp` of uutils doesn't follow the links in /proc. Where Ubuntu has uutils, it has GNU's under this name.
  const cp = findProgram('gnucp') ?? 'cp';
  const result = await host.run({
    argv: [cp, '--dereference', '--attributes-only', '--preserve=mode,xattr', ...sources, '/proc/self/fd/'],
    descriptors: new Map(copies.map(({ from, to }) => [from, to])),
    timeoutMs: limits.fileToolMs,
  });
  if (succeeded(result)) return copies.map(() => undefined);
  if (copies.length === 1) {
    const failure = describeFailure('Copying its ACLs and extended attributes', result);
    const isOtherCp = /is a non regular file|BusyBox/.test(result.stderr);
    return [new TrueupError('attributes-lost', isOtherCp ? `${failure}\nInstall GNU coreutils, for its cp.` : failure)];
  }
  const outcomes: (TrueupError | undefined)[] = [];
  for (const copy of copies) outcomes.push(...(await copyAttributes(host, [copy])));
  return outcomes;
}

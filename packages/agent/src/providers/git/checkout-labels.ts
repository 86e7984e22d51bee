// git makes a checkout's files itself, so they inherit their SELinux labels. Those that it writes get the policy's.
import { posix } from 'node:path';
import { labelNewEntries } from '../../host/files/labels.ts';
import type { ManagedPaths } from '../../host/files/managed-paths.ts';
import { hasSelinux } from '../../host/files/selinux.ts';
import { mapPaced } from '../../host/paced.ts';
import type { Checkout, Target } from './checkout.ts';

/** A path behind a user's link is not followed, and so is not labelled. */
const passOver = (): void => {};

/** Asked before a move: the files that it writes, and the folders that it makes for them. */
export async function entriesToLabel(git: Checkout, { commit }: Target): Promise<string[]> {
  if (!hasSelinux()) return [];
  const { paths, path: top } = git.place;
  const entries = new Set<string>();
  const add = (path: string): void => {
    entries.add(path);
    const folder = posix.dirname(path);
    if (!entries.has(folder) && !paths.findFolder(folder)) add(folder);
  };
  await mapPaced(await git.filesWritten(commit), (name) => add(posix.join(top, name)), passOver);
  return [...entries];
}

export async function labelWritten(paths: ManagedPaths, entries: string[]): Promise<void> {
  const note = (path: string): void => {
    const place = paths.locate(path);
    // A link that the commit brought may lead out of the checkout.
    const stats = place.path === path ? place.stat() : undefined;
    if (stats) place.noteNew(stats.isDirectory() ? 'dir' : stats.isSymbolicLink() ? 'lnk_file' : 'file');
  };
  paths.release();
  await mapPaced(entries, note, passOver);
  await labelNewEntries(paths);
}

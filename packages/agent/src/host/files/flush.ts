import { closeSync, constants, fsync, openSync } from 'node:fs';
import { promisify } from 'node:util';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { describeFailure, succeeded } from '../process/command.ts';
import { cannot } from '../system-error.ts';
import { labelNewEntries } from './labels.ts';
import { type Host, type ManagedPaths, type Place, pathForChild } from './managed-paths.ts';
import { safeOpenFlags } from './read-file.ts';

export const flushDescriptor = promisify(fsync);

/** One syncfs for the file system of each of these open files. */
export async function flushFileSystems(host: Host, fds: number[]): Promise<void> {
  const result = await host.run({ argv: ['sync', '-f', ...fds.map(pathForChild)], timeoutMs: limits.fileToolMs });
  if (!succeeded(result)) throw new TrueupError('flush-failed', describeFailure('Flushing to disk', result));
}

/** False if it can't be opened, as when its mode shuts the agent out. */
async function flushOne(place: Place): Promise<boolean> {
  let fd: number;
  try {
    fd = openSync(place.at, constants.O_RDONLY | safeOpenFlags);
  } catch {
    return false;
  }
  try {
    await flushDescriptor(fd);
    return true;
  } catch (error) {
    // A file system that has no fsync for folders says EINVAL.
    if (codeOf(error) === 'EINVAL') return false;
    throw cannot(`flush ${place.path} to disk`, error);
  } finally {
    closeSync(fd);
  }
}

async function flushWhole(paths: ManagedPaths, folders: string[]): Promise<void> {
  const byDevice = new Map<number, number>();
  try {
    for (const folder of new Set(folders)) {
      const opened = paths.findFolder(folder);
      if (opened && !byDevice.has(opened.stats.dev)) byDevice.set(opened.stats.dev, openSync(`${opened.prefix}.`, 'r'));
    }
    if (byDevice.size > 0) await flushFileSystems(paths.host, [...byDevice.values()]);
  } finally {
    for (const fd of byDevice.values()) closeSync(fd);
  }
}

/** Labels what is new, and makes what has changed durable: a few paths one by one, many by their file systems. */
export async function flush(paths: ManagedPaths): Promise<void> {
  await labelNewEntries(paths);
  const files = paths.changedFiles.splice(0);
  const folders = [...paths.changedFolders];
  paths.changedFolders.clear();
  if (files.length + folders.length <= limits.singleFlushes) {
    const places = [...files, ...folders.map((folder) => paths.locate(folder))];
    if ((await Promise.all(places.map(flushOne))).every(Boolean)) return;
  }
  await flushWhole(paths, folders.concat(files.map((file) => file.folder)));
}

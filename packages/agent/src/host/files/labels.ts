// SELinux labels for what the agent makes. The kernel labels a new entry by its folder and by the process, and knows
// nothing of the policy's rules for paths. So ~/.ssh would be closed to sshd, and /var/www to the web server. Each new
// entry is noted, and the next `flush` gives it the type that the policy has for its path. A file gets that while
// it still has its temporary name. `restorecon` could do neither that, nor stay safe in a folder that a user can change.
import { closeSync, constants, openSync } from 'node:fs';
import { posix } from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { append, groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { inChunks } from '../paced.ts';
import { describeFailure, succeeded } from '../process/command.ts';
import { type Host, type ManagedPaths, type NewEntry, O_PATH, pathForChild } from './managed-paths.ts';
import { unlabelledFolders } from './selinux.ts';

function settledFolderAbove(path: string): string {
  const folder = posix.dirname(path);
  return unlabelledFolders.has(folder) ? settledFolderAbove(folder) : folder;
}

/**
 * A tool that is missing or refuses would do so at every retry, as chcon does on a mount with `context=`. The entries then
 * keep the labels that they inherit. One that was cut short, or not started, fails the write, so that it is tried again.
 */
async function output({ run, log }: Host, argv: string[]): Promise<string> {
  const result = await run({ argv, cwd: '/', timeoutMs: limits.fileToolMs });
  if (succeeded(result)) return result.stdout;
  const failure = describeFailure(`For the SELinux label, ${argv[0]}`, result);
  if (result.status === null || result.status === 126) throw new TrueupError('label-failed', failure);
  log?.warn({}, failure);
  return '';
}

/** For a tool that prints one label for each path. A path has no type where the policy says `<<none>>`. */
async function typesFrom(host: Host, tool: string[], paths: string[]): Promise<Map<string, string | undefined>> {
  const types = new Map<string, string | undefined>();
  for (const chunk of inChunks(paths, limits.openPaths)) {
    const labels = (await output(host, [...tool, ...chunk])).split('\n');
    for (const [index, path] of chunk.entries()) types.set(path, labels[index]?.split(':')[2]);
  }
  return types;
}

const policyTypes = (host: Host, kind: NewEntry['kind'], paths: string[]) =>
  typesFrom(host, ['matchpathcon', '-n', '-m', kind], paths);

/**
 * What is made in any other folder keeps the label that it inherits. Someone has labelled that folder by hand, or its
 * file system has one label for everything, as NFS has.
 */
async function foldersThatFollowPolicy(host: Host, folders: string[]): Promise<Set<string>> {
  const [actual, wanted] = await Promise.all([
    typesFrom(host, ['stat', '--format=%C'], folders),
    policyTypes(host, 'dir', folders),
  ]);
  const follows = (folder: string): boolean => [wanted.get(folder), 'unlabeled_t'].includes(actual.get(folder) ?? '');
  return new Set(folders.filter(follows));
}

async function setType(host: Host, type: string, entries: NewEntry[]): Promise<void> {
  const fds: number[] = [];
  try {
    for (const { place } of entries) {
      // One that is gone was the temporary file of a write that failed.
      if (place.stat()) fds.push(openSync(place.at, O_PATH | constants.O_NOFOLLOW));
    }
    if (fds.length > 0) await output(host, ['chcon', `--type=${type}`, ...fds.map(pathForChild)]);
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

export async function labelNewEntries({ host, newEntries }: ManagedPaths): Promise<void> {
  const entries = newEntries.splice(0);
  if (entries.length === 0) return;
  try {
    const byFolder = groupBy(entries, ({ realPath }) => settledFolderAbove(realPath));
    const folders = await foldersThatFollowPolicy(host, [...byFolder.keys()]);
    const toLabel = [...folders].flatMap((folder) => byFolder.get(folder) ?? []);
    const byType = new Map<string, NewEntry[]>();
    for (const [kind, group] of groupBy(toLabel, (entry) => entry.kind)) {
      const types = await policyTypes(
        host,
        kind,
        group.map(({ realPath }) => realPath),
      );
      for (const entry of group) {
        const type = types.get(entry.realPath);
        if (type !== undefined) append(byType, type, entry);
      }
    }
    for (const [type, group] of byType) {
      for (const chunk of inChunks(group, limits.openPaths)) await setType(host, type, chunk);
    }
  } finally {
    for (const { realPath } of entries) unlabelledFolders.delete(realPath);
  }
}

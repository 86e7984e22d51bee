import { existsSync, realpathSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import path from 'node:path';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { describeFailure, findProgram, type RunCommand, succeeded } from '../host/process/command.ts';
import { flushPath } from '../journal/disk.ts';

export const bundleFile = 'trueup-agent.cjs';
export const nodeFile = 'node';
export const releasesHome = '/usr/local/libexec/trueup-agent';

/** An agent and the Node that runs it. */
export interface ReleaseFiles {
  bundle: string;
  node: string;
}

/**
 * `current`: the release that the unit runs. `previous`: the one before it, for as long as an upgrade is on trial.
 * `rejected`: the one that last failed its trial. `source`: the folder of the package, where upgrades arrive.
 */
export type LinkName = 'current' | 'previous' | 'rejected' | 'source';

export function filesIn(folder: string): ReleaseFiles {
  return { bundle: path.join(folder, bundleFile), node: path.join(folder, nodeFile) };
}

/** Names a release by its content. Node counts only by its size, to save hashing 100 MB at every check. */
export async function releaseOf({ bundle, node }: ReleaseFiles): Promise<string> {
  const digest = sha256(`${sha256(await fs.readFile(bundle))} ${(await fs.stat(node)).size}`);
  return `release-${digest.slice(0, 16)}`;
}

/** The installed releases. The unit runs a copy of the package's files, so the old release survives a package upgrade. */
export class Releases {
  constructor(readonly home: string) {}

  files(release: string): ReleaseFiles {
    return filesIn(path.join(this.home, release));
  }

  target(name: LinkName): Promise<string | undefined> {
    return fs.readlink(path.join(this.home, name)).catch(() => undefined);
  }

  async point(name: LinkName, target: string | undefined): Promise<void> {
    if ((await this.target(name)) === target) return;
    const link = path.join(this.home, name);
    if (target === undefined) await fs.rm(link, { force: true });
    else {
      await fs.rm(`${link}.new`, { force: true });
      await fs.symlink(target, `${link}.new`);
      await fs.rename(`${link}.new`, link);
    }
    await flushPath(this.home);
  }

  /** Copies the files in, atomically and durably, and returns the release's name. */
  async stage(source: ReleaseFiles, run: RunCommand): Promise<string> {
    const known = await releaseOf(source);
    if (existsSync(path.join(this.home, known))) return known;
    await fs.mkdir(this.home, { recursive: true, mode: 0o755 });
    const staging = await fs.mkdtemp(path.join(this.home, 'release-new-'));
    try {
      const staged = filesIn(staging);
      await fs.copyFile(source.bundle, staged.bundle);
      await copyNode(source.node, staging);
      await fs.chmod(staged.bundle, 0o644);
      await relabel(staging, run);
      for (const file of [staged.bundle, staged.node, path.join(staging, 'bin'), staging]) await flushPath(file);
      const release = await releaseOf(staged);
      await fs.rename(staging, path.join(this.home, release));
      await flushPath(this.home);
      return release;
    } finally {
      await fs.rm(staging, { recursive: true, force: true });
    }
  }

  /** Removes the releases that are neither in use nor kept for a fallback. */
  async prune(): Promise<void> {
    const kept = [await this.target('current'), await this.target('previous')];
    for (const name of await fs.readdir(this.home)) {
      if (name.startsWith('release-') && !kept.includes(name)) {
        await fs.rm(path.join(this.home, name), { recursive: true, force: true });
      }
    }
  }
}

/**
 * Under SELinux, a program's label decides whether systemd starts it as an ordinary service, or keeps it in init_t
 * where it can do nothing. Red Hat's policy and Debian's both give the right label to what lies in a folder called bin.
 * A hard link would keep the label of the place that it came from, such as /usr/lib or /tmp.
 */
async function copyNode(program: string, folder: string): Promise<void> {
  const copy = path.join('bin', nodeFile);
  await fs.mkdir(path.join(folder, 'bin'));
  await fs.copyFile(program, path.join(folder, copy), fs.constants.COPYFILE_FICLONE);
  await fs.chmod(path.join(folder, copy), 0o755);
  await fs.symlink(copy, filesIn(folder).node);
}

/** A new file has the label of its folder, until restorecon gives it that of its path. It comes with SELinux. */
async function relabel(folder: string, run: RunCommand): Promise<void> {
  const restorecon = findProgram('restorecon');
  if (!restorecon) return;
  const result = await run({ argv: [restorecon, '-R', folder], timeoutMs: 120_000 });
  if (!succeeded(result)) throw new TrueupError('relabel-failed', describeFailure('restorecon', result));
}

/** The file that this agent was loaded from. Only the bundle, which is CommonJS, has one. */
export function ownBundle(): string | undefined {
  return typeof __filename === 'string' ? realpathSync(__filename) : undefined;
}

/** The installed release that this process runs, if systemd started it as the service. */
export function ownRelease(): string | undefined {
  const folder = path.dirname(ownBundle() ?? '');
  return process.env.INVOCATION_ID && path.dirname(folder) === releasesHome ? path.basename(folder) : undefined;
}

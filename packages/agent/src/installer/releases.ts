import { existsSync, realpathSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import path from 'node:path';
import { sha256 } from '@trueup/shared/digest';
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
  async stage(source: ReleaseFiles): Promise<string> {
    const known = await releaseOf(source);
    if (existsSync(path.join(this.home, known))) return known;
    await fs.mkdir(this.home, { recursive: true, mode: 0o755 });
    const staging = await fs.mkdtemp(path.join(this.home, 'release-new-'));
    try {
      const staged = filesIn(staging);
      await fs.copyFile(source.bundle, staged.bundle);
      await linkOrCopy(await fs.realpath(source.node), staged.node);
      await fs.chmod(staged.bundle, 0o644);
      for (const file of [staged.bundle, staged.node, staging]) await flushPath(file);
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

/** Linux forbids writing to a running program, so a hard link is as safe as a copy, unless another user can change it. */
async function linkOrCopy(program: string, destination: string): Promise<void> {
  const copy = async (): Promise<void> => {
    await fs.copyFile(program, destination);
    await fs.chmod(destination, 0o755);
  };
  const { uid, mode } = await fs.stat(program);
  await (uid === process.geteuid?.() && (mode & 0o022) === 0 ? fs.link(program, destination).catch(copy) : copy());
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

import { existsSync, mkdtempSync, realpathSync, rmSync, statSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';

export interface Folders {
  /** It may not exist yet. */
  root: string;
  stateDir: string;
}

/** The real path of a folder that may be missing. */
function realFolder(folder: string): string {
  return existsSync(folder) ? realpathSync(folder) : path.join(realFolder(path.dirname(folder)), path.basename(folder));
}

/** The state lies under the root by default, so that what was run once there is forgotten together with it. */
export function findFolders({ root = '/', stateDir }: { root?: string; stateDir?: string }): Folders {
  if (root === '' || (existsSync(root) && !statSync(root).isDirectory())) {
    throw new TrueupError('invalid-root', `--root must name a folder, and "${root}" is none.`);
  }
  const realRoot = realFolder(path.resolve(root));
  const usual =
    realRoot === '/' && process.geteuid?.() !== 0
      ? path.join(homedir(), '.local/state/trueup')
      : path.join(realRoot, 'var/lib/trueup-local');
  return { root: realRoot, stateDir: realFolder(path.resolve(stateDir || usual)) };
}

/** A check must not make a missing root, so an empty folder elsewhere stands in for it. */
export async function withRoot<Result>(
  root: string,
  check: boolean,
  work: (root: string) => Promise<Result>,
): Promise<Result> {
  if (!check || existsSync(root)) return work(root);
  const standIn = mkdtempSync(path.join(tmpdir(), 'trueup-check-'));
  return work(standIn).finally(() => rmSync(standIn, { recursive: true, force: true }));
}

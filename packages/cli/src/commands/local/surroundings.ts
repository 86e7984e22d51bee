import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, statSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { systemReason } from '../../terminal/wording.ts';

export interface Place {
  /** It may not exist yet. */
  root: string;
  stateDir: string;
}

/** The real path of a folder that may be missing. */
function realFolder(folder: string): string {
  return existsSync(folder) ? realpathSync(folder) : path.join(realFolder(path.dirname(folder)), path.basename(folder));
}

/** The state lies under the root by default, so that what was run once there is forgotten together with it. */
export function findPlace({ root = '/', stateDir }: { root?: string; stateDir?: string }): Place {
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

export function readSecrets(files: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(files).map(([name, file]) => {
      try {
        return [name, new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(readFileSync(file))];
      } catch (error) {
        // The path isn't repeated: a user may have typed the secret itself in its place.
        const reason = error instanceof TypeError ? 'it is not UTF-8 text' : systemReason(error);
        throw new TrueupError('secret-unreadable', `Can't read the file that --secret names for ${name}: ${reason}.`);
      }
    }),
  );
}

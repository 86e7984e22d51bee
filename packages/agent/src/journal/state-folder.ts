import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import path from 'node:path';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';
import { findProgram } from '../host/process/command.ts';

export const journalFolder = (stateDir: string): string => path.join(stateDir, 'journal');
export const blobFolder = (stateDir: string): string => path.join(stateDir, 'blobs');

function openLockFile(stateDir: string): number {
  try {
    for (const folder of [stateDir, journalFolder(stateDir), blobFolder(stateDir)]) {
      makeFolders(folder, 0o700);
    }
    return openSync(path.join(stateDir, 'lock'), 'a', 0o600);
  } catch (cause) {
    throw new TrueupError(
      'state-unwritable',
      `The state folder ${stateDir} can't be written (${messageOf(cause)}). Choose another with --state-dir.`,
      { cause },
    );
  }
}

/**
 * Makes the state folder and takes it for this process, until the returned function is called or the process ends.
 * Node has no flock(2), but a lock that flock(1) takes on an inherited descriptor stays with that descriptor.
 */
export function claimStateFolder(stateDir: string): () => void {
  const fd = openLockFile(stateDir);
  const { status, error, stderr } = spawnSync(findProgram('flock') ?? 'flock', ['-n', '3'], {
    stdio: ['ignore', 'ignore', 'pipe', fd],
    encoding: 'utf8',
  });
  if (status === 0) return () => closeSync(fd);
  closeSync(fd);
  if (status === 1 && !stderr) {
    throw new TrueupError('state-locked', `Another Trueup process is using the state folder ${stateDir}.`);
  }
  const reason = error ? messageOf(error) : stderr.trim();
  throw new TrueupError('state-unwritable', `The state folder ${stateDir} can't be locked with flock: ${reason}`);
}

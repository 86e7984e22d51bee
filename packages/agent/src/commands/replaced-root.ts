// By default the state folder lies under --root, and so it moves away when someone renames the root and makes it anew.
// The agent then stops, fetches its state back from where that went, and starts again.
import { closeSync, existsSync, openSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { type Clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { makeFolders } from '@trueup/shared/make-folders';
import { flushFileSystems } from '../host/files/flush.ts';
import { folderIdentity } from '../host/files/folder-identity.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';
import { createRunCommand } from '../host/run-command.ts';
import { identityPath } from '../identity/identity-file.ts';
import { folderDisk } from '../journal/disk.ts';
import { copyMarkName } from '../journal/journal.ts';
import { journalFolder } from '../journal/state-folder.ts';
import type { Place } from './place.ts';

const pollMs = 3000;

/** Durable when it resolves. */
async function copyInto(stateDir: string, paths: string[]): Promise<void> {
  const host = { root: '/', run: createRunCommand({ root: '/' }) };
  makeFolders(stateDir, 0o700);
  const result = await host.run({
    argv: ['cp', '--archive', '--', ...paths, stateDir],
    timeoutMs: limits.systemToolMs,
  });
  if (!succeeded(result)) {
    throw new TrueupError('state-unwritable', describeFailure(`Copying the state folder back to ${stateDir}`, result));
  }
  const fd = openSync(stateDir, 'r');
  await flushFileSystems(host, [fd]).finally(() => closeSync(fd));
}

/** Any other root is not held open, so that it can be unmounted. */
export const holdsState = ({ root, stateDir }: Place): boolean =>
  root !== '/' && realpathSync(stateDir).startsWith(`${root}/`);

/** Keeps the root and the state folder open, so that both can be found wherever they are moved. */
export class HeldPlace {
  readonly #root: number;
  readonly #state: number;

  constructor(private readonly place: Place) {
    this.#root = openSync(place.root, 'r');
    this.#state = openSync(place.stateDir, 'r');
  }

  /** True once a new root is there and the state folder has gone with the old one. False if the signal aborts first. */
  async untilReplaced(clock: Clock, signal: AbortSignal): Promise<boolean> {
    while (!signal.aborted && !this.#isReplaced()) await sleep(clock, pollMs, signal);
    return !signal.aborted;
  }

  /** A new root that has state of its own keeps it. If it is a copy of the old one, the agent may have written to it since. */
  async fetchState(): Promise<void> {
    const { stateDir } = this.place;
    const journal = journalFolder(stateDir);
    // An earlier copy lacks the runs that the host has begun since, and the mark keeps them from starting again.
    if (existsSync(journal)) return folderDisk(journal).replace(copyMarkName, '');
    if (existsSync(identityPath(stateDir))) return;
    const moved = this.#movedState();
    const identity = identityPath(moved);
    const entries = readdirSync(moved).map((name) => join(moved, name));
    // The identity goes last. With it and no journal, as after a full disk, every run-once command would run again.
    await copyInto(
      stateDir,
      [...new Set([journalFolder(moved), ...entries])].filter((path) => path !== identity),
    );
    await copyInto(stateDir, [identity]);
  }

  release(): void {
    closeSync(this.#root);
    closeSync(this.#state);
  }

  #movedState(): string {
    return readlinkSync(`/proc/self/fd/${this.#state}`);
  }

  #isReplaced(): boolean {
    const { root, stateDir } = this.place;
    const held = (fd: number): string | undefined => folderIdentity(`/proc/self/fd/${fd}`);
    if ([undefined, held(this.#root)].includes(folderIdentity(root))) return false;
    // One that was deleted is lost, which the agent reports.
    return folderIdentity(stateDir) !== held(this.#state) && folderIdentity(this.#movedState()) === held(this.#state);
  }
}

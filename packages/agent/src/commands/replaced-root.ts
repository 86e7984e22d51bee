// By default the state folder lies under --root, and so it moves away when someone renames the root and makes it anew.
// The agent then stops, fetches its state back from where that went, and starts again.
import { closeSync, existsSync, openSync, readlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { makeFolders } from '@trueup/shared/make-folders';
import { flushFileSystems } from '../host/files/flush.ts';
import { folderIdentity } from '../host/files/folder-identity.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';
import { createRunCommand } from '../host/run-command.ts';
import { identityPath } from '../identity/identity-file.ts';
import { journalFolder } from '../journal/state-folder.ts';
import type { Place } from './place.ts';

const pollMs = 1000;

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
    if ([identityPath(stateDir), journalFolder(stateDir)].some((path) => existsSync(path))) return;
    const host = { root: '/', run: createRunCommand({ root: '/' }) };
    makeFolders(dirname(stateDir));
    const argv = ['cp', '--archive', '--no-target-directory', '--', this.#movedState(), stateDir];
    const result = await host.run({ argv, timeoutMs: limits.systemToolMs });
    if (!succeeded(result)) {
      throw new TrueupError(
        'state-unwritable',
        describeFailure(`Copying the state folder back to ${stateDir}`, result),
      );
    }
    const fd = openSync(stateDir, 'r');
    await flushFileSystems(host, [fd]).finally(() => closeSync(fd));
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

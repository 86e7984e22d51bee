import { existsSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { systemClock } from '@trueup/shared/clock';
import { randomId } from '@trueup/shared/digest';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import { makeFolders } from '@trueup/shared/make-folders';
import { childPath, type Host, ManagedPaths } from '../host/files/managed-paths.ts';
import { powerOf, readBootId } from '../host/power.ts';
import { pidFilesIn } from '../host/process/orphans.ts';
import { createRunCommand } from '../host/run-command.ts';
import { BlobStore } from '../journal/blob-store.ts';
import { folderDisk } from '../journal/disk.ts';
import { blobFolder, claimStateFolder, journalFolder } from '../journal/state-folder.ts';
import { builtInProviders } from '../providers/built-in.ts';
import { customProviderFactory } from '../providers/custom/custom-provider.ts';
import { PathWatcher } from '../watchers/path-watcher.ts';
import type { EnforcementOptions } from './enforcement.ts';
import type { Enforcer } from './enforcer.ts';
import { type EngineOptions, openEngine } from './engine.ts';
import type { MakeCustomProvider } from './plan/provider-registry.ts';

interface RealMachine {
  stateDir: string;
  /** `/`, or the folder given as --root. */
  root: string;
  log: Log;
  /** Default: a random one, which the journal keeps. */
  digestKey?: string;
  /** Without it, and under --root, nothing can reboot the machine. */
  mayReboot?: boolean;
}

const realFolderOf = (folder: string): string => (existsSync(folder) ? realpathSync(folder) : path.resolve(folder));

export function makeRoot(root: string): void {
  try {
    makeFolders(root);
  } catch (cause) {
    throw new TrueupError('root-unusable', `The root ${root} can't be used: ${messageOf(cause)}`, { cause });
  }
}

/** A path that can't be followed stays as it is: its own resource fails for that, and says why. */
function withoutLinks(host: Host, names: string[]): string[] {
  const paths = new ManagedPaths(host);
  const folders = new Map<string, string>();
  const realFolder = (folder: string): string => {
    try {
      return paths.locate(childPath(folder, 'entry')).folder;
    } catch {
      return folder;
    } finally {
      paths.release();
    }
  };
  return names.map((name) => {
    const folder = path.dirname(name);
    if (!folders.has(folder)) folders.set(folder, realFolder(folder));
    return childPath(folders.get(folder) ?? folder, path.basename(name));
  });
}

/** This machine's disk, clock, commands and providers. */
export function onRealMachine(
  machine: RealMachine,
): EnforcementOptions & { machine: { blobs: BlobStore }; customProvider: MakeCustomProvider } {
  const root = realFolderOf(machine.root);
  const stateDir = realFolderOf(machine.stateDir);
  const run = createRunCommand({ root });
  return {
    disk: folderDisk(journalFolder(stateDir)),
    clock: systemClock,
    log: machine.log,
    providers: builtInProviders,
    customProvider: customProviderFactory(),
    machine: {
      root,
      stateDir,
      run,
      blobs: new BlobStore(blobFolder(stateDir), createRunCommand({ root: '/' })),
      pidFiles: pidFilesIn(stateDir),
      boot: readBootId(root),
      power: machine.mayReboot ? powerOf({ root, run }) : undefined,
      withoutLinks: (names) => withoutLinks({ root, run }, names),
    },
    digestKey: machine.digestKey ?? randomId() + randomId(),
  };
}

/** The engine of a running agent. It has the state folder to itself until it is stopped. */
export async function openMachineEngine(
  options: RealMachine & Pick<EngineOptions, 'fullCheckMs' | 'passive' | 'asksFirst'>,
): Promise<{ engine: Enforcer; blobs: BlobStore }> {
  const { fullCheckMs, passive, asksFirst } = options;
  const release = claimStateFolder(options.stateDir);
  try {
    if (!passive) makeRoot(options.root);
    const real = onRealMachine(options);
    const watcher = new PathWatcher(real.machine.root);
    const engine = await openEngine({ ...real, watcher, fullCheckMs, passive, asksFirst, onStop: release });
    return { engine, blobs: real.machine.blobs };
  } catch (error) {
    release();
    throw error;
  }
}

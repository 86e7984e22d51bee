import type { BlobStore } from '../journal/blob-store.ts';
import { claimStateFolder } from '../journal/state-folder.ts';
import { PathWatcher } from '../watchers/path-watcher.ts';
import type { Enforcer } from './enforcer.ts';
import { type EngineOptions, openEngine } from './engine.ts';
import { makeRoot, onRealMachine, type RealMachine } from './real-machine.ts';

export type MachineEngineOptions = RealMachine & Pick<EngineOptions, 'fullCheckMs' | 'passive'>;

/** The engine of a running agent. It has the state folder to itself until it is stopped. */
export async function openMachineEngine(
  options: MachineEngineOptions,
): Promise<{ engine: Enforcer; blobs: BlobStore }> {
  const { fullCheckMs, passive } = options;
  const release = claimStateFolder(options.stateDir);
  try {
    if (!passive) makeRoot(options.root);
    const real = onRealMachine(options);
    const watcher = new PathWatcher(real.machine.root);
    const engine = await openEngine({ ...real, watcher, fullCheckMs, passive, onStop: release });
    return { engine, blobs: real.machine.blobs };
  } catch (error) {
    release();
    throw error;
  }
}

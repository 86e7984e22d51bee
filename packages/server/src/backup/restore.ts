// A backup is every row of the store as of one moment, with the master key (backup-file.ts). A restore loads the rows
// into an empty database in the backup's own format, migrates that, and marks every host as ahead, all in one transaction.
// Moving a store from SQLite to PostgreSQL (move-store.ts) loads the same way, and loses no history.

import { createReadStream, statSync } from 'node:fs';
import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { DataFolder } from '../common/data-folder.ts';
import { pauseAfterRestore } from '../rollouts/control-rollout.ts';
import type { RunRepositories } from '../runs/run-edit.ts';
import { endRunsAfterRestore } from '../runs/stop.ts';
import { openBackend } from '../store/backends/open-backend.ts';
import { loadStore, type StoreCopy } from '../store/load-store.ts';
import { refuseNewerFormat } from '../store/migrations/migrations.ts';
import type { Tx } from '../store/store.ts';
import { skipPastTimes } from '../tasks/schedules.ts';
import { readBackup } from './backup-file.ts';
import { markedAsUnfinished } from './unfinished-load.ts';

export interface RestoreOptions {
  file: string;
  dataDir: string;
  database?: string | undefined;
}

export interface Restored {
  backedUpAt: string;
  hosts: number;
  /** Namespaces whose rollout was open, and is now paused. */
  pausedRollouts: string[];
}

/** Whatever happened after the backup is lost, so nothing goes to any host until an operator says so. */
export async function markRestored(
  tx: Tx<'hosts' | 'settings' | 'rollouts' | 'audit' | RunRepositories>,
): Promise<{ hosts: number; pausedRollouts: string[] }> {
  await tx.settings.set('restored', true);
  // A host that was away when the backup was made may have come back since.
  await tx.settings.set('uptime', []);
  const names = await tx.hosts.names();
  await tx.hosts.editEach(names, (host) => {
    host.ahead = { unknownHost: false, ...host.ahead, resync: false };
    // Its readers may have been told otherwise since.
    if (host.drain) host.drain.isComplete = false;
  });
  const running = await tx.rollouts.inState('running');
  for (const rollout of running) await pauseAfterRestore(tx, rollout);
  await endRunsAfterRestore(tx);
  await skipPastTimes(tx);
  tx.events.push({ type: 'store.restored', message: 'The store was restored from a backup.' });
  return { hosts: names.length, pausedRollouts: [...new Set(running.map(({ namespace }) => namespace))] };
}

async function describeRestored(tx: Tx<'hosts' | 'rollouts'>): Promise<Omit<Restored, 'backedUpAt'>> {
  const paused = (await tx.rollouts.inState('paused')).map(({ namespace }) => namespace);
  return { hosts: (await tx.hosts.names()).length, pausedRollouts: [...new Set(paused)] };
}

function refuseToOverwrite(folder: DataFolder, masterKey: Buffer): void {
  const hasOtherKey = folder.masterKey()?.equals(masterKey) === false;
  if (!folder.hasStore() && !hasOtherKey) return;
  const file = hasOtherKey ? folder.masterKeyFile : folder.storeFile;
  throw new TrueupError('store-exists', `${file} exists, and is never overwritten. Name an empty --data-dir.`);
}

async function loadInto(
  folder: DataFolder,
  database: string | undefined,
  copy: StoreCopy,
  masterKey: Buffer,
): Promise<Omit<Restored, 'backedUpAt'>> {
  folder.removeDraftStore();
  // A server must never find a store that is half restored.
  const backend = await openBackend(folder.draftStoreFile, database, systemClock);
  try {
    const restored = await loadStore(backend, copy, systemClock.now(), async (tx, isLoadedAlready) => {
      folder.writeMasterKey(masterKey);
      return isLoadedAlready ? describeRestored(tx) : markRestored(tx);
    }).finally(() => backend.close());
    if (database === undefined) folder.adoptDraftStore();
    return restored;
  } finally {
    folder.removeDraftStore();
  }
}

async function load({ file, dataDir, database }: RestoreOptions): Promise<Restored> {
  const bytes = createReadStream(file);
  try {
    const { header, rows } = await readBackup(file, bytes);
    const { format, createdAt } = header;
    refuseNewerFormat(format, file);
    const masterKey = Buffer.from(header.masterKey, 'base64');
    const folder = new DataFolder(dataDir);
    refuseToOverwrite(folder, masterKey);
    const restored = await markedAsUnfinished(folder, 'restore', (id) =>
      loadInto(folder, database, { id: `${id} ${createdAt}`, format, rows }, masterKey),
    );
    return { backedUpAt: createdAt, ...restored };
  } finally {
    bytes.destroy();
  }
}

async function checkWhole(file: string): Promise<void> {
  const { rows } = await readBackup(file, createReadStream(file));
  while (!(await rows.next()).done);
}

export async function restore(options: RestoreOptions): Promise<Restored> {
  try {
    return await load(options);
  } catch (error) {
    // Damage can trip the database before the checksum at the end of the file shows it.
    if (!(error instanceof TrueupError) && statSync(options.file).isFile()) await checkWhole(options.file);
    throw error;
  }
}

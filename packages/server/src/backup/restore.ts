import { createReadStream, statSync } from 'node:fs';
import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { silentLog } from '@trueup/shared/log';
import { DataFolder } from '../common/data-folder.ts';
import { markRestored } from '../sessions/lost-history.ts';
import { refuseNewerFormat } from '../store/migrations.ts';
import { openBackend } from '../store/open-backend.ts';
import { readBackup } from './backup-file.ts';
import { loadStore } from './load-store.ts';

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

function refuseToOverwrite(folder: DataFolder, masterKey: Buffer): void {
  const hasOtherKey = folder.masterKey()?.equals(masterKey) === false;
  if (!folder.hasStore() && !hasOtherKey) return;
  const file = hasOtherKey ? folder.masterKeyFile : folder.storeFile;
  throw new TrueupError('store-exists', `${file} exists, and is never overwritten. Name an empty --data-dir.`);
}

async function load({ file, dataDir, database }: RestoreOptions): Promise<Restored> {
  const bytes = createReadStream(file);
  try {
    const { header, rows } = await readBackup(file, bytes);
    refuseNewerFormat(header.format, file);
    const masterKey = Buffer.from(header.masterKey, 'base64');
    const folder = new DataFolder(dataDir);
    refuseToOverwrite(folder, masterKey);
    folder.removeDraftStore();
    // A server must never find a store that is half restored.
    const backend = await openBackend(folder.draftStoreFile, database, systemClock, silentLog);
    try {
      const restored = await loadStore(backend, { format: header.format, rows }, systemClock.now(), (tx) => {
        folder.writeMasterKey(masterKey);
        return markRestored(tx);
      }).finally(() => backend.close());
      if (database === undefined) folder.adoptDraftStore();
      return { backedUpAt: header.createdAt, ...restored };
    } finally {
      folder.removeDraftStore();
    }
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

import { codeOf, TrueupError } from '@trueup/shared/errors';
import type { DataFolder } from '../common/data-folder.ts';
import { Vault } from '../common/vault.ts';
import type { Backend } from '../store/backends/backend.ts';
import { hasAuthorities } from '../store/store.ts';

function missingKey({ masterKeyFile }: DataFolder): TrueupError {
  return new TrueupError(
    'missing-master-key',
    `The store was made with a key that is not here. Copy master.key from the data folder of the server that made it to ${masterKeyFile}.`,
  );
}

/** A key is made only for a store that has sealed nothing yet. */
async function keyFor(folder: DataFolder, backend: Backend): Promise<{ key: Buffer; isNew: boolean }> {
  const key = folder.masterKey();
  if (key) return { key, isNew: false };
  if (await hasAuthorities(backend)) {
    throw missingKey(folder);
  }
  return { key: folder.writeMasterKey(), isNew: true };
}

/** Runs `open`, which takes over the backend, with the folder's key. */
export async function withMasterKey<Result>(
  folder: DataFolder,
  backend: Backend,
  open: (vault: Vault) => Promise<Result>,
): Promise<Result> {
  const { key, isNew } = await keyFor(folder, backend).catch(async (error: unknown) => {
    await backend.close();
    throw error;
  });
  try {
    return await open(new Vault(key));
  } catch (error) {
    if (!isNew || codeOf(error) !== 'wrong-master-key') throw error;
    // Two servers started on an empty database at once, and the other's key won.
    folder.removeMasterKey();
    throw missingKey(folder);
  }
}

import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { restore } from '@trueup/server/backup/restore';
import { expect } from 'vitest';
import { startServerInProcess } from './server-in-process.ts';
import { temporaryFolder } from './temporary-folder.ts';
import { databaseOfTest } from './with-postgres.ts';

export async function backUp(server): Promise<string> {
  const saved = path.join(temporaryFolder(), 'backup.gz');
  writeFileSync(saved, (await server.api.send('POST /backups')).bytes);
  return saved;
}

/** Stops the server, and starts one from the backup at the same address. */
export async function restoreInPlaceOf(server, saved: string) {
  await server.stop();
  const dataDir = temporaryFolder();
  await restore({ file: saved, dataDir, database: await databaseOfTest(dataDir) });
  return startServerInProcess({ dataDir, listen: new URL(server.config.url).host });
}

export const hostNames = async (server) => (await server.status()).map(({ name }) => name);

/** Resolves once the server has stored that the scripted host is gone. */
export async function goOffline(server, host) {
  await host.disconnect();
  await expect
    .poll(async () => (await server.status()).some((each) => each.name === host.name && each.connected))
    .toBe(false);
}

import { open, rename, rm } from 'node:fs/promises';
import path from 'node:path';
import { makeFolders } from '@trueup/shared/make-folders';
import { flushPath } from './disk.ts';

/** Replaces one of the agent's own files, atomically and durably. The folder of a private file is made private. */
export async function writeOwnFile(file: string, content: string, mode: number): Promise<void> {
  const folder = path.dirname(file);
  makeFolders(folder, mode & 0o004 ? 0o755 : 0o700);
  const temporary = path.join(folder, `.${path.basename(file)}.new`);
  try {
    await rm(temporary, { force: true });
    const handle = await open(temporary, 'wx', mode);
    try {
      await handle.writeFile(content);
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(temporary, file);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  await flushPath(folder);
}

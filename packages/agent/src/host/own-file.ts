import { mkdir, open, rename, rm } from 'node:fs/promises';
import path from 'node:path';

export async function flushFolder(folder: string): Promise<void> {
  const handle = await open(folder, 'r');
  await handle.sync().finally(() => handle.close());
}

/** Replaces one of the agent's own files, atomically and durably. The folder of a private file is made private. */
export async function writeOwnFile(file: string, content: string, mode: number): Promise<void> {
  const folder = path.dirname(file);
  await mkdir(path.dirname(folder), { recursive: true });
  await mkdir(folder, { recursive: true, mode: mode & 0o004 ? 0o755 : 0o700 });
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
  await flushFolder(folder);
}

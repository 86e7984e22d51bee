import { readdirSync, readFileSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import path from 'node:path';
import { codeOf } from '@trueup/shared/errors';

/** A flat folder of private files. A crash during a write may leave any part of what `append` was given. */
export interface Disk {
  list(): Promise<string[]>;
  read(name: string): Promise<Buffer | undefined>;
  /** Durable when it resolves. */
  append(name: string, text: string): Promise<void>;
  /** Atomic, and durable when it resolves. */
  replace(name: string, content: string | Uint8Array): Promise<void>;
  remove(name: string): Promise<void>;
}

/** Flushes a file, or the names in a folder. */
export async function flushPath(file: string): Promise<void> {
  const handle = await open(file, 'r');
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

async function writeDurably(file: string, flags: string, content: string | Uint8Array): Promise<void> {
  const handle = await open(file, flags, 0o600);
  try {
    await handle.writeFile(content);
    await handle.datasync();
  } finally {
    await handle.close();
  }
}

function unlessMissing<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export function folderDisk(folder: string): Disk {
  const at = (name: string): string => path.join(folder, name);
  return {
    list: async () => unlessMissing(() => readdirSync(folder)) ?? [],
    read: async (name) => unlessMissing(() => readFileSync(at(name))),
    append: (name, text) => writeDurably(at(name), 'a', text),
    async replace(name, content) {
      const temporary = at(`${name}.new`);
      try {
        await writeDurably(temporary, 'w', content);
        await rename(temporary, at(name));
      } catch (error) {
        await rm(temporary, { force: true }).catch(() => {});
        throw error;
      }
      await flushPath(folder);
    },
    remove: (name) => rm(at(name), { force: true }),
  };
}

/** Reads `disk`, and drops every write. */
export function readOnly(disk: Disk): Disk {
  const drop = async (): Promise<void> => {};
  return { list: () => disk.list(), read: (name) => disk.read(name), append: drop, replace: drop, remove: drop };
}

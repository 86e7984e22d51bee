import { readdirSync, readFileSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import path from 'node:path';
import { codeOf } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';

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

async function writeDurably(file: string, flags: string, content: string | Uint8Array, mode = 0o600): Promise<void> {
  const handle = await open(file, flags, mode);
  try {
    await handle.writeFile(content);
    await (flags === 'a' ? handle.datasync() : handle.sync());
  } finally {
    await handle.close();
  }
}

async function replaceFile(
  file: string,
  temporary: string,
  content: string | Uint8Array,
  mode?: number,
): Promise<void> {
  try {
    await rm(temporary, { force: true });
    await writeDurably(temporary, 'wx', content, mode);
    await rename(temporary, file);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => {});
    throw error;
  }
  await flushPath(path.dirname(file));
}

/** Replaces one of the agent's own files, atomically and durably. The folder of a private file is made private. */
export async function writeOwnFile(file: string, content: string, mode: number): Promise<void> {
  const folder = path.dirname(file);
  makeFolders(folder, mode & 0o004 ? 0o755 : 0o700);
  await replaceFile(file, path.join(folder, `.${path.basename(file)}.new`), content, mode);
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
    replace: (name, content) => replaceFile(at(name), at(`${name}.new`), content),
    remove: (name) => rm(at(name), { force: true }),
  };
}

/** Reads `disk`, and drops every write. */
export function readOnly(disk: Disk): Disk {
  const drop = async (): Promise<void> => {};
  return { list: () => disk.list(), read: (name) => disk.read(name), append: drop, replace: drop, remove: drop };
}

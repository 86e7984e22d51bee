import { createHash } from 'node:crypto';
import { closeSync, constants, fstatSync, openSync, read, readSync, type Stats } from 'node:fs';
import { promisify } from 'node:util';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { cannot } from '../system-error.ts';
import { type ManagedPaths, type Place, withDescriptor } from './managed-paths.ts';
import { refusePlantedHardLink } from './trust.ts';

/** With these, opening follows no link and never waits for a FIFO. */
export const safeOpenFlags = constants.O_NOFOLLOW | constants.O_NONBLOCK | constants.O_NOCTTY;

const readAt = promisify(read);

export function kindOf(stats: Stats): string {
  if (stats.isFile()) return 'file';
  if (stats.isDirectory()) return 'folder';
  if (stats.isSymbolicLink()) return 'symbolic link';
  if (stats.isFIFO()) return 'FIFO';
  return stats.isSocket() ? 'socket' : 'device';
}

export function requireFile(place: Place, stats: Stats): void {
  if (!stats.isFile()) throw new TrueupError('not-a-file', `${place.path} is a ${kindOf(stats)}, not a regular file.`);
  if (stats.nlink > 1) refusePlantedHardLink(place.path, stats, place.folderStats);
}

/** Opens a regular file. The caller closes it. */
export function openFile(place: Place, flags = constants.O_RDONLY): { fd: number; stats: Stats } {
  const fd = openSync(place.at, flags | safeOpenFlags);
  try {
    const stats = fstatSync(fd);
    requireFile(place, stats);
    return { fd, stats };
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

export function readStart(fd: number, size: number): Buffer {
  const buffer = Buffer.allocUnsafe(size);
  let filled = 0;
  while (filled < size) {
    const count = readSync(fd, buffer, filled, size - filled, filled);
    if (count === 0) return buffer.subarray(0, filled);
    filled += count;
  }
  return buffer;
}

/** Each chunk is valid until the next one is asked for. */
export async function* chunksOf(fd: number, start = 0, end = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(256 * 1024);
  for (let position = start; position < end; ) {
    const { bytesRead } = await readAt(fd, buffer, 0, Math.min(buffer.length, end - position), position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

export async function* streamOf(place: Place): AsyncGenerator<Buffer> {
  const { fd } = openFile(place);
  try {
    yield* chunksOf(fd);
  } finally {
    closeSync(fd);
  }
}

export async function digestOfFile(place: Place): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of streamOf(place)) hash.update(chunk);
  return hash.digest('hex');
}

export interface FileContent {
  content: Buffer;
  stats: Stats;
}

/** Undefined if there is nothing at that place. */
export function readWhole(place: Place): FileContent | undefined {
  const found = place.stat();
  if (!found) return undefined;
  requireFile(place, found);
  const { fd, stats } = openFile(place);
  return withDescriptor(fd, () => {
    if (stats.size <= limits.editedFileBytes) return { content: readStart(fd, stats.size), stats };
    throw new TrueupError(
      'file-too-large',
      `${place.path} has ${stats.size} bytes; the limit is ${limits.editedFileBytes}.`,
    );
  });
}

/** Follows links that root owns. Undefined if the file doesn't exist. */
export function readManagedFile(paths: ManagedPaths, path: string): FileContent | undefined {
  try {
    return readWhole(paths.follow(path));
  } catch (error) {
    throw cannot(`read ${path}`, error);
  }
}

import {
  constants,
  createReadStream,
  existsSync,
  fstatSync,
  openSync,
  readFileSync,
  readSync,
  type Stats,
} from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { FileSpec } from '@trueup/shared/resources/file';
import type { Content } from '../../host/files/candidate-file.ts';
import { type Place, withDescriptor } from '../../host/files/managed-paths.ts';
import { digestOfFile, safeOpenFlags } from '../../host/files/read-file.ts';
import { download } from '../../host/http.ts';
import type { Side } from '../common/text-diff.ts';
import type { ProviderContext } from '../provider.ts';

export type ContentSpec = Pick<FileSpec, 'content' | 'blob' | 'url' | 'sha256'>;

let scratch: Buffer | undefined;

export function declaresContent({ content, blob, url }: ContentSpec): boolean {
  return content !== undefined || blob !== undefined || url !== undefined;
}

/** In one buffer that the next call overwrites. */
function readSmall(fd: number): Buffer {
  scratch ??= Buffer.allocUnsafeSlow(limits.diffedFileBytes + 1);
  return scratch.subarray(0, readSync(fd, scratch, 0, scratch.length, 0));
}

function peek(place: Place): Buffer {
  return withDescriptor(openSync(place.at, constants.O_RDONLY | safeOpenFlags), readSmall);
}

/** A mode can shut out an agent that is not root. */
export function isReadable(stats: Stats): boolean {
  return (stats.mode & 0o400) !== 0 || process.geteuid?.() === 0;
}

/**
 * The stats of a small, plain file that holds this text, and undefined for anything else. It saves a path lookup by
 * opening first, so it keeps out of `dev` folders, where opening alone can have effects.
 */
export function statsIfEqual(place: Place, text: string): Stats | undefined {
  if (place.path.includes('/dev/')) return undefined;
  try {
    return withDescriptor(openSync(place.at, constants.O_RDONLY | safeOpenFlags), (fd) => {
      const stats = fstatSync(fd);
      const isPlain = stats.isFile() && stats.nlink === 1 && stats.size <= limits.diffedFileBytes;
      return isPlain && readSmall(fd).equals(Buffer.from(text)) ? stats : undefined;
    });
  } catch {
    return undefined;
  }
}

/** Synchronous for all but big files, which are streamed. */
export function hasContent(place: Place, stats: Stats, spec: ContentSpec): boolean | Promise<boolean> {
  const text = spec.content === undefined ? undefined : Buffer.from(spec.content);
  const size = text?.length ?? spec.blob?.size;
  if (size !== undefined && size !== stats.size) return false;
  const digest = spec.blob?.digest ?? spec.sha256?.toLowerCase();
  if (stats.size > limits.diffedFileBytes) {
    return digestOfFile(place).then((found) => found === (text ? sha256(text) : digest));
  }
  return text ? peek(place).equals(text) : sha256(peek(place)) === digest;
}

/** Reads the two sides of a batch's diffs, up to a limit for the whole batch. */
export class DiffReader {
  #bytesLeft: number = limits.diffedBatchBytes;

  constructor(private readonly context: ProviderContext) {}

  before(place: Place, stats: Stats): Side {
    return isReadable(stats) && this.#allows(stats.size) ? Buffer.from(peek(place)) : { size: stats.size };
  }

  after({ content, blob }: ContentSpec): Side {
    if (!blob) return content;
    const path = this.context.blobs.pathOf(blob.digest);
    return existsSync(path) && this.#allows(blob.size) ? readFileSync(path) : { size: blob.size };
  }

  #allows(size: number): boolean {
    if (size > limits.diffedFileBytes || size > this.#bytesLeft) return false;
    this.#bytesLeft -= size;
    return true;
  }
}

async function* streamFile(path: string): AsyncGenerator<Uint8Array> {
  yield* createReadStream(path, { highWaterMark: 256 * 1024 });
}

export function contentOf({ content = '', blob, url, sha256 = '' }: ContentSpec, context: ProviderContext): Content {
  if (url !== undefined) return () => download({ url, sha256 }, context.signal);
  if (!blob) return content;
  const path = context.blobs.pathOf(blob.digest);
  return () => (blob.size <= limits.diffedFileBytes ? readFileSync(path) : streamFile(path));
}

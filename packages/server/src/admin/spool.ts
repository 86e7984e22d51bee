import { createHash } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import path from 'node:path';
import { randomId } from '@trueup/shared/digest';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { freeBytesAt } from '../common/system-limits.ts';
import type { BlobSource } from '../store/blobs.ts';

const megabytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MB`;

const bytesPerWrite = 1024 * 1024;

/** TLS delivers 16 kB at a time, and a write for each would cost more than all else that an upload takes. */
async function* gathered(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let waiting: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of chunks) {
    waiting.push(chunk);
    length += chunk.length;
    if (length < bytesPerWrite) continue;
    yield Buffer.concat(waiting);
    [waiting, length] = [[], 0];
  }
  yield Buffer.concat(waiting);
}

/**
 * Where the large files of one upload wait until the site has been checked: one after another, in one temporary file.
 * That is unlinked as soon as it is open, so the kernel frees it however the upload or the server ends. It is in the
 * data folder, because /tmp is often in memory.
 */
export class Spool {
  #file: FileHandle | undefined;
  #length = 0;

  constructor(private readonly folder: string) {}

  /** Takes one file at a time. `size` is what the sender has announced. */
  async add(chunks: AsyncIterable<Uint8Array>, size: number): Promise<BlobSource> {
    this.#requireRoom(size);
    this.#file ??= await this.#onDisk(this.#open());
    const [file, start, hash] = [this.#file, this.#length, createHash('sha256')];
    for await (const piece of gathered(chunks)) {
      hash.update(piece);
      await this.#onDisk(file.appendFile(piece));
      this.#length += piece.length;
    }
    const read = async (from: number, length: number): Promise<Buffer> =>
      (await this.#onDisk(file.read(Buffer.alloc(length), 0, length, start + from))).buffer;
    return { digest: hash.digest('hex'), size: this.#length - start, read };
  }

  async close(): Promise<void> {
    await this.#file?.close();
  }

  async #open(): Promise<FileHandle> {
    const name = path.join(this.folder, `upload-${randomId()}`);
    const file = await open(name, 'ax+', 0o600);
    await unlink(name);
    return file;
  }

  /** The store may be on the same disk, and an upload must not take its last bytes. */
  #requireRoom(size: number): void {
    const free = freeBytesAt(this.folder);
    const needed = size + limits.uploadReserveBytes;
    if (free === undefined || free >= needed) return;
    throw this.#noRoom(`has ${megabytes(free)} free, and the upload needs ${megabytes(needed)}`);
  }

  #noRoom(fact: string): TrueupError {
    const message = `The disk of the server's data folder ${this.folder} ${fact}. Free some space there, and try again.`;
    return new TrueupError('unavailable', `${message} Nothing was changed.`);
  }

  #onDisk<Result>(work: Promise<Result>): Promise<Result> {
    return work.catch((error: unknown) => {
      if (['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? '')) throw this.#noRoom('is full');
      const cause = codeOf(error) ?? messageOf(error);
      throw new TrueupError('unavailable', `The server can't keep the upload in ${this.folder} (${cause}).`);
    });
  }
}

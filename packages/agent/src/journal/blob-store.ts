import { createHash } from 'node:crypto';
import { createReadStream, existsSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { randomId, sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import pLimit from 'p-limit';
import type { RunCommand } from '../host/process/command.ts';
import type { Blobs } from '../providers/provider.ts';
import { flushPath } from './disk.ts';

/** Blobs, as the engine sees them. */
export interface ManagedBlobs extends Blobs {
  /** Makes what was kept so far durable, and readable at `pathOf`. */
  flush(): Promise<void>;
  /** Removes every other blob. */
  keepOnly(digests: ReadonlySet<string>): void;
}

/** Past this many files, flushing their file system once is quicker than flushing each. */
const separateFlushes = 16;
const syncTimeoutMs = 600_000;
const digestChars = 64;

async function measure(file: string): Promise<BlobRef> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of createReadStream(file) as AsyncIterable<Buffer>) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { digest: hash.digest('hex'), size };
}

/** Files by digest. One gets its digest for a name only once it is whole and durable. */
export class BlobStore implements ManagedBlobs {
  /** Temporary files by digest. */
  readonly #unflushed = new Map<string, string>();
  readonly #inTurn = pLimit(1);
  #expected = new Set<string>();

  constructor(
    private readonly folder: string,
    private readonly run: RunCommand,
  ) {}

  pathOf(digest: string): string {
    if (!/^[0-9a-f]{64}$/.test(digest)) throw new TrueupError('blob-corrupt', `"${digest}" is not a SHA-256 digest.`);
    return path.join(this.folder, digest);
  }

  /** Where a download goes, and resumes. */
  partialPathOf(digest: string): string {
    return `${this.pathOf(digest)}.partial`;
  }

  /** Which of a coming catalog's blobs aren't here. All of them are safe from `keepOnly` until the next call. */
  missing(refs: BlobRef[]): BlobRef[] {
    const distinct = new Map(refs.map((ref) => [ref.digest, ref]));
    this.#expected = new Set(distinct.keys());
    return [...distinct.values()].filter((ref) => !this.has(ref));
  }

  has({ digest, size }: BlobRef): boolean {
    return statSync(this.pathOf(digest), { throwIfNoEntry: false })?.size === size;
  }

  /** Takes a finished download in. */
  async admit({ digest, size }: BlobRef): Promise<void> {
    const partial = this.partialPathOf(digest);
    const found = await measure(partial);
    if (found.digest !== digest || found.size !== size) {
      await rm(partial, { force: true });
      throw new TrueupError('blob-corrupt', `The download of ${digest} doesn't have that digest.`);
    }
    await flushPath(partial);
    await rename(partial, this.pathOf(digest));
    await flushPath(this.folder);
  }

  async keep(content: Uint8Array | { realPath: string }): Promise<BlobRef> {
    const temporary = path.join(this.folder, `new-${randomId()}`);
    try {
      const ref = await this.#copy(content, temporary);
      if (this.#unflushed.has(ref.digest) || existsSync(this.pathOf(ref.digest))) rmSync(temporary);
      else this.#unflushed.set(ref.digest, temporary);
      return ref;
    } catch (error) {
      rmSync(temporary, { force: true });
      throw error;
    }
  }

  flush(): Promise<void> {
    return this.#inTurn(() => this.#flushUnflushed());
  }

  keepOnly(digests: ReadonlySet<string>): void {
    this.#unflushed.clear();
    for (const name of readdirSync(this.folder)) {
      const digest = name.slice(0, digestChars);
      if (!digests.has(digest) && !this.#expected.has(digest)) rmSync(path.join(this.folder, name), { force: true });
    }
  }

  async #copy(content: Uint8Array | { realPath: string }, file: string): Promise<BlobRef> {
    if (content instanceof Uint8Array) {
      writeFileSync(file, content, { mode: 0o600 });
      return { digest: sha256(content), size: content.length };
    }
    await writeFile(file, createReadStream(content.realPath), { mode: 0o600 });
    return measure(file);
  }

  async #flushUnflushed(): Promise<void> {
    const kept = [...this.#unflushed];
    if (kept.length === 0) return;
    const together =
      kept.length > separateFlushes &&
      (await this.run({ argv: ['sync', '-f', '--', this.folder], timeoutMs: syncTimeoutMs })).status === 0;
    for (const [digest, temporary] of kept) {
      if (!together) await flushPath(temporary);
      renameSync(temporary, this.pathOf(digest));
      this.#unflushed.delete(digest);
    }
    await flushPath(this.folder);
  }
}

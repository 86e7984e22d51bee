import type { LargeFile, SiteFile, SourceFile } from '@trueup/language/site/site-files';
import type { BlobSource } from '../store/blobs.ts';
import type { StoreOf } from '../store/store.ts';

/** A site that has just arrived. Its large files are read a piece at a time. */
export type UploadedSite = ReadonlyMap<string, SiteFile | (LargeFile & BlobSource)>;

export function blobInMemory(digest: string, bytes: Uint8Array): BlobSource {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return { digest, size: bytes.length, read: async (from, length) => buffer.subarray(from, from + length) };
}

/** The contents of a site's files, each once. */
export function blobsOf(site: UploadedSite, files: Pick<SourceFile, 'path' | 'digest'>[]): BlobSource[] {
  return [...new Map(files.map(({ digest, path }) => [digest, site.get(path)]))].flatMap(([digest, file]) =>
    file?.bytes ? blobInMemory(digest, file.bytes) : (file ?? []),
  );
}

/** Stores files by digest, in many short writes. They are claimed first, or retention could remove what was found stored. */
export async function storeBlobs(store: StoreOf<'blobs'>, blobs: BlobSource[], signal?: AbortSignal): Promise<void> {
  await store.write((tx) => tx.blobs.claim(blobs.map(({ digest }) => digest)));
  const storeMissing = async (): Promise<void> => {
    for await (const pieces of store.blobs.missing(blobs)) {
      signal?.throwIfAborted();
      await store.write((tx) => tx.blobs.add(pieces));
    }
  };
  await storeMissing();
  // Another upload of the same file may have failed meanwhile, and taken back pieces that this one had found stored.
  await storeMissing();
}

/** Takes back the files that were stored only in part. No plan can name such a file, so none loses anything. */
export async function discardPartialBlobs(store: StoreOf<'blobs'>, blobs: BlobSource[]): Promise<void> {
  for (const blob of await store.blobs.partial(blobs)) {
    while (await store.write((tx) => tx.blobs.shrinkIfPartial(blob)));
  }
}

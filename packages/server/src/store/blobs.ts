import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { chunks, selectInChunks } from './chunks.ts';
import { claim } from './claims.ts';
import { insertNew } from './rows.ts';
import type { Store } from './store.ts';
import type { Database } from './tables.ts';

// Files are stored in pieces, so that neither an upload nor a download holds up other work or much memory.
const chunkBytes = 1024 * 1024;
const bytesPerWrite = 8 * chunkBytes;

const key = (digest: string, position: number): string => `${digest}/${position}`;

async function storedPieces(db: Database, digests: string[]): Promise<Set<string>> {
  const stored = await selectInChunks(digests, (some) =>
    db.selectFrom('blob_chunks').select(['digest', 'position']).where('digest', 'in', some).execute(),
  );
  return new Set(stored.map(({ digest, position }) => key(digest, position)));
}

export async function hasBlobs(db: Database, blobs: BlobRef[]): Promise<boolean> {
  const have = await storedPieces(
    db,
    blobs.map(({ digest }) => digest),
  );
  return blobs.every(({ digest, size }) => {
    for (let position = 0; position * chunkBytes < Math.max(size, 1); position++) {
      if (!have.has(key(digest, position))) return false;
    }
    return true;
  });
}

export async function storeBlobs(store: Store, blobs: ReadonlyMap<string, Uint8Array>): Promise<void> {
  await store.write((tx) => claim(tx, [...blobs.keys()]));
  const have = await storedPieces(store.db, [...blobs.keys()]);
  let rows: { digest: string; position: number; bytes: Buffer }[] = [];
  let size = 0;
  const flush = async (): Promise<void> => {
    const batch = rows;
    [rows, size] = [[], 0];
    if (batch.length > 0) await store.write((tx) => insertNew(tx.db, 'blob_chunks', batch));
  };
  for (const [digest, content] of blobs) {
    const whole = Buffer.from(content.buffer, content.byteOffset, content.length);
    for (let position = 0; position * chunkBytes < Math.max(whole.length, 1); position++) {
      if (have.has(key(digest, position))) continue;
      const bytes = whole.subarray(position * chunkBytes, (position + 1) * chunkBytes);
      rows.push({ digest, position, bytes });
      size += bytes.length;
      if (size >= bytesPerWrite) await flush();
    }
  }
  await flush();
}

export async function readBlobs(db: Database, digests: string[]): Promise<Map<string, Buffer>> {
  const pieces = new Map<string, Uint8Array[]>();
  for (const some of chunks([...new Set(digests)])) {
    const rows = await db
      .selectFrom('blob_chunks')
      .selectAll()
      .where('digest', 'in', some)
      .orderBy('position')
      .execute();
    for (const { digest, bytes } of rows) pieces.set(digest, [...(pieces.get(digest) ?? []), bytes]);
  }
  return new Map([...pieces].map(([digest, parts]) => [digest, Buffer.concat(parts)]));
}

export async function* streamBlob(db: Database, digest: string, from: number): AsyncGenerator<Uint8Array> {
  for (let position = Math.floor(from / chunkBytes); ; position++) {
    const row = await db
      .selectFrom('blob_chunks')
      .select('bytes')
      .where('digest', '=', digest)
      .where('position', '=', position)
      .executeTakeFirst();
    if (!row) return;
    yield row.bytes.subarray(Math.max(0, from - position * chunkBytes));
  }
}

import { groupBy } from '@trueup/shared/group-by';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { selectInChunks } from './chunks.ts';
import { claim } from './claims.ts';
import { findRow, insertNew } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

// Files are stored in pieces, so that neither an upload nor a download delays other work or takes much memory.
const pieceBytes = 1024 * 1024;
const bytesPerWrite = 8 * pieceBytes;

interface Piece {
  digest: string;
  position: number;
  bytes: Buffer;
}

/** The pieces of these files that are not stored. An empty file has one piece. */
async function missingPieces(db: Database, blobs: BlobRef[]): Promise<Omit<Piece, 'bytes'>[]> {
  const digests = blobs.map(({ digest }) => digest);
  const rows = await selectInChunks(digests, (some) =>
    db.selectFrom('blob_chunks').select(['digest', 'position']).where('digest', 'in', some).execute(),
  );
  const stored = new Set(rows.map(({ digest, position }) => `${digest}/${position}`));
  return blobs
    .flatMap(({ digest, size }) =>
      Array.from({ length: Math.ceil(size / pieceBytes) || 1 }, (_, position) => ({ digest, position })),
    )
    .filter(({ digest, position }) => !stored.has(`${digest}/${position}`));
}

export const blobReads = (db: Database) => ({
  async has(blobs: BlobRef[]): Promise<boolean> {
    return (await missingPieces(db, blobs)).length === 0;
  },

  /** What an upload has yet to store of these files, in batches that each fit one write. */
  async *missing(files: ReadonlyMap<string, Uint8Array>): AsyncGenerator<Piece[]> {
    const blobs = [...files].map(([digest, { length }]) => ({ digest, size: length }));
    let batch: Piece[] = [];
    let size = 0;
    for (const { digest, position } of await missingPieces(db, blobs)) {
      const piece = (files.get(digest) as Uint8Array).subarray(position * pieceBytes, (position + 1) * pieceBytes);
      batch.push({ digest, position, bytes: Buffer.from(piece.buffer, piece.byteOffset, piece.length) });
      size += piece.length;
      if (size < bytesPerWrite) continue;
      yield batch;
      [batch, size] = [[], 0];
    }
    if (batch.length > 0) yield batch;
  },

  async get(digests: string[]): Promise<Map<string, Buffer>> {
    const rows = await selectInChunks([...new Set(digests)], (some) =>
      db.selectFrom('blob_chunks').selectAll().where('digest', 'in', some).orderBy('position').execute(),
    );
    const files = [...groupBy(rows, ({ digest }) => digest)];
    return new Map(files.map(([digest, pieces]) => [digest, Buffer.concat(pieces.map(({ bytes }) => bytes))]));
  },

  async *stream(digest: string, from: number): AsyncGenerator<Uint8Array> {
    for (let position = Math.floor(from / pieceBytes); ; position++) {
      const row = await findRow(db, 'blob_chunks', { digest, position });
      if (!row) return;
      yield row.bytes.subarray(Math.max(0, from - position * pieceBytes));
    }
  },
});

export const blobWrites = (tx: Write) => ({
  claim: (digests: string[]): Promise<void> => claim(tx, digests),
  add: (pieces: Piece[]): Promise<void> => insertNew(tx.db, 'blob_chunks', pieces),
});

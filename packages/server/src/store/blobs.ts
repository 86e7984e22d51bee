import { groupBy } from '@trueup/shared/group-by';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { selectInChunks } from './chunks.ts';
import { claim } from './claims.ts';
import { deleteRows, findRow, insertNew } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

// Files are stored in pieces, so that neither an upload nor a download delays other work or takes much memory.
const pieceBytes = 1024 * 1024;
const bytesPerWrite = 4 * pieceBytes;

/** A file that is to be stored. */
export interface BlobSource extends BlobRef {
  read(from: number, length: number): Promise<Buffer>;
}

interface Piece {
  digest: string;
  position: number;
  bytes: Buffer;
}

/** An empty file has one piece. */
const piecesIn = ({ size }: BlobRef): number => Math.ceil(size / pieceBytes) || 1;

/** Those of the files that are not stored whole, each with the positions that it lacks. */
async function gapsIn<Blob extends BlobRef>(db: Database, blobs: Blob[]): Promise<{ blob: Blob; gaps: number[] }[]> {
  const digests = blobs.map(({ digest }) => digest);
  const rows = await selectInChunks(digests, (some) =>
    db.selectFrom('blob_chunks').select(['digest', 'position']).where('digest', 'in', some).execute(),
  );
  const stored = new Set(rows.map(({ digest, position }) => `${digest}/${position}`));
  return blobs.flatMap((blob) => {
    const gaps = [...Array(piecesIn(blob)).keys()].filter((position) => !stored.has(`${blob.digest}/${position}`));
    return gaps.length > 0 ? { blob, gaps } : [];
  });
}

export const blobReads = (db: Database) => ({
  async has(blobs: BlobRef[]): Promise<boolean> {
    return (await gapsIn(db, blobs)).length === 0;
  },

  /** Those of which some pieces are stored, but not all. */
  async partial(blobs: BlobRef[]): Promise<BlobRef[]> {
    return (await gapsIn(db, blobs)).flatMap(({ blob, gaps }) => (gaps.length < piecesIn(blob) ? blob : []));
  },

  /** What an upload has yet to store of these files, in batches that each fit one write. */
  async *missing(blobs: BlobSource[]): AsyncGenerator<Piece[]> {
    let batch: Piece[] = [];
    let size = 0;
    for (const { blob, gaps } of await gapsIn(db, blobs)) {
      for (const position of gaps) {
        const from = position * pieceBytes;
        const bytes = await blob.read(from, Math.min(pieceBytes, blob.size - from));
        batch.push({ digest: blob.digest, position, bytes });
        size += bytes.length;
        if (size < bytesPerWrite) continue;
        yield batch;
        [batch, size] = [[], 0];
      }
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

  /** Removes some pieces of a file, unless it is whole by now. False when there is nothing left to remove. */
  async shrinkIfPartial(blob: BlobRef): Promise<boolean> {
    const [partial] = await gapsIn(tx.db, [blob]);
    if (!partial) return false;
    const stored = [...Array(piecesIn(blob)).keys()].filter((position) => !partial.gaps.includes(position));
    const some = stored.slice(-bytesPerWrite / pieceBytes).map((position) => ({ digest: blob.digest, position }));
    return (await deleteRows(tx.db, 'blob_chunks', some)) > 0;
  },
});

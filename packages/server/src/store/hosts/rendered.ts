import type { RenderedBody } from '@trueup/language/compile/compiler';
import type { BlobRef, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { Vault } from '../../common/vault.ts';
import { selectInChunks } from '../chunks.ts';
import { claim } from '../claims.ts';
import { insertNew } from '../rows.ts';
import type { Database } from '../tables.ts';
import type { Write } from '../write.ts';

/** Policies and manifests as they go to hosts, by digest. Hosts that get the same text share a row. */
export const renderedReads = (db: Database) => ({
  async bodies(vault: Vault, digests: string[]): Promise<Map<string, string>> {
    const rows = await selectInChunks([...new Set(digests)], (some) =>
      db.selectFrom('rendered').select(['digest', 'body', 'sealed']).where('digest', 'in', some).execute(),
    );
    return new Map(rows.map(({ digest, body, sealed }) => [digest, sealed ? vault.open(body) : body]));
  },

  /** The files that these policies name. */
  async blobs(digests: string[]): Promise<BlobRef[]> {
    const rows = await selectInChunks(digests, (some) =>
      db.selectFrom('rendered').select('blobs').where('digest', 'in', some).execute(),
    );
    return rows.flatMap(({ blobs }) => JSON.parse(blobs) as BlobRef[]);
  },
});

export const renderedWrites = (tx: Write) => ({
  async add(vault: Vault, bodies: RenderedBody[]): Promise<void> {
    const rows = bodies.map(({ digest, body, sensitive, blobs }) => ({
      digest,
      sealed: Number(sensitive),
      blobs: JSON.stringify(blobs.length > 0 ? (JSON.parse(body) as RenderedPolicy).blobs : []),
      body: sensitive ? vault.seal(body) : body,
    }));
    await insertNew(tx.db, 'rendered', rows);
    await claim(
      tx,
      rows.map(({ digest }) => digest),
    );
  },
});

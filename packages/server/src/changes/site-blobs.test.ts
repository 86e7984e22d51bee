import Sqlite from 'better-sqlite3';
import { expect, test, vi } from 'vitest';
import { openIdlePlane } from '../control-plane.fixture.ts';
import { sqliteBackend } from '../store/backends/sqlite.ts';
import { makePlan } from './plans.ts';
import { blobInMemory, discardPartialBlobs, storeBlobs } from './site-blobs.ts';

const megabyte = 2 ** 20;
const blob = blobInMemory('a'.repeat(64), Buffer.alloc(6 * megabyte));

/** Runs `meanwhile` once, when the first write's pieces are stored. */
function interrupted(meanwhile: () => Promise<unknown>) {
  const once = vi.fn().mockImplementationOnce(meanwhile);
  const read = async (from: number, length: number) => {
    if (from === 5 * megabyte) await once();
    return blob.read(from, length);
  };
  return { ...blob, executable: false, read };
}

async function open() {
  const database = new Sqlite(':memory:');
  const { plane } = await openIdlePlane(sqliteBackend(database));
  const pieces = () => database.prepare('select count(*) from blob_chunks where digest = ?').pluck().get(blob.digest);
  return { database, plane, store: plane.store, pieces };
}

test('a store that fills up in the middle of a file keeps no part of it', async () => {
  const { database, plane, pieces } = await open();
  const file = interrupted(async () => {
    expect(pieces()).toBe(4);
    database.pragma('max_page_count = 1');
  });
  const yaml = { bytes: Buffer.from('policies: {}'), executable: false };
  const site = new Map(Object.entries({ 'site.yaml': yaml, 'files/big': file }));

  await expect(makePlan(plane, 'default', site, { hostTimeoutMs: 1000 })).rejects.toThrow(/full/);
  expect(pieces()).toBe(0);
});

test('retention, which writes between the pieces of an upload, takes none of them', async () => {
  const { store, pieces } = await open();
  const prune = async () => {
    await store.write(async (tx) => tx.retention.removeBlobPieces(await tx.retention.blobPieces()));
    expect(pieces()).toBe(4);
  };
  await storeBlobs(store, [interrupted(prune)]);
  expect(pieces()).toBe(6);
});

test('an upload that fails takes nothing from another of the same file', async () => {
  const { store, pieces } = await open();
  await storeBlobs(store, [interrupted(() => discardPartialBlobs(store, [blob]))]);
  expect(await store.write((tx) => tx.blobs.shrinkIfPartial(blob))).toBe(false);
  expect(pieces()).toBe(6);
});

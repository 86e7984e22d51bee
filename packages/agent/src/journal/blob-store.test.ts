import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { createRunCommand } from '../host/run-command.ts';
import { BlobStore } from './blob-store.ts';

const refOf = (text: string) => ({ digest: sha256(text), size: text.length });

function openStore() {
  const folder = temporaryFolder();
  return { folder, blobs: new BlobStore(folder, createRunCommand({ root: '/' })) };
}

test('a download is taken in only if it has its digest', async () => {
  const { blobs, folder } = openStore();
  const ref = refOf('right');
  writeFileSync(blobs.partialPathOf(ref.digest), 'wrong');
  await expect(blobs.admit(ref)).rejects.toMatchObject({ code: 'blob-corrupt' });
  expect([readdirSync(folder), blobs.missing([ref, ref])]).toEqual([[], [ref]]);

  writeFileSync(blobs.partialPathOf(ref.digest), 'right');
  await blobs.admit(ref);
  expect(blobs.missing([ref])).toEqual([]);
});

test('many kept blobs are private, and collected unless they are used or expected', async () => {
  const { blobs, folder } = openStore();
  for (let at = 0; at < 40; at++) await blobs.keep(Buffer.from(String(at % 30)));
  await blobs.flush();
  expect(readdirSync(folder)).toHaveLength(30);

  blobs.missing([refOf('1')]);
  blobs.keepOnly(new Set([sha256('2')]));
  expect(readdirSync(folder).sort()).toEqual([sha256('1'), sha256('2')].sort());
  expect(readFileSync(blobs.pathOf(sha256('2')), 'utf8')).toBe('2');
  expect(statSync(blobs.pathOf(sha256('2'))).mode & 0o777).toBe(0o600);
});

import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { sha256 } from '@trueup/shared/digest';
import { extract } from 'tar-stream';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { ApiError } from '../api/api-errors.ts';
import { readSite } from '../sites/read-site.ts';
import { uploadSite } from './upload-site.ts';

const big = randomBytes(1_200_001);
const longName = `files/${'é'.repeat(100)}`;

async function siteOnDisk() {
  const folder = temporaryFolder();
  mkdirSync(path.join(folder, 'files'));
  const contents = { 'files/big': big, 'files/empty': '', [longName]: 'long', 'site.yaml': 'policies: {}' };
  for (const [name, content] of Object.entries(contents)) writeFileSync(path.join(folder, name), content);
  return { contents, file: path.join(folder, 'files/big'), files: await readSite(folder) };
}

test('a large file goes from the disk into a tar file of the announced length, again after a refusal', async () => {
  const { contents, files } = await siteOnDisk();
  expect(files.get('files/big')).toMatchObject({ size: big.length, digest: sha256(big) });
  expect(files.get('files/big').bytes).toBeUndefined();

  let tries = 0;
  const [tar, length] = await uploadSite(files, async ({ body, headers }) => {
    if (++tries === 1) throw new ApiError(429, 'rate-limited', 'Too many.');
    return [await buffer(body), Number(headers['content-length'])] as const;
  });

  const entries = extract();
  entries.end(tar);
  const sent = [];
  for await (const entry of entries) sent.push([entry.header.name, sha256(await buffer(entry))]);
  expect(sent).toEqual(Object.entries(contents).map(([name, content]) => [name, sha256(content)]));
  expect(tar.length).toBe(length);
});

test.each([
  ['rewritten', (file) => writeFileSync(file, 'something else', { flag: 'r+' }), 'changed while it was being sent'],
  ['cut short', (file) => truncateSync(file, 5), 'changed while it was being sent'],
  ['removed', (file) => rmSync(file), "Can't read"],
])('a file that is %s meanwhile breaks the upload off', async (_how, change, message) => {
  const { file, files } = await siteOnDisk();
  change(file);
  await expect(uploadSite(files, ({ body }) => buffer(body))).rejects.toThrow(message);
});

import { statSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../test/support/temporary-folder.ts';
import { makeFolders } from './make-folders.ts';

test('a folder is made with its parents, and again without complaint', () => {
  const folder = `${temporaryFolder()}/a/b`;
  makeFolders(folder, 0o700);
  makeFolders(folder, 0o700);
  expect(statSync(folder).mode & 0o777).toBe(0o700);
});

test('a folder that cannot be made is an error', () => {
  const file = `${temporaryFolder()}/file`;
  writeFileSync(file, '');
  expect(() => makeFolders(file)).toThrow(/EEXIST/);
  expect(() => makeFolders('/proc/no/such')).toThrow(/ENOENT/);
});

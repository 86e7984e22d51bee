import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { temporaryFolder } from '../../../test/support/temporary-folder.ts';
import { runAndSaveCache, runCached } from './code-cache.ts';

const writing = (word) => `require('node:fs').writeFileSync(__dirname + '/said', '${word}');`;

function cachedBundle() {
  const folder = temporaryFolder();
  const bundle = path.join(folder, 'bundle.cjs');
  writeFileSync(bundle, writing('old'));
  const on = vi.spyOn(process, 'on').mockImplementationOnce(() => process);
  runAndSaveCache(bundle);
  on.mock.calls[0][1]();
  on.mockRestore();
  const run = () => {
    writeFileSync(path.join(folder, 'said'), '');
    const { cachedDataRejected } = runCached(bundle);
    return { fromCache: cachedDataRejected === false, said: readFileSync(path.join(folder, 'said'), 'utf8') };
  };
  return { bundle, cache: `${bundle}.cache`, run };
}

test('a bundle runs from its cache', () => {
  expect(cachedBundle().run()).toEqual({ fromCache: true, said: 'old' });
});

test('a bundle that was edited at equal length runs as edited', () => {
  const { bundle, run } = cachedBundle();
  writeFileSync(bundle, writing('new'));
  expect(run()).toEqual({ fromCache: false, said: 'new' });
});

test.each([
  ['empty', () => ''],
  ['cut short', (bytes) => bytes.subarray(0, -8)],
  ['damaged', (bytes) => Buffer.from(bytes.toString('latin1').replace('old', 'bad'), 'latin1')],
])('a cache that is %s is passed over', (_name, spoil) => {
  const { cache, run } = cachedBundle();
  writeFileSync(cache, spoil(readFileSync(cache)));
  expect(run()).toEqual({ fromCache: false, said: 'old' });
});

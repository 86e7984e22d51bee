import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { TreeReader } from '@trueup/language/yaml/yaml-tree';
import { limits } from '@trueup/shared/limits';
import { expect, onTestFinished, test, vi } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { readSite } from './read-site.ts';

function folderWith(...names: string[]) {
  const folder = temporaryFolder();
  const at = (name: string) => path.join(folder, name);
  for (const name of names) {
    mkdirSync(path.dirname(at(name)), { recursive: true });
    writeFileSync(at(name), name);
  }
  return at;
}

const namesIn = async (location: string) => [...(await readSite(location)).keys()];

test('a folder gives its declarations and content, and nothing hidden or foreign', async () => {
  const at = folderWith('a.yml', 'x/b.JSON', 'files/run', 'templates/t/c', 'README.md', '.git/d.yml', 'files/.e');
  chmodSync(at('files/run'), 0o755);
  const files = await readSite(at('.'));

  expect([...files.keys()]).toEqual(['a.yml', 'files/run', 'templates/t/c', 'x/b.JSON']);
  expect(files.get('files/run')).toEqual({ bytes: Buffer.from('files/run'), executable: true });
  expect(files.get('a.yml').executable).toBe(false);
});

test('one file comes with the content beside it, whatever it is called', async () => {
  const at = folderWith('a.yml', 'b.yml', 'plain', 'files/c', 'templates/d');
  expect(await namesIn(at('a.yml'))).toEqual(['a.yml', 'files/c', 'templates/d']);
  expect(await namesIn(at('plain'))).toEqual(['site.yaml', 'files/c', 'templates/d']);
});

test('links are followed, also twice to one folder', async () => {
  const at = folderWith('site/files/a', 'common/b');
  symlinkSync('../../common', at('site/files/one'));
  symlinkSync('../../common', at('site/files/two'));
  symlinkSync('nowhere', at('site/result'));
  expect(await namesIn(at('site'))).toEqual(['files/a', 'files/one/b', 'files/two/b']);
});

test.each([
  ['a link back up', (file) => symlinkSync('..', file), 'a link to a folder that contains it'],
  ['a link to itself', (file) => symlinkSync('b', file), 'leads back to itself'],
  ['a link to nothing', (file) => symlinkSync('c', file), "doesn't exist"],
  ['a pipe', (file) => execFileSync('mkfifo', [file]), 'not a regular file'],
])('%s is refused by name', async (_name, make, cause) => {
  const at = folderWith('files/a');
  make(at('files/b'));
  await expect(readSite(at('.'))).rejects.toThrow(new RegExp(`^Can't read ${at('files/b')}: .*${cause}`));
});

test('a missing site, and one past the limit, are refused', async () => {
  const at = folderWith('files/a');
  truncateSync(at('files/a'), limits.siteBytes + 1);
  await expect(readSite(at('none'))).rejects.toMatchObject({ code: 'site-unreadable' });
  await expect(readSite(at('.'))).rejects.toMatchObject({ code: 'site-too-large' });
});

test('the declarations are parsed only once a hidden file calls for it, because `local` reads on every run', async () => {
  const parse = vi.spyOn(TreeReader.prototype, 'read');
  onTestFinished(() => parse.mockRestore());
  const at = folderWith('files/tree/a');
  const tree = '{ type: directory, name: /t, source: tree, exact: true }';
  writeFileSync(at('site.yaml'), `policies: { p: { target: all, resources: [${tree}] } }`);
  expect(await namesIn(at('.'))).toContain('files/tree/a');
  expect(parse).not.toHaveBeenCalled();

  writeFileSync(at('files/tree/.b'), '');
  expect(await namesIn(at('.'))).toContain('files/tree/.b');
  expect(parse).toHaveBeenCalledOnce();
});

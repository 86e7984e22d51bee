import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { rootedFolders } from '../engine/engine.fixture.ts';
import { copyMarkName } from '../journal/journal.ts';
import { HeldPlace, holdsState } from './replaced-root.ts';

function replacedRoot() {
  const folders = rootedFolders();
  const { root, real, write } = folders;
  for (const name of ['identity.json', 'journal/journal']) write(`/state/${name}`, 'old');
  const held = new HeldPlace({ root, stateDir: real('/state') });
  onTestFinished(() => held.release());
  renameSync(root, `${root}.old`);
  mkdirSync(root);
  return { ...folders, held };
}

test('the state comes back whole', async () => {
  const { held, read } = replacedRoot();
  await held.fetchState();

  expect([read('/state/identity.json'), read('/state/journal/journal')]).toEqual(['old', 'old']);
});

test('the identity does not come back without the journal', async () => {
  const { held, root, real } = replacedRoot();
  rmSync(`${root}.old/state/journal`, { recursive: true });

  await expect(held.fetchState()).rejects.toThrow(/Copying the state folder back/);
  expect(existsSync(real('/state/identity.json'))).toBe(false);
});

test("the new root's own journal stays, and is marked as a copy", async () => {
  const { held, read, write } = replacedRoot();
  write('/state/journal/journal', 'own');
  await held.fetchState();

  expect([read('/state/journal/journal'), read(`/state/journal/${copyMarkName}`)]).toEqual(['own', '']);
});

test('a root is held only if the state folder lies in it', () => {
  const { root, home, real } = rootedFolders();
  mkdirSync(real('/state'));

  expect([real('/state'), home].map((stateDir) => holdsState({ root, stateDir }))).toEqual([true, false]);
});

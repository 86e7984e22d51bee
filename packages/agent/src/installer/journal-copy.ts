// A new release may move the journal to a format that the old one refuses. A fallback then needs the journal as it was.
import { existsSync } from 'node:fs';
import { cp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { flushPath } from '../journal/disk.ts';
import { copyMarkName } from '../journal/journal.ts';
import { journalFolder } from '../journal/state-folder.ts';

const copyIn = (stateDir: string): string => `${journalFolder(stateDir)}.before-upgrade`;
const remove = (folder: string): Promise<void> => rm(folder, { recursive: true, force: true });

export async function copyJournal(stateDir: string): Promise<void> {
  const unfinished = `${copyIn(stateDir)}.new`;
  await dropJournalCopy(stateDir);
  await cp(journalFolder(stateDir), unfinished, { recursive: true });
  await writeFile(path.join(unfinished, copyMarkName), '', { mode: 0o600 });
  for (const name of [...(await readdir(unfinished)), '.']) await flushPath(path.join(unfinished, name));
  await rename(unfinished, copyIn(stateDir));
  await flushPath(stateDir);
}

/** False if there is no copy. */
export async function restoreJournal(stateDir: string): Promise<boolean> {
  if (!existsSync(copyIn(stateDir))) return false;
  await remove(journalFolder(stateDir));
  await rename(copyIn(stateDir), journalFolder(stateDir));
  await flushPath(stateDir);
  return true;
}

export async function dropJournalCopy(stateDir: string): Promise<void> {
  await remove(copyIn(stateDir));
  await remove(`${copyIn(stateDir)}.new`);
}

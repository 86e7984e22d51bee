import { existsSync, readdirSync } from 'node:fs';
import { randomId } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { Place } from './managed-paths.ts';
import { removeTree } from './remove-tree.ts';

// Hidden, with a dot and a final "~": globs, cron, run-parts, sudo, apt and logrotate all pass over such a name.
const pattern = /^\.trueup-(\d+)-[0-9a-f]+-\d+~$/;
const ownPrefix = `.trueup-${process.pid}-${randomId().slice(0, 8)}-`;
const swept = new Set<string>();
let count = 0;

function isLeftover(name: string): boolean {
  const pid = pattern.exec(name)?.[1];
  if (pid === undefined || name.startsWith(ownPrefix)) return false;
  return Number(pid) === process.pid || !existsSync(`/proc/${pid}`);
}

/** Whether it is the temporary name of a write that is under way. */
export function isInUse(name: string): boolean {
  return pattern.test(name) && !isLeftover(name);
}

/** Only an earlier process can have left something behind, so once per folder is enough. */
function sweep(place: Place): void {
  const { dev, ino } = place.folderStats;
  const key = `${dev}:${ino}`;
  if (swept.has(key)) return;
  if (swept.size >= limits.sweptFolders) swept.clear();
  swept.add(key);
  try {
    for (const name of readdirSync(place.sibling('.').at).filter(isLeftover)) removeTree(place.sibling(name));
  } catch {
    // A leftover that can't be removed is no reason to fail the write.
  }
}

/** An unused name in the same folder. What a crash left there under such names is removed first. */
export function temporaryBeside(place: Place): Place {
  sweep(place);
  return place.sibling(`${ownPrefix}${count++}~`);
}

import { readdirSync, readFileSync } from 'node:fs';
import { randomId } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { Place } from './managed-paths.ts';
import { removeTree } from './remove-tree.ts';

// Hidden, with a dot and a final "~": globs, cron, run-parts, sudo, apt and logrotate all pass over such a name.
const pattern = /^\.trueup-((\d+)-\d+)-[0-9a-f]+~$/;
const swept = new Set<string>();
let ownPrefix: string | undefined;
let count = 0;

/** A process id comes round again, but not with the same start time. Undefined if there is no such process. */
function identityOf(pid: string): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    return `${Number.parseInt(stat, 10)}-${stat.slice(stat.lastIndexOf(')')).split(' ')[20]}`;
  } catch {
    return undefined;
  }
}

function isLeftover(name: string): boolean {
  const [, writer, pid] = pattern.exec(name) ?? [];
  return pid !== undefined && writer !== identityOf(pid);
}

/** Whether it is the temporary name of a write that is under way. */
export function isInUse(name: string): boolean {
  return pattern.test(name) && !isLeftover(name);
}

/** Only an earlier process can have left something behind, so once per folder is enough. */
function sweep(place: Place): void {
  const { dev, ino, birthtimeMs } = place.folderStats;
  const key = `${dev}:${ino}:${birthtimeMs}`;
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
  ownPrefix ??= `.trueup-${identityOf('self')}-${randomId().slice(0, 8)}`;
  return place.sibling(`${ownPrefix}${count++}~`);
}

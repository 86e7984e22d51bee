import type { Place } from '../../host/files/managed-paths.ts';
import { type Entry, entriesOf, entryAt, isMountPoint, removeEntry } from '../../host/files/remove-tree.ts';
import { isInUse } from '../../host/files/temporary-names.ts';
import { runPaced } from '../../host/paced.ts';
import { allBelow, anyKeyFile, contentsOf, hiddenBelow } from '../common/edges.ts';
import type { ProviderContext } from '../provider.ts';

interface Purge {
  /** Whether a path below the folder must stay. */
  keeps(path: string): boolean;
  onUnmanaged(entry: Entry): Iterable<void>;
}

const isHidden = ({ path }: Entry): boolean => path[path.lastIndexOf('/') + 1] === '.';

/** Whether it is, or holds, something that stays although no resource manages it. */
function* containsSpared(entry: Entry, sparesHidden: boolean): Generator<void, boolean> {
  yield;
  if (isMountPoint(entry) || (sparesHidden && isHidden(entry))) return true;
  if (!entry.isFolder) return false;
  for (const child of entriesOf(entry)) if (yield* containsSpared(child, sparesHidden)) return true;
  return false;
}

function mayEnter(entry: Entry, { keeps }: Purge): boolean {
  return entry.isFolder && !keeps(allBelow(entry.path)) && !keeps(contentsOf(entry.path)) && !isMountPoint(entry);
}

/** Visits the topmost entries that can go whole. A mount stays, and so does the way to it. */
function* visitUnmanaged(folder: Entry, purge: Purge, sparesHiddenAbove = false): Generator<void> {
  const sparesHidden = sparesHiddenAbove || purge.keeps(hiddenBelow(folder.path));
  for (const entry of entriesOf(folder)) {
    yield;
    if (isInUse(entry.path.slice(folder.path.length + 1)) || (sparesHidden && isHidden(entry))) continue;
    if (!purge.keeps(entry.path) && !(yield* containsSpared(entry, sparesHidden))) yield* purge.onUnmanaged(entry);
    else if (mayEnter(entry, purge)) yield* visitUnmanaged(entry, purge, sparesHidden);
  }
}

function walk(place: Place, name: string, context: ProviderContext, onUnmanaged: Purge['onUnmanaged']): Promise<void> {
  const stateDir = `${context.stateDir}/`;
  const root = context.root === '/' ? '' : context.root;
  // Behind a link, a resource may name an entry by either path.
  const keeps = (path: string): boolean =>
    context.manages(path) ||
    (place.path !== name && context.manages(name + path.slice(place.path.length))) ||
    (/\/\.ssh(\/authorized_keys)?$/.test(path) && context.manages(anyKeyFile)) ||
    stateDir.startsWith(`${root}${path}/`) ||
    allBelow(context.stateDir) === root + path;
  return runPaced(keeps(allBelow(place.path)) ? [] : visitUnmanaged(entryAt(place), { keeps, onUnmanaged }));
}

/** A folder ends in a slash. */
export const listedPath = ({ path, isFolder }: Entry): string => (isFolder ? `${path}/` : path);

/** The paths below a folder that no resource manages. A folder stands for all below it. */
export async function findUnmanaged(place: Place, name: string, context: ProviderContext): Promise<string[]> {
  const unmanaged: string[] = [];
  await walk(place, name, context, (entry) => {
    unmanaged.push(listedPath(entry));
    return [];
  });
  return unmanaged.sort();
}

/** Only those that the diff named. One that has appeared since is left to the next operation, which names it. */
export function removeUnmanaged(place: Place, name: string, named: string[], context: ProviderContext): Promise<void> {
  const toRemove = new Set(named);
  return walk(place, name, context, (entry) => {
    if (!toRemove.has(listedPath(entry))) return [];
    place.paths.changedFolders.add(entry.path.slice(0, entry.path.lastIndexOf('/')));
    return removeEntry(entry);
  });
}

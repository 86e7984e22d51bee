import type { Place } from '../../host/managed-paths.ts';
import { runPaced } from '../../host/paced.ts';
import { type Entry, entriesOf, entryAt, isMountPoint, removeEntry } from '../../host/remove-tree.ts';
import { isInUse } from '../../host/temporary-names.ts';
import type { ProviderContext } from '../provider.ts';
import { allBelow, anyKeyFile, contentsOf } from './path-batch.ts';

interface Purge {
  /** Whether a path below the folder must stay. */
  keeps(path: string): boolean;
  onStray(entry: Entry): Iterable<void>;
}

function* holdsMount(entry: Entry): Generator<void, boolean> {
  yield;
  if (isMountPoint(entry)) return true;
  if (!entry.isFolder) return false;
  for (const child of entriesOf(entry)) if (yield* holdsMount(child)) return true;
  return false;
}

function mayEnter(entry: Entry, { keeps }: Purge): boolean {
  return entry.isFolder && !keeps(allBelow(entry.path)) && !keeps(contentsOf(entry.path)) && !isMountPoint(entry);
}

/** Visits the topmost entries that can go whole. A mount stays, and so does the way to it. */
function* visitStrays(folder: Entry, purge: Purge): Generator<void> {
  for (const entry of entriesOf(folder)) {
    yield;
    if (isInUse(entry.path.slice(folder.path.length + 1))) continue;
    if (!purge.keeps(entry.path) && !(yield* holdsMount(entry))) yield* purge.onStray(entry);
    else if (mayEnter(entry, purge)) yield* visitStrays(entry, purge);
  }
}

function walk(place: Place, name: string, context: ProviderContext, onStray: Purge['onStray']): Promise<void> {
  const stateDir = `${context.stateDir}/`;
  const root = context.root === '/' ? '' : context.root;
  // Behind a link, a resource may name an entry by either path.
  const keeps = (path: string): boolean =>
    context.manages(path) ||
    (place.path !== name && context.manages(name + path.slice(place.path.length))) ||
    (/\/\.ssh(\/authorized_keys)?$/.test(path) && context.manages(anyKeyFile)) ||
    stateDir.startsWith(`${root}${path}/`) ||
    allBelow(context.stateDir) === root + path;
  return runPaced(keeps(allBelow(place.path)) ? [] : visitStrays(entryAt(place), { keeps, onStray }));
}

/** The paths below a folder that no resource manages. A folder stands for all below it. */
export async function findStrays(place: Place, name: string, context: ProviderContext): Promise<string[]> {
  const strays: string[] = [];
  await walk(place, name, context, ({ path, isFolder }) => {
    strays.push(isFolder ? `${path}/` : path);
    return [];
  });
  return strays.sort();
}

export function removeStrays(place: Place, name: string, context: ProviderContext): Promise<void> {
  return walk(place, name, context, (entry) => {
    place.paths.changedFolders.add(entry.path.slice(0, entry.path.lastIndexOf('/')));
    return removeEntry(entry);
  });
}

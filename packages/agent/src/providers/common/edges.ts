// Resources are ordered by what they need and provide. Each such thing is named by a string: `path:/etc/app`,
// `user:deploy`, `package:nginx`. A provided path also counts as managed, which keeps a purge away from it.
import { posix } from 'node:path';
import { type Footprint, type ProviderContext, sideEffects } from '../provider.ts';

/** In a preview: whether an earlier step makes this, or might. */
export function isExpected(context: ProviderContext, thing: string): boolean {
  return context.planned(thing) || context.planned(sideEffects);
}

/** Neighbours mostly share a folder. Sharing its strings spares making and hashing them for each. */
let lastFolder = { path: '', needs: [] as string[] };

function foldersDownTo(path: string): string[] {
  if (path === lastFolder.path) return lastFolder.needs;
  const ends = [...`${path}/`.matchAll(/(?<!^)\//g)].map(({ index }) => index);
  lastFolder = { path, needs: ends.map((end) => `path:${path.slice(0, end)}`) };
  return lastFolder.needs;
}

/** The automatic edges of something at this path. */
export function needsOf(path: string, { owner, group }: { owner?: string; group?: string } = {}): string[] {
  const needs = foldersDownTo(path.slice(0, Math.max(0, path.lastIndexOf('/')))).slice();
  if (owner !== undefined) needs.push(`user:${owner}`);
  if (group !== undefined) needs.push(`group:${group}`);
  return needs;
}

/** A folder that is to be absent needs this, so that it goes after its entries. */
export const removalIn = (folder: string): string => `removal-in:${folder}`;

export function providedBy(path: string, state: string | undefined): string[] {
  return [state === 'absent' ? removalIn(posix.dirname(path)) : `path:${path}`];
}

/** A resource that fills a folder provides this path, which keeps a purge from above out of it. */
export const allBelow = (folder: string): string => `${folder}/**`;

/** A home, or a folder with `purge: false`, provides this path. Unlike `allBelow`, it lets the folder purge itself. */
export const contentsOf = (folder: string): string => `${folder}/*`;

/** A copied tree has a placeholder here if its hidden names are not known. A purge then spares all such names in it. */
export const hiddenBelow = (folder: string): string => `${folder}/.*`;

/** Keys provide a path below this one. Whose homes they lie in is not known beforehand, so a purge spares all such files. */
export const anyKeyFile = '/**/.ssh/authorized_keys';

/** A `directory` that sets an owner or a group provides this path, so that an archive around it doesn't set them too. */
export const ownershipOf = (folder: string): string => `${folder}/.`;

interface PathSpec {
  state?: string;
  owner?: string;
  group?: string;
}

/** The footprint of a type whose name is a path under the root, which it manages as a whole. */
export const pathFootprint: Footprint<PathSpec> = {
  needsRealMachine: false,
  lock: ({ name }) => `path:${name}`,
  needs: ({ name, spec }) => (spec.state === 'absent' ? [] : needsOf(name, spec)),
  provides: ({ name, spec }) => providedBy(name, spec.state),
  watches: ({ name }) => [{ path: name }],
};

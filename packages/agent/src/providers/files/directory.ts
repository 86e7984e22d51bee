import { mkdirSync, readdirSync, rmdirSync, type Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { DirectorySpec } from '@trueup/shared/resources/directory';
import { setAttributesAt } from '../../host/files/attributes.ts';
import { type ManagedPaths, type Place, withPaths } from '../../host/files/managed-paths.ts';
import { kindOf } from '../../host/files/read-file.ts';
import { entriesOf, entryAt, removeInSteps } from '../../host/files/remove-tree.ts';
import { mapPaced, runPaced } from '../../host/paced.ts';
import { failureTo, flushed } from '../common/batch.ts';
import { pathDifference, realPathLine } from '../common/diff-lines.ts';
import { contentsOf, needsOf, ownershipOf, pathFootprint, providedBy, removalIn } from '../common/edges.ts';
import {
  type Applied,
  type Difference,
  defineProvider,
  Failure,
  type ProviderContext,
  type Work,
} from '../provider.ts';
import { type AttributeState, Ownership, specOf } from './ownership.ts';
import { findUnmanaged, listedPath, removeUnmanaged } from './purge.ts';

interface ObservedDirectory {
  resolved?: string;
  stats: Stats | undefined;
  attributes?: AttributeState;
  /** What has to go: its entries if it is to be absent, or what a purge removes. */
  toRemove: string[];
  /** An earlier step of a preview removes entries from it. */
  beingEmptied?: boolean;
}

/** What removes things never goes through a link that stands at the path itself. */
function placeOf(paths: ManagedPaths, { name, spec }: Resource<DirectorySpec>): Place {
  if (spec.state !== 'absent' && !spec.purge) return paths.follow(name);
  const place = paths.locate(name);
  if (place.path === '/') throw new TrueupError('root-path', "/ can't be removed or purged.");
  return place;
}

export function statFolder(place: Place): Stats | undefined {
  const stats = place.stat();
  if (!stats || stats.isDirectory()) return stats;
  throw new TrueupError('wrong-kind', `${place.path} is a ${kindOf(stats)}, not a folder. It was left alone.`);
}

export function namesIn(place: Place): string[] {
  return readdirSync(place.paths.openFolder(place.path).prefix);
}

async function observe(
  resources: Resource<DirectorySpec>[],
  context: ProviderContext,
): Promise<(ObservedDirectory | Failure)[]> {
  const ownership = await Ownership.of(resources, context);
  return withPaths(context, (paths) => {
    const observeOne = async (resource: Resource<DirectorySpec>): Promise<ObservedDirectory> => {
      const { name, spec } = resource;
      const place = placeOf(paths, resource);
      const stats = statFolder(place);
      const resolved = place.path === name ? undefined : place.path;
      if (spec.state === 'absent') {
        const entries = stats ? [...entriesOf(entryAt(place))] : [];
        const beingEmptied =
          context.planned(removalIn(name)) &&
          entries.every(({ path }) => context.manages(name + path.slice(place.path.length)));
        return { resolved, stats, toRemove: entries.map(listedPath).sort(), beingEmptied };
      }
      const toRemove = stats && spec.purge ? await findUnmanaged(place, name, context) : [];
      return { resolved, stats, attributes: ownership.compare(spec, stats), toRemove };
    };
    return mapPaced(resources, observeOne, (error, { name }) => failureTo(`read ${name}`, error));
  });
}

function diff({ name, spec }: Resource<DirectorySpec>, observed: ObservedDirectory): Difference | Failure | undefined {
  const { resolved, stats, attributes, toRemove, beingEmptied } = observed;
  const where = realPathLine(resolved);
  const lines = [...(attributes?.changes ?? []), ...toRemove.map((path) => `remove ${path}`)];
  if (spec.state !== 'absent') {
    if (stats && lines.length === 0) return undefined;
    return pathDifference(stats ? 'update' : 'create', [...where, ...lines], toRemove);
  }
  if (!stats) return undefined;
  if (spec.force) return pathDifference('delete', [...where, ...lines], toRemove);
  if (toRemove.length === 0 || beingEmptied) return pathDifference('delete', where);
  return new Failure(`${name} is not empty. Set "force: true" to remove it with all that it holds.`);
}

async function applyOne(
  paths: ManagedPaths,
  { resource, observed }: Work<DirectorySpec, ObservedDirectory>,
  context: ProviderContext,
): Promise<Applied> {
  const { name, spec } = resource;
  const place = placeOf(paths, resource);
  const stats = statFolder(place);
  if (spec.state === 'absent') {
    if (spec.force) await runPaced(removeInSteps(place));
    else if (stats) rmdirSync(place.at);
    paths.changedFolders.add(place.folder);
    paths.release();
    return {};
  }
  const wanted = observed.attributes?.wanted ?? {};
  if (!stats && wanted.mode !== undefined) {
    paths.makeFolders(place.folder);
    mkdirSync(place.at, 0o700);
    place.noteNew('dir');
    paths.changedFolders.add(place.folder);
  }
  paths.makeFolders(place.path);
  if (observed.attributes?.changes.length) setAttributesAt(place, wanted);
  if (observed.toRemove.length > 0) await removeUnmanaged(place, name, observed.toRemove, context);
  return {};
}

export const directoryProvider = defineProvider<DirectorySpec, ObservedDirectory>({
  kind: 'state',
  type: 'directory',
  ...pathFootprint,
  observe,
  diff,
  apply: (work, context) =>
    withPaths(context, async (paths) => {
      const results = await mapPaced(
        work,
        (item) => applyOne(paths, item, context),
        (error, { resource }) => failureTo(`change ${resource.name}`, error),
      );
      return flushed(paths, results);
    }),
  async inverse({ spec }, { stats, toRemove }) {
    if (!stats) return { state: 'absent' };
    return spec.state === 'absent' && toRemove.length > 0 ? undefined : specOf(stats);
  },
  needs: ({ name, spec }) => (spec.state === 'absent' ? [removalIn(name)] : needsOf(name, spec)),
  provides: ({ name, spec }) => [
    ...providedBy(name, spec.state),
    ...((spec.owner ?? spec.group) ? [`path:${ownershipOf(name)}`] : []),
    ...(spec.purge === false && spec.state !== 'absent' ? [`path:${contentsOf(name)}`] : []),
  ],
  watches: ({ name, spec }) => [spec.purge && spec.state !== 'absent' ? { path: name, depth: 'tree' } : { path: name }],
  watchesFound: ({ resolved }) => (resolved === undefined ? [] : [{ path: resolved }]),
});

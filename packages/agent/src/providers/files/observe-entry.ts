import type { Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { FileSpec } from '@trueup/shared/resources/file';
import type { SymlinkSpec } from '@trueup/shared/resources/symlink';
import { readLink } from '../../host/files/file-names.ts';
import { type ManagedPaths, type Place, withPaths } from '../../host/files/managed-paths.ts';
import { kindOf, requireFile } from '../../host/files/read-file.ts';
import { refusePlantedLink } from '../../host/files/trust.ts';
import { mapPaced } from '../../host/paced.ts';
import { failureTo } from '../common/batch.ts';
import type { Side } from '../common/text-diff.ts';
import type { Failure, ProviderContext } from '../provider.ts';
import { DiffReader, declaresContent, hasContent, isReadable, statsIfEqual } from './file-content.ts';
import { type AttributeState, Ownership } from './ownership.ts';

/** A file or, with `target`, a link. Either may replace the other, so the inverse of one may be the other. */
export type EntrySpec = FileSpec &
  SymlinkSpec & {
    /** Only in an inverse: the file was made empty, so whatever it holds now is someone else's. */
    onlyIfEmpty?: boolean;
    /** Only in an inverse: it puts back attributes, so it doesn't make a file that something else removed. */
    onlyIfThere?: boolean;
  };

/** What stands at a path where it is not as declared. */
export interface Mismatch {
  stats: Stats | undefined;
  /** If a link stands there. */
  target?: string;
  /** Set if the content differs. */
  content?: { before: Side; after: Side };
  attributes?: AttributeState;
}

export interface ObservedEntry {
  /** Set where a link leads elsewhere. */
  resolved?: string;
  mismatch?: Mismatch;
}

const asDeclared: ObservedEntry = {};

interface Batch {
  paths: ManagedPaths;
  ownership: Ownership;
  reader: DiffReader;
  /** The last entry was as declared, so the next one probably is too. */
  expectsMatch: boolean;
}

function inTheWay(place: Place, stats: Stats, wanted: string): TrueupError {
  return new TrueupError('wrong-kind', `${place.path} is a ${kindOf(stats)}, not a ${wanted}. It was left alone.`);
}

function describeOld({ reader }: Batch, place: Place, stats: Stats): Mismatch {
  if (stats.isSymbolicLink()) return { stats, target: readLink(place.at) };
  if (!stats.isFile()) return { stats };
  requireFile(place, stats);
  return { stats, content: { before: reader.before(place, stats), after: undefined } };
}

function compareAbsent(batch: Batch, place: Place, type: string): Mismatch | undefined {
  const stats = place.stat();
  if (!stats) return undefined;
  if (type === 'symlink' && !stats.isSymbolicLink()) throw inTheWay(place, stats, 'symbolic link');
  if (stats.isDirectory()) throw inTheWay(place, stats, 'file');
  return describeOld(batch, place, stats);
}

function compareLink(batch: Batch, place: Place, target: string): Mismatch | undefined {
  const stats = place.stat();
  if (!stats) return { stats };
  if (!stats.isSymbolicLink() && !stats.isFile()) throw inTheWay(place, stats, 'symbolic link');
  const old = describeOld(batch, place, stats);
  return old.target === target ? undefined : old;
}

function compareFile(
  batch: Batch,
  place: Place,
  spec: EntrySpec,
): Mismatch | undefined | Promise<Mismatch | undefined> {
  const { ownership, reader, expectsMatch } = batch;
  const confirmed = expectsMatch && spec.content !== undefined ? statsIfEqual(place, spec.content) : undefined;
  const stats = confirmed ?? place.stat();
  if (!stats || stats.isSymbolicLink()) {
    if (stats) refusePlantedLink(place.path, stats);
    return {
      content: { before: undefined, after: reader.after(spec) ?? '' },
      attributes: ownership.compare(spec, undefined),
      ...(stats ? describeOld(batch, place, stats) : { stats }),
    };
  }
  requireFile(place, stats);
  const attributes = ownership.compare(spec, stats);
  // The content is judged once the mode is mended.
  if (!isReadable(stats) && attributes.changes.length > 0) return { stats, attributes };
  const conclude = (same: boolean): Mismatch | undefined => {
    if (same) return attributes.changes.length === 0 ? undefined : { stats, attributes };
    return { stats, attributes, content: { before: reader.before(place, stats), after: reader.after(spec) } };
  };
  const same = confirmed !== undefined || !declaresContent(spec) || hasContent(place, stats, spec);
  return same instanceof Promise ? same.then(conclude) : conclude(same);
}

/** Declared content replaces a link, so that it never lands in another file. Attributes alone go to its target. */
export function placeOf(paths: ManagedPaths, { name, spec }: Resource<EntrySpec>): Place {
  const attributesOnly = spec.state !== 'absent' && spec.target === undefined && !declaresContent(spec);
  return attributesOnly ? paths.follow(name) : paths.locate(name);
}

function observeEntry(batch: Batch, resource: Resource<EntrySpec>): ObservedEntry | Promise<ObservedEntry> {
  const { type, name, spec } = resource;
  if (spec.placeholder) return asDeclared;
  const place = placeOf(batch.paths, resource);
  if (spec.onlyIfThere && !place.stat()) return asDeclared;
  const resolved = place.path === name ? undefined : place.path;
  const conclude = (mismatch: Mismatch | undefined): ObservedEntry => {
    batch.expectsMatch = mismatch === undefined;
    return mismatch || resolved ? { resolved, mismatch } : asDeclared;
  };
  if (spec.state === 'absent') return conclude(compareAbsent(batch, place, type));
  if (spec.target !== undefined) return conclude(compareLink(batch, place, spec.target));
  const mismatch = compareFile(batch, place, spec);
  return mismatch instanceof Promise ? mismatch.then(conclude) : conclude(mismatch);
}

export async function observeEntries(
  resources: Resource<EntrySpec>[],
  context: ProviderContext,
): Promise<(ObservedEntry | Failure)[]> {
  const ownership = await Ownership.of(resources, context);
  return withPaths(context, (paths) => {
    const batch = { paths, ownership, reader: new DiffReader(context), expectsMatch: false };
    return mapPaced(
      resources,
      (resource) => observeEntry(batch, resource),
      (error, { name }) => failureTo(`read ${name}`, error),
    );
  });
}

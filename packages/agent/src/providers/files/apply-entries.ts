import { renameSync, symlinkSync, unlinkSync } from 'node:fs';
import { setAttributesAt } from '../../host/files/attributes.ts';
import type { FileWrite } from '../../host/files/candidate-file.ts';
import { encodeName } from '../../host/files/file-names.ts';
import { type ManagedPaths, type Place, withPaths } from '../../host/files/managed-paths.ts';
import { streamOf } from '../../host/files/read-file.ts';
import { temporaryBeside } from '../../host/files/temporary-names.ts';
import { writeFiles } from '../../host/files/write-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { failureTo, flushed } from '../common/batch.ts';
import { type Applied, Failure, type ProviderContext, type Work } from '../provider.ts';
import { contentOf, declaresContent } from './file-content.ts';
import { type EntrySpec, type ObservedEntry, placeOf } from './observe-entry.ts';

type EntryWork = Work<EntrySpec, ObservedEntry>;

/** The path never stands empty: the new link is renamed over whatever was there. */
export function putLink(place: Place, target: string): void {
  place.paths.makeFolders(place.folder);
  const replacesLink = place.stat()?.isSymbolicLink();
  const temporary = temporaryBeside(place);
  symlinkSync(encodeName(target), temporary.at);
  try {
    renameSync(temporary.at, place.at);
  } catch (error) {
    unlinkSync(temporary.at);
    throw error;
  }
  place.noteNew('lnk_file');
  place.paths.changedFolders.add(place.folder);
  if (replacesLink) place.paths.release();
}

function remove(place: Place): void {
  const stats = place.stat();
  if (stats) unlinkSync(place.at);
  place.paths.changedFolders.add(place.folder);
  if (stats?.isSymbolicLink()) place.paths.release();
}

/** Undefined if the file's content can stay where it is. */
function writeFor(place: Place, { resource, observed }: EntryWork, context: ProviderContext): FileWrite | undefined {
  const { spec } = resource;
  const { stats, content, attributes } = observed.mismatch ?? {};
  const isCalledOff = (): boolean => context.yieldsToHold?.(resource.id) ?? false;
  const write = { path: place.path, isCalledOff, ...attributes?.wanted };
  if (content) {
    const validators = spec.validate === undefined ? undefined : [spec.validate];
    // An empty file must not replace one that appeared in the meantime.
    const basedOn = declaresContent(spec) ? undefined : null;
    return { content: contentOf(spec, context), validators, basedOn, ...write };
  }
  // A chmod would also change the file under its other names.
  return stats && stats.nlink > 1 ? { ...write, content: () => streamOf(place), basedOn: stats } : undefined;
}

/** Makes the change at once, or gives the write that it takes. */
function start(paths: ManagedPaths, work: EntryWork, context: ProviderContext): FileWrite | undefined {
  const { state, target } = work.resource.spec;
  const place = placeOf(paths, work.resource);
  if (state === 'absent') remove(place);
  else if (target !== undefined) putLink(place, target);
  else {
    const write = writeFor(place, work, context);
    if (write) return write;
    setAttributesAt(place, work.observed.mismatch?.attributes?.wanted ?? {});
  }
  return undefined;
}

export function applyEntries(work: EntryWork[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  return withPaths(context, async (paths) => {
    const started = await mapPaced(
      work,
      (item) => start(paths, item, context),
      (error, { resource }) => failureTo(`change ${resource.name}`, error),
    );
    const writes = started.filter((step): step is FileWrite => step !== undefined && !(step instanceof Failure));
    const errors = await writeFiles(paths, writes);
    let written = 0;
    const results = started.map((step) => {
      if (step === undefined || step instanceof Failure) return step ?? {};
      const error = errors[written++];
      return error ? new Failure(error.message) : {};
    });
    return flushed(paths, results);
  });
}

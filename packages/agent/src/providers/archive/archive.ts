import { posix } from 'node:path';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ArchiveSpec } from '@trueup/shared/resources/archive';
import { lookUpAccounts } from '../../host/accounts.ts';
import { setAttributesAt } from '../../host/attributes.ts';
import { flush } from '../../host/flush.ts';
import { displayUrl } from '../../host/http-get.ts';
import { type Place, withPaths } from '../../host/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { removeIfEmpty } from '../../host/remove-tree.ts';
import { namesIn, statFolder } from '../files/directory.ts';
import { Ownership } from '../files/ownership.ts';
import { allBelow, failureTo, needsOf, ownershipOf } from '../files/path-batch.ts';
import {
  type Applied,
  type Difference,
  type Failure,
  type Provider,
  type ProviderContext,
  sideEffects,
  type Work,
} from '../provider.ts';
import { ArchiveRecord, type Manifest } from './archive-record.ts';
import { type ListedEntry, listEntries } from './list-entries.ts';
import { readArchive } from './read-archive.ts';
import { hasOwner, type Owner, type OwnerAt, UnpackedFolder } from './unpacked-folder.ts';

interface ObservedArchive {
  owner: Owner;
  /** What the folder holds. */
  found: 'nothing' | 'other files' | 'another version' | 'this version';
  /** For people, one line each. */
  faults: string[];
  /** The folders that hold its entries. */
  folders: string[];
}

const digestOf = ({ blob, sha256 = '' }: ArchiveSpec): string => blob?.digest ?? sha256.toLowerCase();
const sourceOf = (spec: ArchiveSpec): string => `${digestOf(spec)} ${spec.strip ?? 0}`;

/** Where another resource has the last word, as over a config file that came with the archive, that is no drift. */
function ownEntries(name: string, entries: ListedEntry[], context: ProviderContext): ListedEntry[] {
  return entries.filter(({ kind, path }) => kind === 'folder' || !context.manages(posix.join(name, path)));
}

function ownersIn(name: string, owner: Owner, context: ProviderContext): OwnerAt {
  return (path) => (context.manages(ownershipOf(posix.resolve(name, `.${path}`))) ? {} : owner);
}

async function inspect(
  { name, spec }: Resource<ArchiveSpec>,
  place: Place,
  owner: Owner,
  context: ProviderContext,
): Promise<ObservedArchive> {
  const stats = statFolder(place);
  const manifest = stats && new ArchiveRecord(name, context).read();
  const blank = { owner, faults: [], folders: stats ? [place.path] : [] };
  if (!stats || !manifest) return { ...blank, found: stats && namesIn(place).length > 0 ? 'other files' : 'nothing' };
  if (spec.state === 'absent' || manifest.source !== sourceOf(spec)) return { ...blank, found: 'another version' };
  const entries = ownEntries(name, manifest.entries, context);
  const ownerAt = ownersIn(name, owner, context);
  const deviations = await UnpackedFolder.open(place, ownerAt, (folder) =>
    folder.deviations(entries, manifest.writtenMs),
  );
  const faults = deviations.map(({ entry, fault }) => `${posix.join(name, entry.path)}: ${fault}`);
  const folders = entries.flatMap(({ kind, path }) => (kind === 'folder' ? [posix.join(place.path, path)] : []));
  if (!hasOwner(stats, ownerAt('/'))) faults.unshift(`${name}: owner`);
  return { owner, found: 'this version', faults, folders: [place.path, ...folders] };
}

async function observe(
  resources: Resource<ArchiveSpec>[],
  context: ProviderContext,
): Promise<(ObservedArchive | Failure)[]> {
  const ownership = await Ownership.of(resources, context);
  const accounts = await lookUpAccounts(context, { users: resources.map(({ spec }) => spec.owner) });
  const observeOne = (resource: Resource<ArchiveSpec>): Promise<ObservedArchive> => {
    const { name, spec } = resource;
    const { uid, gid = accounts.user(spec.owner ?? '')?.gid } =
      spec.state === 'absent' ? {} : ownership.compare(spec, undefined).wanted;
    return withPaths(context, (paths) => inspect(resource, paths.follow(name), { uid, gid }, context));
  };
  return mapPaced(resources, observeOne, (error, { name }) => failureTo(`read ${name}`, error));
}

function diff({ spec }: Resource<ArchiveSpec>, { found, faults }: ObservedArchive): Difference | undefined {
  if (spec.state === 'absent') {
    return found === 'another version' ? { action: 'delete', diff: 'remove what was unpacked' } : undefined;
  }
  if (found === 'this version') return faults.length > 0 ? { action: 'update', diff: faults.join('\n') } : undefined;
  const origin = spec.url === undefined ? `an archive of ${spec.blob?.size} bytes` : displayUrl(spec.url);
  return { action: found === 'nothing' ? 'create' : 'update', diff: `unpack ${origin}` };
}

async function removeUnpacked(place: Place, record: ArchiveRecord): Promise<void> {
  const manifest = record.read();
  await UnpackedFolder.open(
    place,
    () => ({}),
    (folder) => folder.remove(manifest?.entries ?? []),
  );
  if (manifest?.madeFolder) removeIfEmpty(place);
  place.paths.changedFolders.add(place.folder);
  await flush(place.paths);
  record.forget();
}

async function unpack(
  place: Place,
  record: ArchiveRecord,
  { resource, observed }: Work<ArchiveSpec, ObservedArchive>,
  context: ProviderContext,
): Promise<void> {
  const { name, spec } = resource;
  const file =
    spec.url === undefined ? context.blobs.pathOf(digestOf(spec)) : await record.fetch(spec.url, digestOf(spec));
  const earlier = record.read();
  const source = sourceOf(spec);
  const known = earlier?.source === source ? earlier : undefined;
  const entries = known?.entries ?? (await listEntries(readArchive(file), spec.strip ?? 0));
  const kinds = new Map(entries.map(({ path, kind }) => [path, kind]));
  const obsolete = earlier?.entries.filter(({ path, kind }) => kinds.get(path) !== kind) ?? [];

  const stats = statFolder(place);
  const manifest: Manifest = { entries, madeFolder: !stats || (earlier?.madeFolder ?? false) };
  // After a crash, this says what may have been unpacked already.
  if (!known) await record.write({ ...manifest, entries: [...obsolete, ...entries] });
  place.paths.makeFolders(place.path);
  const ownerAt = ownersIn(name, observed.owner, context);
  setAttributesAt(place, ownerAt('/'));
  await flush(place.paths);
  await UnpackedFolder.open(place, ownerAt, async (folder) => {
    await folder.remove(ownEntries(name, obsolete, context));
    const wanted = known && stats ? ownEntries(name, entries, context) : entries;
    await folder.repair(await folder.deviations(wanted, known?.writtenMs ?? 0), () => readArchive(file));
  });
  await record.write({ ...manifest, source });
  record.dropDownloadsBut(digestOf(spec));
}

function apply(work: Work<ArchiveSpec, ObservedArchive>[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const applyOne = (item: Work<ArchiveSpec, ObservedArchive>): Promise<Applied> =>
    withPaths(context, async (paths) => {
      const { name, spec } = item.resource;
      const place = paths.follow(name);
      const record = new ArchiveRecord(name, context);
      await (spec.state === 'absent' ? removeUnpacked(place, record) : unpack(place, record, item, context));
      return {};
    });
  return mapPaced(work, applyOne, (error, { resource }) =>
    failureTo(`unpack the archive into ${resource.name}`, error),
  );
}

export const archiveProvider: Provider<ArchiveSpec, ObservedArchive> = {
  type: 'archive',
  version: 1,
  observe,
  diff,
  apply,
  inverse: async (_resource, { found }) => (found === 'nothing' ? { state: 'absent' } : undefined),
  lock: ({ name }) => `path:${name}`,
  needs: ({ name, spec }) => (spec.state === 'absent' ? [] : needsOf(name, spec)),
  provides: ({ name, spec }) =>
    spec.state === 'absent' ? [] : [`path:${name}`, `path:${allBelow(name)}`, sideEffects],
  watches: ({ name }) => [{ path: name }],
  watchesFound: ({ folders }) => folders.map((path) => ({ path, depth: 'entries' })),
};

// An archive is unpacked once, and a manifest of its entries is kept in the state folder (`archive-record.ts`). After
// that, observing compares the folder with the manifest, and reads the archive only to repair entries or to unpack a
// new version. `read-archive.ts` parses tar and zip, `list-entries.ts` checks the entries, and `unpacked-folder.ts`
// writes them.
import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import { isAtLevel } from '@trueup/shared/level';
import { displayUrl } from '@trueup/shared/outbound/login';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ArchiveSpec } from '@trueup/shared/resources/archive';
import { lookUpAccounts } from '../../host/accounts/accounts.ts';
import { setAttributesAt } from '../../host/files/attributes.ts';
import { flush } from '../../host/files/flush.ts';
import { type Place, withPaths } from '../../host/files/managed-paths.ts';
import { removeIfEmpty } from '../../host/files/remove-tree.ts';
import { mapPaced } from '../../host/paced.ts';
import { cannot } from '../../host/system-error.ts';
import { failureTo } from '../common/batch.ts';
import { pathDifference, realPathLine } from '../common/diff-lines.ts';
import { allBelow, ownershipOf, pathFootprint } from '../common/edges.ts';
import { namesIn, statFolder } from '../files/directory.ts';
import { Ownership } from '../files/ownership.ts';
import {
  type Applied,
  type Difference,
  defineProvider,
  type Failure,
  type ProviderContext,
  sideEffects,
  type Work,
} from '../provider.ts';
import { type ArchiveManifest, ArchiveRecord } from './archive-record.ts';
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
  /** Set where a link leads elsewhere. */
  resolved?: string;
  /** The entries of a new version, if its archive is on the host already. */
  listed?: ListedEntry[];
  /** The paths that go. Where the new version is not `listed`, those that may. */
  toRemove: string[];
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

/** The first release unpacked a name that isn't UTF-8 with U+FFFD in it. From level 2, that is put right. */
function isUnpacked(resource: Resource<ArchiveSpec>, { source, folder, entries }: ArchiveManifest): boolean {
  if (source !== sourceOf(resource.spec)) return false;
  const isMisread = (entry: ListedEntry): boolean =>
    entry.path.includes('\uFFFD') || (entry.kind === 'symlink' && entry.target.includes('\uFFFD'));
  return folder !== undefined || !isAtLevel(resource, 2) || !entries.some(isMisread);
}

/** What was unpacked earlier, and is not among these entries. Once a link leads elsewhere, nothing there is ours. */
function obsoleteIn(place: Place, earlier: ArchiveManifest | undefined, entries: ListedEntry[]): ListedEntry[] {
  if (!earlier || (earlier.folder ?? place.path) !== place.path) return [];
  const kinds = new Map(entries.map(({ path, kind }) => [path, kind]));
  return earlier.entries.filter(({ path, kind }) => kinds.get(path) !== kind);
}

/** Undefined where the archive has yet to arrive: a plan neither downloads it nor gets it from the server. */
async function listIfAvailable(
  { name, spec }: Resource<ArchiveSpec>,
  context: ProviderContext,
): Promise<ListedEntry[] | undefined> {
  const store = spec.url === undefined ? undefined : new ArchiveRecord(name, context);
  const file = store?.pathOfDownload(digestOf(spec)) ?? context.blobs.pathOf(digestOf(spec));
  if (!existsSync(file)) return undefined;
  return listEntries(readArchive(file), spec.strip ?? 0).catch((error: unknown) => {
    throw cannot(`unpack the archive into ${name}`, error);
  });
}

/** What a new version, or `state: absent`, would remove and overwrite in a folder that holds something. */
async function predictChanges(
  resource: Resource<ArchiveSpec>,
  place: Place,
  manifest: ArchiveManifest | undefined,
  context: ProviderContext,
): Promise<Pick<ObservedArchive, 'listed' | 'toRemove' | 'faults'>> {
  const listed = resource.spec.state === 'absent' ? [] : await listIfAvailable(resource, context);
  const obsolete = ownEntries(resource.name, obsoleteIn(place, manifest, listed ?? []), context);
  const pathOf = ({ path }: ListedEntry): string => posix.join(place.path, path);
  const isWhole = ({ kind }: ListedEntry): boolean => kind !== 'folder';
  return UnpackedFolder.open(
    place,
    () => ({}),
    async (folder) => {
      const differing = await folder.deviations(listed?.filter(isWhole) ?? [], 0);
      const faults = differing.flatMap(({ entry, fault }) => (fault === 'missing' ? [] : `replace ${pathOf(entry)}`));
      const toRemove = await folder.removable(obsolete);
      return { listed, faults, toRemove: toRemove.map((entry) => pathOf(entry) + (isWhole(entry) ? '' : '/')).sort() };
    },
  );
}

async function inspect(
  resource: Resource<ArchiveSpec>,
  place: Place,
  owner: Owner,
  context: ProviderContext,
): Promise<ObservedArchive> {
  const { name, spec } = resource;
  const stats = statFolder(place);
  const manifest = stats && new ArchiveRecord(name, context).read();
  const resolved = place.path === name ? undefined : place.path;
  const blank = { owner, resolved, faults: [], toRemove: [], folders: stats ? [place.path] : [] };
  if (!stats || (!manifest && namesIn(place).length === 0)) return { ...blank, found: 'nothing' };
  if (!manifest || spec.state === 'absent' || !isUnpacked(resource, manifest)) {
    const found = manifest ? 'another version' : 'other files';
    return { ...blank, found, ...(await predictChanges(resource, place, manifest, context)) };
  }
  const entries = ownEntries(name, manifest.entries, context);
  const ownerAt = ownersIn(name, owner, context);
  const deviations = await UnpackedFolder.open(place, ownerAt, (folder) =>
    folder.deviations(entries, manifest.writtenMs),
  );
  const faults = deviations.map(({ entry, fault }) => `${posix.join(place.path, entry.path)}: ${fault}`);
  const folders = entries.flatMap(({ kind, path }) => (kind === 'folder' ? [posix.join(place.path, path)] : []));
  if (!hasOwner(stats, ownerAt('/'))) faults.unshift(`${place.path}: owner`);
  return { ...blank, found: 'this version', faults, folders: [place.path, ...folders] };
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

function diff({ name, spec }: Resource<ArchiveSpec>, observed: ObservedArchive): Difference | undefined {
  const { found, faults, resolved, listed, toRemove } = observed;
  const where = realPathLine(resolved);
  const removals = toRemove.map((path) => `remove ${path}${listed ? '' : ', unless the new archive has it'}`);
  if (spec.state === 'absent') {
    if (found !== 'another version') return undefined;
    return pathDifference('delete', [...where, 'remove what was unpacked', ...removals], toRemove);
  }
  if (found === 'this version') return faults.length > 0 ? pathDifference('update', faults) : undefined;
  const origin = spec.url === undefined ? `an archive of ${spec.blob?.size} bytes` : displayUrl(spec.url);
  if (found === 'nothing') return pathDifference('create', [...where, `unpack ${origin}`]);
  if (listed) return pathDifference('update', [...where, `unpack ${origin}`, ...removals, ...faults], toRemove);
  const folder = resolved ?? name;
  const lines = [...where, `unpack ${origin}`, `replace the files in ${folder} that it also has`, ...removals];
  return pathDifference(
    'update',
    lines,
    toRemove.length > 0 ? [`the entries of ${folder} that the new archive lacks`] : [],
  );
}

async function removeUnpacked(
  name: string,
  place: Place,
  record: ArchiveRecord,
  context: ProviderContext,
): Promise<void> {
  const manifest = record.read();
  await UnpackedFolder.open(
    place,
    () => ({}),
    (folder) => folder.remove(ownEntries(name, obsoleteIn(place, manifest, []), context)),
  );
  if (manifest?.madeFolder && (manifest.folder ?? place.path) === place.path) removeIfEmpty(place);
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
  const known = earlier && isUnpacked(resource, earlier) ? earlier : undefined;
  const entries = known?.entries ?? observed.listed ?? (await listEntries(readArchive(file), spec.strip ?? 0));
  const obsolete = obsoleteIn(place, earlier, entries);

  const stats = statFolder(place);
  // A repair keeps the entries of the first release's manifest, so it must stay recognisable as one.
  const folder = known && known.folder === undefined ? undefined : place.path;
  const manifest: ArchiveManifest = { entries, folder, madeFolder: !stats || (earlier?.madeFolder ?? false) };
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
      await (spec.state === 'absent'
        ? removeUnpacked(name, place, record, context)
        : unpack(place, record, item, context));
      return {};
    });
  return mapPaced(work, applyOne, (error, { resource }) =>
    failureTo(`unpack the archive into ${resource.name}`, error),
  );
}

export const archiveProvider = defineProvider<ArchiveSpec, ObservedArchive>({
  kind: 'state',
  type: 'archive',
  tools: [
    { programs: ['xz'], packages: 'xz-utils or xz', onlyFor: 'an archive that is packed with it' },
    { programs: ['bzip2'], packages: 'bzip2', onlyFor: 'an archive that is packed with it' },
    { programs: ['zstd'], packages: 'zstd', onlyFor: 'an archive that is packed with it' },
  ],
  ...pathFootprint,
  observe,
  diff,
  apply,
  inverse: async (_resource, { found }) => (found === 'nothing' ? { state: 'absent' } : undefined),
  provides: ({ name, spec }) =>
    spec.state === 'absent' ? [] : [`path:${name}`, `path:${allBelow(name)}`, sideEffects],
  watchesFound: ({ folders }) => folders.map((path) => ({ path, depth: 'entries' })),
});

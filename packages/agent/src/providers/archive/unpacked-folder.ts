import { lchownSync, mkdirSync, type Stats, unlinkSync } from 'node:fs';
import { posix } from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { type Attributes, permissionsOf, setAttributesAt } from '../../host/files/attributes.ts';
import type { FileWrite } from '../../host/files/candidate-file.ts';
import { readLink } from '../../host/files/file-names.ts';
import { flush } from '../../host/files/flush.ts';
import { type ManagedPaths, type Place, withPaths } from '../../host/files/managed-paths.ts';
import { digestOfFile, kindOf, streamOf } from '../../host/files/read-file.ts';
import { entriesOf, entryAt, removeIfEmpty } from '../../host/files/remove-tree.ts';
import { writeFiles } from '../../host/files/write-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { cannot } from '../../host/system-error.ts';
import { putLink } from '../files/apply-entries.ts';
import type { ListedEntry, ListedFile } from './list-entries.ts';
import type { PackedEntry } from './read-archive.ts';

export type Owner = Pick<Attributes, 'uid' | 'gid'>;

/** By an entry's path. */
export type OwnerAt = (path: string) => Owner;

export interface Deviation {
  entry: ListedEntry;
  fault: 'missing' | 'kind' | 'content' | 'mode' | 'owner';
}

export const hasOwner = (stats: Stats, { uid = stats.uid, gid = stats.gid }: Owner): boolean =>
  stats.uid === uid && stats.gid === gid;

function isKind(stats: Stats, { kind }: ListedEntry): boolean {
  if (kind === 'file') return stats.isFile();
  return kind === 'folder' ? stats.isDirectory() : stats.isSymbolicLink();
}

const deepestFirst = (entries: ListedEntry[]): ListedEntry[] =>
  entries.toSorted((a, b) => b.path.length - a.path.length);

/** An archive's folder. It is the root of all paths here, so no name and no link can lead out of it. */
export class UnpackedFolder {
  private constructor(
    private readonly paths: ManagedPaths,
    private readonly name: string,
    private readonly ownerAt: OwnerAt,
  ) {}

  static open<Result>(
    place: Place,
    ownerAt: OwnerAt,
    use: (folder: UnpackedFolder) => Promise<Result>,
  ): Promise<Result> {
    const host = { root: place.paths.openFolder(place.path).prefix, run: place.paths.host.run };
    return withPaths(host, (paths) => use(new UnpackedFolder(paths, place.path, ownerAt)));
  }

  /** A file that has not been touched since `verifiedMs` is not read. */
  async deviations(entries: ListedEntry[], verifiedMs: number): Promise<Deviation[]> {
    const faults = await this.#each(entries, 'read', (entry) => this.#faultOf(entry, verifiedMs));
    return entries.flatMap((entry, index) => (faults[index] ? [{ entry, fault: faults[index] }] : []));
  }

  /** Those of the entries that `remove` would take away. */
  async removable(entries: ListedEntry[]): Promise<ListedEntry[]> {
    const removable = new Set<string>();
    await this.#each(deepestFirst(entries), 'read', (entry) => {
      const place = this.#placeIfThere(entry);
      const children = place && entry.kind === 'folder' ? [...entriesOf(entryAt(place))] : [];
      if (place && children.every(({ path }) => removable.has(path))) removable.add(entry.path);
    });
    return entries.filter(({ path }) => removable.has(path));
  }

  /** Folders that still hold something stay. */
  async remove(entries: ListedEntry[]): Promise<void> {
    await this.#each(deepestFirst(entries), 'remove', (entry) => {
      const place = this.#placeIfThere(entry);
      if (!place) return;
      if (entry.kind === 'folder') removeIfEmpty(place);
      else unlinkSync(place.at);
      this.paths.changedFolders.add(place.folder);
      if (entry.kind !== 'file') this.paths.release();
    });
    await flush(this.paths);
  }

  async repair(deviations: Deviation[], openArchive: () => AsyncGenerator<PackedEntry>): Promise<void> {
    const entries = deviations.map(({ entry }) => entry);
    await this.#each(entries, 'make', (entry) => {
      const place = this.paths.locate(entry.path);
      if (entry.kind === 'folder') this.#putFolder(place, entry.mode);
      if (entry.kind !== 'symlink') return;
      putLink(place, entry.target);
      const { uid = -1, gid = -1 } = this.ownerAt(entry.path);
      lchownSync(place.at, uid, gid);
    });
    const files = entries.filter((entry) => entry.kind === 'file');
    await this.#putFiles(files, openArchive);
    await flush(this.paths);
  }

  #placeIfThere(entry: ListedEntry): Place | undefined {
    const place = this.paths.locate(entry.path);
    const stats = place.path === entry.path ? place.stat() : undefined;
    return stats && isKind(stats, entry) ? place : undefined;
  }

  #faultOf(
    entry: ListedEntry,
    verifiedMs: number,
  ): Deviation['fault'] | undefined | Promise<Deviation['fault'] | undefined> {
    const place = this.paths.locate(entry.path);
    const stats = place.path === entry.path ? place.stat() : undefined;
    if (!stats) return 'missing';
    if (!isKind(stats, entry)) return 'kind';
    if (!hasOwner(stats, this.ownerAt(entry.path))) return 'owner';
    if (entry.kind === 'folder') return undefined;
    if (entry.kind === 'symlink') return readLink(place.at) === entry.target ? undefined : 'content';
    if (stats.size !== entry.size) return 'content';
    if (permissionsOf(stats) !== entry.mode) return 'mode';
    if (stats.ctimeMs < verifiedMs && stats.mtimeMs === entry.mtime * 1000) return undefined;
    return digestOfFile(place).then((digest) => (digest === entry.digest ? undefined : 'content'));
  }

  #putFolder(place: Place, mode: number): void {
    const stats = place.stat();
    if (stats && !stats.isDirectory()) {
      const path = posix.join(this.name, place.path);
      throw new TrueupError('wrong-kind', `${path} is a ${kindOf(stats)}, where the archive has a folder.`);
    }
    if (!stats) {
      mkdirSync(place.at, 0o700);
      place.noteNew('dir');
    }
    setAttributesAt(place, { ...this.ownerAt(place.path), mode: stats ? undefined : mode });
    this.paths.changedFolders.add(place.folder);
  }

  /** One pass over the archive serves all files, since writes take their content in order. */
  async #putFiles(files: ListedFile[], openArchive: () => AsyncGenerator<PackedEntry>): Promise<void> {
    if (files.length === 0) return;
    const archive = openArchive();
    let passed = -1;
    const contentAt = async function* (position: number): AsyncGenerator<Uint8Array> {
      let packed: PackedEntry | undefined;
      for (; passed < position; passed++) packed = (await archive.next()).value;
      if (!packed) throw new Error('the archive ended early');
      yield* packed.content();
    };
    const originals = new Map<number, FileWrite>();
    const copies: FileWrite[] = [];
    for (const { path, mode, mtime, position } of files.toSorted((a, b) => a.position - b.position)) {
      const write = { path, mode, mtime, ...this.ownerAt(path) };
      const original = originals.get(position);
      if (original) copies.push({ ...write, content: () => streamOf(this.paths.locate(original.path)) });
      else originals.set(position, { ...write, content: () => contentAt(position) });
    }
    try {
      await this.#write([...originals.values()]);
      await this.#write(copies);
    } finally {
      await archive.return(undefined);
    }
  }

  async #write(writes: FileWrite[]): Promise<void> {
    const error = (await writeFiles(this.paths, writes)).find(Boolean);
    if (error) throw new TrueupError(error.code, `Below ${this.name}: ${error.message}`);
  }

  #each<Result>(
    entries: ListedEntry[],
    action: string,
    step: (entry: ListedEntry) => Result | Promise<Result>,
  ): Promise<Result[]> {
    return mapPaced(entries, step, (error, { path }) => {
      throw cannot(`${action} ${posix.join(this.name, path)}`, error);
    });
  }
}

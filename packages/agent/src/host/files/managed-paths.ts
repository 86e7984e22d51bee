// The agent is root, and works in folders that other users can change at any moment. So no managed file is reached by
// its path. `ManagedPaths` resolves a path to a `Place`, which is a name in a folder that is kept open. The other files
// here read, write and remove places, and `trust.ts` says which links they may follow. A write goes to a temporary name
// and is renamed into place. Changes are noted on the `ManagedPaths`, and `flush` makes a whole batch durable at once.
import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readlinkSync,
  type Stats,
} from 'node:fs';
import { posix } from 'node:path';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { RunCommand } from '../process/command.ts';
import { encodeName } from './file-names.ts';
import { requireAnswerAt } from './remote-mounts.ts';
import { hasSelinux, unlabelledFolders } from './selinux.ts';
import { readTrustedLink } from './trust.ts';

/** What this layer needs of a provider's context. */
export interface Host {
  root: string;
  run: RunCommand;
  log?: Log;
}

/** Refers to a file without opening it for reading, so it needs no permission and wakes no device. Node has no name for it. */
export const O_PATH = 0o10000000;

const folderFlags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;

interface OpenFolder {
  fd: number;
  /** `/proc/self/fd/N/`. A name after it is looked up in this very folder, wherever it has been moved. */
  prefix: string;
  stats: Stats;
}

interface Folder {
  /** With no link and no `..` in it. */
  path: string;
  /** Absent if there is no such folder. */
  open?: OpenFolder;
}

/** One that waits for its SELinux label. */
export interface NewEntry {
  /** Where it is now. */
  place: Place;
  /** In `matchpathcon`'s words. */
  kind: 'file' | 'dir' | 'lnk_file';
  /** The path on this machine that it has, or is about to get. */
  realPath: string;
}

const ifPresent = { throwIfNoEntry: false } as const;

export const childPath = (folder: string, name: string): string => (folder === '/' ? `/${name}` : `${folder}/${name}`);

/** One name in one folder. Neither has to exist. */
export class Place {
  readonly path: string;

  constructor(
    readonly paths: ManagedPaths,
    readonly folder: string,
    readonly name: string,
  ) {
    this.path = name === '.' ? folder : childPath(folder, name);
  }

  /** For one system call, made at once, that doesn't follow a link in the last step. Never keep it. */
  get at(): string | Buffer {
    return encodeName(this.paths.openFolder(this.folder).prefix + this.name);
  }

  /** For other programs. Unlike `at`, it is open to a race with whoever owns a parent. */
  get realPath(): string {
    return posix.join(this.paths.host.root, this.path);
  }

  get folderStats(): Stats {
    return this.paths.openFolder(this.folder).stats;
  }

  /** Of the entry itself, even if it is a link. */
  stat(): Stats | undefined {
    const folder = this.paths.findFolder(this.folder);
    if (!folder) return undefined;
    this.paths.requireAnswerAt(this.path);
    return lstatSync(encodeName(folder.prefix + this.name), ifPresent);
  }

  /** Says that it has just been made. `name` is the one that it will get, if it has a temporary one. */
  noteNew(kind: NewEntry['kind'], name = this.name): void {
    if (!hasSelinux()) return;
    const realPath = childPath(readlinkSync(`/proc/self/fd/${this.paths.openFolder(this.folder).fd}`), name);
    if (kind === 'dir') unlabelledFolders.add(realPath);
    this.paths.newEntries.push({ place: this, kind, realPath });
  }

  sibling(name: string): Place {
    return new Place(this.paths, this.folder, name);
  }
}

/**
 * Finds managed paths for one batch. It walks from the root one folder at a time and keeps each open, so a path
 * can't leave the root, and nobody can swap a checked folder for a link. It follows only links that root owns.
 */
export class ManagedPaths {
  /** What the next `flush` makes durable. */
  readonly changedFiles: Place[] = [];
  readonly changedFolders = new Set<string>();
  /** What it labels. Always empty without SELinux. */
  readonly newEntries: NewEntry[] = [];
  readonly #folders = new Map<string, Folder>();
  readonly #descriptors: number[] = [];

  constructor(readonly host: Host) {}

  /** The entry itself, even if it is a link. */
  locate(path: string): Place {
    const cut = path.lastIndexOf('/');
    const name = path.slice(cut + 1);
    if (name !== '' && name !== '.' && name !== '..') return new Place(this, this.#find(path.slice(0, cut)).path, name);
    const whole = this.#find(path).path;
    return whole === '/' ? new Place(this, '/', '.') : this.locate(whole);
  }

  /** Where the path leads, if it is a link. */
  follow(path: string): Place {
    let place = this.locate(path);
    for (let links = 0; links < limits.linksPerPath; links++) {
      const stats = place.stat();
      if (!stats?.isSymbolicLink()) return place;
      const target = readTrustedLink(place.at, place.path, stats, place.folderStats);
      place = this.locate(target.startsWith('/') ? target : childPath(place.folder, target));
    }
    throw tooManyLinks(path);
  }

  findFolder(path: string): OpenFolder | undefined {
    return this.#find(path).open;
  }

  openFolder(path: string): OpenFolder {
    const folder = this.findFolder(path);
    if (!folder) throw new TrueupError('ENOENT', `The folder ${path} doesn't exist.`);
    return folder;
  }

  /** Makes the folder and its parents where they are missing, with mode 0755 whatever the umask. */
  makeFolders(path: string): void {
    const folder = this.#find(path);
    if (folder.open) return;
    if (folder.path === '/') throw new TrueupError('ENOENT', `The root ${this.host.root} doesn't exist.`);
    const place = this.locate(folder.path);
    this.makeFolders(place.folder);
    try {
      mkdirSync(place.at, 0o755);
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
      if (this.findFolder(place.path)) return;
      throw new TrueupError('not-a-folder', `${place.path} is in the way: it is not a folder.`);
    }
    withDescriptor(openSync(place.at, folderFlags), (fd) => {
      const { mode } = fstatSync(fd);
      if ((mode & 0o755) !== 0o755) fchmodSync(fd, (mode & 0o7777) | 0o755);
    });
    place.noteNew('dir');
    this.changedFolders.add(place.folder).add(place.path);
  }

  /** Throws if a file system is mounted there whose server is away. */
  requireAnswerAt(path: string): void {
    requireAnswerAt(this.host.root === '/' ? path : this.host.root + path);
  }

  /** Lets go of all folders; they are found again when needed. Call it after moving or removing one. */
  release(): void {
    for (const fd of this.#descriptors.splice(0)) closeSync(fd);
    this.#folders.clear();
  }

  #find(path: string): Folder {
    const known = this.#folders.get(path);
    if (known) return known;
    if (this.#descriptors.length >= limits.openPaths) this.release();
    return this.#walk(path, { links: 0 });
  }

  #walk(path: string, followed: { links: number }): Folder {
    const known = this.#folders.get(path || '/');
    if (known) return known;
    const cut = path.lastIndexOf('/');
    const folder =
      cut < 0 || path === '/'
        ? this.#open('/', this.host.root, 0)
        : this.#step(this.#walk(path.slice(0, cut), followed), path.slice(cut + 1), followed);
    if (folder.open) this.#folders.set(path, folder).set(folder.path, folder);
    return folder;
  }

  #step(parent: Folder, name: string, followed: { links: number }): Folder {
    if (name === '' || name === '.') return parent;
    if (name === '..') return this.#walk(posix.dirname(parent.path), followed);
    const path = childPath(parent.path, name);
    if (!parent.open) return { path };
    this.requireAnswerAt(path);
    const at = encodeName(parent.open.prefix + name);
    const stats = lstatSync(at, ifPresent);
    if (stats?.isDirectory()) return this.#open(path, at, constants.O_NOFOLLOW);
    if (!stats?.isSymbolicLink()) return { path };
    if (++followed.links > limits.linksPerPath) throw tooManyLinks(path);
    const target = readTrustedLink(at, path, stats, parent.open.stats);
    return this.#walk(target.startsWith('/') ? target : childPath(parent.path, target), followed);
  }

  #open(path: string, at: string | Buffer, flags: number): Folder {
    const fd = openSync(at, O_PATH | constants.O_DIRECTORY | flags);
    this.#descriptors.push(fd);
    return { path, open: { fd, prefix: `/proc/self/fd/${fd}/`, stats: fstatSync(fd) } };
  }
}

function tooManyLinks(path: string): TrueupError {
  return new TrueupError('link-loop', `${path} leads through a loop of symbolic links.`);
}

let ownProcFolder: string | undefined;

/** A path by which a child process reaches one of the agent's open files. */
export function pathForChild(fd: number): string {
  ownProcFolder ??= `/proc/${readlinkSync('/proc/self')}`;
  return `${ownProcFolder}/fd/${fd}`;
}

export function withDescriptor<Result>(fd: number, use: (fd: number) => Result): Result {
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

export async function withPaths<Result>(
  host: Host,
  use: (paths: ManagedPaths) => Result | Promise<Result>,
): Promise<Result> {
  const paths = new ManagedPaths(host);
  try {
    return await use(paths);
  } finally {
    paths.release();
  }
}

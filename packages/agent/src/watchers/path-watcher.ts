import {
  type FSWatcher,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  watch as watchFolder,
} from 'node:fs';
import { basename, relative } from 'node:path';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { folderIdentity } from '../host/files/folder-identity.ts';
import { requireAnswerAlong } from '../host/files/remote-mounts.ts';
import { changedMountPoints, parseMountInfo, readMountInfo } from '../host/mount-table.ts';
import type { PathWatch, Watcher, WatchListener } from './watcher.ts';

/** Node hides inotify's overflow event, so a burst that fills this share of the queue counts as one. */
const overflowShare = 0.75;
const defaultQueueLength = 16_384;
const pollMs = 5000;

const usedUp: Record<string, string> = {
  ENOSPC: 'fs.inotify.max_user_watches is used up',
  EMFILE: 'fs.inotify.max_user_instances, or the limit on open files, is used up',
};

/** A name in a folder, as it was when it was last looked at. */
class Entry {
  kind: 'folder' | 'link' | 'other' = 'other';
  target = '';
  children: Map<string, Entry> | undefined;
  handle: FSWatcher | undefined;
  /** Watches whose path ends here, stops here while the rest is missing, or leads through this link. */
  readonly ending = new Set<PathWatch>();
  /** Watches of this folder's entries. */
  inside: Set<PathWatch> | undefined;

  constructor(
    readonly realPath: string,
    readonly parent?: Entry,
  ) {
    try {
      requireAnswerAlong(realPath);
      const stats = lstatSync(realPath, { throwIfNoEntry: false });
      if (stats?.isSymbolicLink()) this.target = readlinkSync(realPath);
      this.kind = stats?.isDirectory() ? 'folder' : this.target ? 'link' : 'other';
    } catch {
      // It is out of reach for now. Its folder is watched, and tells when that changes.
    }
  }

  /** `path.join` would normalise the whole path again, which is a tenth of a full check. */
  pathOf(name: string): string {
    return this.realPath.endsWith('/') ? this.realPath + name : `${this.realPath}/${name}`;
  }

  *subtree(): Generator<Entry> {
    yield this;
    for (const child of this.children?.values() ?? []) yield* child.subtree();
  }
}

function realFolderOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

function mountInfoOr(earlier: Buffer): Buffer {
  try {
    return readMountInfo();
  } catch {
    return earlier;
  }
}

function queueLength(): number {
  try {
    return Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));
  } catch {
    return defaultQueueLength;
  }
}

/**
 * Watches the folders on the way to each path, never the path itself, because a watch follows an inode and editors
 * replace those. A folder is watched before its entries are looked at, so no change falls in between.
 *
 * Two things put other files under a path with no event: a mount, and a rename above the root. Both are polled for.
 */
export class PathWatcher implements Watcher {
  readonly #burstLimit = queueLength() * overflowShare;
  #top: Entry | undefined;
  #listener: WatchListener | undefined;
  #folders = 0;
  #burst = 0;
  #rootIdentity: string | undefined;
  #mounts: Buffer = Buffer.alloc(0);
  #poller: NodeJS.Timeout | undefined;

  constructor(
    private readonly root: string,
    private readonly folderLimit: number = limits.watchedFolders,
  ) {}

  watch(watches: PathWatch[], listener: WatchListener): void {
    // Folders that stay share their kernel watch with the old handles, so closing those last leaves no gap.
    const old = this.#top;
    const stale = [...(old?.subtree() ?? [])].flatMap((entry) => entry.handle ?? []);
    this.#folders = 0;
    this.#listener = listener;
    if (!this.#poller) this.#startPolling();
    this.#openRoot();
    for (const watch of watches) this.add(watch);
    for (const handle of stale) handle.close();
  }

  close(): void {
    if (this.#top) this.#forget(this.#top);
    this.#top = undefined;
    clearInterval(this.#poller);
    this.#poller = undefined;
  }

  /** Follows the path as far as it exists. Links are resolved within the root. */
  add(watch: PathWatch): void {
    const top = this.#top;
    if (!top) return;
    const rest = watch.path.split('/').reverse();
    let entry = top;
    for (let links = 0; rest.length > 0 && entry.kind === 'folder'; ) {
      const name = rest.pop();
      if (!name || name === '.') continue;
      const folder = entry;
      entry = name === '..' ? (folder.parent ?? top) : this.#child(folder, name);
      if (entry.kind !== 'link' || ++links > limits.linksPerPath) continue;
      entry.ending.add(watch);
      rest.push(...entry.target.split('/').reverse());
      entry = entry.target.startsWith('/') ? top : folder;
    }
    entry.ending.add(watch);
    if (watch.depth) this.#watchInside(entry, watch);
  }

  #openRoot(): void {
    this.#rootIdentity = folderIdentity(this.root);
    // A link may have taken the root's place.
    this.#top = new Entry(this.#rootIdentity === undefined ? this.root : realFolderOf(this.root));
  }

  #startPolling(): void {
    this.#mounts = mountInfoOr(this.#mounts);
    this.#poller = setInterval(() => this.#poll(), pollMs).unref();
  }

  /** An idle agent does this for ever, so it wakes no other thread, and parses only a table that has changed. */
  #poll(): void {
    const before = this.#mounts;
    this.#mounts = mountInfoOr(before);
    if (folderIdentity(this.root) !== this.#rootIdentity) this.#lookAgainAtRoot();
    else if (!before.equals(this.#mounts)) {
      const changed = changedMountPoints(parseMountInfo(before), parseMountInfo(this.#mounts));
      for (const point of changed) this.#lookAgainAt(point);
    }
  }

  #lookAgainAtRoot(): void {
    if (!this.#top) return;
    const affected = new Set(this.#forget(this.#top));
    this.#openRoot();
    for (const watch of affected) this.add(watch);
    for (const watch of affected) this.#listener?.changed(watch);
  }

  #lookAgainAt(realPath: string): void {
    const names = relative(this.#top?.realPath ?? this.root, realPath).split('/');
    const name = names.pop();
    const folder = names.reduce<Entry | undefined>((entry, each) => entry?.children?.get(each), this.#top);
    if (folder && name && (folder.children?.has(name) || folder.inside))
      this.#report(folder, this.#lookAgain(folder, name));
  }

  #child(folder: Entry, name: string): Entry {
    const children = this.#open(folder);
    const child = children.get(name) ?? new Entry(folder.pathOf(name), folder);
    children.set(name, child);
    return child;
  }

  #watchInside(folder: Entry, watch: PathWatch): void {
    if (folder.kind !== 'folder' || folder.inside?.has(watch)) return;
    this.#open(folder);
    folder.inside = (folder.inside ?? new Set()).add(watch);
    if (watch.depth !== 'tree' || !folder.handle) return;
    try {
      for (const found of readdirSync(folder.realPath, { withFileTypes: true })) {
        if (found.isDirectory()) this.#watchInside(this.#child(folder, found.name), watch);
      }
    } catch (error) {
      this.#cannotWatch(folder, error);
    }
  }

  #open(folder: Entry): Map<string, Entry> {
    if (folder.children) return folder.children;
    folder.children = new Map();
    try {
      if (this.#folders >= this.folderLimit) throw new Error(`${this.folderLimit} folders are watched already`);
      folder.handle = watchFolder(folder.realPath, (event, name) => this.#onEvent(folder, event, name));
      folder.handle.on('error', (error) => this.#cannotWatch(folder, error));
      this.#folders++;
    } catch (error) {
      this.#cannotWatch(folder, error);
    }
    return folder.children;
  }

  #cannotWatch(folder: Entry, error: unknown): void {
    const code = codeOf(error);
    // It has just gone, and the event that says so is on its way.
    if (code === 'ENOENT' || code === 'ENOTDIR') return;
    const reason = usedUp[code ?? ''] ?? messageOf(error);
    this.#listener?.incomplete(`${folder.realPath} can't be watched: ${reason}.`);
  }

  /** Drops what is known at and below the entry, and returns the watches that led there. */
  #forget(gone: Entry): PathWatch[] {
    const entries = [...gone.subtree()];
    for (const entry of entries) {
      if (entry.handle) this.#folders--;
      entry.handle?.close();
    }
    return entries.flatMap((entry) => [...entry.ending]);
  }

  #onEvent(folder: Entry, event: string, name: string | null): void {
    this.#countEvent();
    if (name === null) return;
    // A folder's own move or removal comes under its own name. Of any other than the root, its parent tells too.
    if (event === 'rename' && folder === this.#top && name === basename(folder.realPath)) this.#lookAgainAtRoot();
    else this.#report(folder, event === 'rename' ? this.#lookAgain(folder, name) : folder.children?.get(name)?.ending);
  }

  #report(folder: Entry, affected: Iterable<PathWatch> | undefined): void {
    for (const watch of affected ?? []) this.#listener?.changed(watch);
    for (const watch of folder.inside ?? []) this.#listener?.changed(watch);
  }

  /** Inode numbers are reused at once, so a folder that was made again can't be told from the old one. */
  #lookAgain(folder: Entry, name: string): PathWatch[] {
    const known = folder.children?.get(name);
    const affected = known ? this.#forget(known) : [];
    folder.children?.delete(name);
    for (const watch of affected) this.add(watch);
    for (const watch of folder.inside ?? []) {
      if (watch.depth !== 'tree') continue;
      const child = this.#child(folder, name);
      this.#watchInside(child, watch);
      if (child.kind !== 'folder' && child.ending.size === 0) folder.children?.delete(name);
    }
    return affected;
  }

  /** The kernel's whole queue is read in one turn of the event loop, so a turn's events show how full it was. */
  #countEvent(): void {
    if (this.#burst++ > 0) return;
    setImmediate(() => {
      const overflowed = this.#burst >= this.#burstLimit;
      this.#burst = 0;
      if (overflowed && this.#top) this.#listener?.overflowed();
    });
  }
}

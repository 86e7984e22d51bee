import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  openSync,
  renameSync,
  type Stats,
  unlinkSync,
  write,
  writeFileSync,
} from 'node:fs';
import { promisify } from 'node:util';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { type Attributes, permissionsOf, setAttributes } from './attributes.ts';
import { flushDescriptor } from './flush.ts';
import type { Place } from './managed-paths.ts';
import { chunksOf, openFile, requireFile } from './read-file.ts';
import { temporaryBeside } from './temporary-names.ts';
import { refusePlantedLink } from './trust.ts';

/** Text, bytes, or a source that is opened when its turn comes. If the source throws, nothing is written. */
export type Content = string | Uint8Array | (() => Uint8Array | AsyncIterable<Uint8Array>);

export interface FileWrite extends Attributes {
  path: string;
  content: Content;
  /** Seconds since 1970. Default: now. */
  mtime?: number;
  /** Write to where a link leads. Without it, the link is replaced. */
  follow?: boolean;
  /** Scripts for /bin/sh that must accept the candidate, which `%s` stands for. */
  validators?: readonly string[];
  /** For an edit: the file as it was read, or null if there was none. If it has changed since, the write fails. */
  basedOn?: Stats | null;
  /** Asked last, since a download or a validator may have taken long. If it says true, the write fails. */
  isCalledOff?(): boolean;
}

const writeAt = promisify(write);

async function writeChunks(fd: number, chunks: AsyncIterable<Uint8Array>, start = 0): Promise<void> {
  let position = start;
  for await (const chunk of chunks) {
    for (let done = 0; done < chunk.length; ) {
      done += (await writeAt(fd, chunk, done, chunk.length - done, position + done)).bytesWritten;
    }
    position += chunk.length;
  }
}

function isUnchanged(before: Stats | null, now: Stats | undefined): boolean {
  if (!before || !now) return !before && !now;
  return before.ino === now.ino && before.size === now.size && before.mtimeMs === now.mtimeMs;
}

/** The new content of a file, under a temporary name beside it until it is put in place. */
export class CandidateFile {
  readonly temporary: Place;
  /** The regular file that it replaces. */
  readonly old: Stats | undefined;
  /** What the file ends up with. */
  readonly attributes: Attributes & { mode: number };
  #inode: number | undefined;

  constructor(
    readonly place: Place,
    readonly request: FileWrite,
  ) {
    const found = place.stat();
    if (found?.isSymbolicLink()) refusePlantedLink(place.path, found);
    else if (found) requireFile(place, found);
    const old = found?.isFile() ? found : undefined;
    const { uid = old?.uid, gid = old?.gid } = request;
    const keptBits = uid === old?.uid && gid === old?.gid ? 0o7777 : 0o1777;
    this.old = old;
    this.attributes = { uid, gid, mode: request.mode ?? (old ? old.mode & keptBits : 0o644) };
    place.paths.makeFolders(place.folder);
    this.temporary = temporaryBeside(place);
  }

  /** Synchronous unless the content is a stream. */
  create(): void | Promise<void> {
    const content = typeof this.request.content === 'function' ? this.request.content() : this.request.content;
    const fd = openSync(this.temporary.at, 'wx', 0o600);
    if (!this.old) this.temporary.noteNew('file', this.place.name);
    if (typeof content !== 'string' && !(content instanceof Uint8Array)) return this.#stream(fd, content);
    try {
      writeFileSync(fd, content);
      this.#setMetadata(fd);
    } finally {
      closeSync(fd);
    }
  }

  /** Opens it again, and makes sure that the folder's owner has not put something else under its name. */
  reopen(): number {
    const { fd, stats } = openFile(this.temporary);
    if (stats.ino === this.#inode) return fd;
    closeSync(fd);
    throw this.#changedMeanwhile();
  }

  /** Synchronous unless the file is a mount point. */
  putInPlace(): void | Promise<void> {
    const { basedOn, isCalledOff } = this.request;
    if (isCalledOff?.()) throw new TrueupError('called-off', `The write of ${this.place.path} was called off.`);
    if (basedOn !== undefined && !isUnchanged(basedOn, this.place.stat())) throw this.#changedMeanwhile();
    try {
      renameSync(this.temporary.at, this.place.at);
      this.place.paths.changedFolders.add(this.place.folder);
    } catch (error) {
      if (codeOf(error) !== 'EBUSY') throw error;
      return this.#overwrite();
    }
  }

  discard(): void {
    try {
      unlinkSync(this.temporary.at);
    } catch {
      // It was never made, or its folder is gone.
    }
  }

  async #stream(fd: number, content: AsyncIterable<Uint8Array>): Promise<void> {
    try {
      await writeChunks(fd, content);
      this.#setMetadata(fd);
    } finally {
      closeSync(fd);
    }
  }

  /** A replacement stays private until it has the old file's ACLs, which may be stricter than its mode shows. */
  #setMetadata(fd: number): void {
    const { uid, gid, mode } = this.attributes;
    const { mtime } = this.request;
    if (mtime !== undefined) futimesSync(fd, mtime, mtime);
    if (uid === undefined && gid === undefined) fchmodSync(fd, mode);
    else setAttributes(fd, { uid, gid, mode: this.old ? (mode & 0o700) | 0o600 : mode });
    if (this.old) this.#inode = fstatSync(fd).ino;
  }

  /** A bind mount can't be renamed over. The file grows first, so that a full disk leaves the old content whole. */
  async #overwrite(): Promise<void> {
    const source = this.reopen();
    let target: number | undefined;
    try {
      const { fd, stats } = openFile(this.place, constants.O_WRONLY);
      target = fd;
      setAttributes(fd, { ...this.attributes, mode: permissionsOf(stats) & this.attributes.mode });
      await writeChunks(fd, chunksOf(source, stats.size), stats.size).catch((error: unknown) => {
        ftruncateSync(fd, stats.size);
        throw error;
      });
      await writeChunks(fd, chunksOf(source, 0, stats.size));
      ftruncateSync(fd, fstatSync(source).size);
      setAttributes(fd, this.attributes);
      await flushDescriptor(fd);
      this.discard();
    } finally {
      closeSync(source);
      if (target !== undefined) closeSync(target);
    }
  }

  #changedMeanwhile(): TrueupError {
    return new TrueupError(
      'changed-meanwhile',
      `Something else changed ${this.place.path} while it was being written.`,
    );
  }
}

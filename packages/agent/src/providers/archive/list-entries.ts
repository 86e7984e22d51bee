import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { limits } from '@trueup/shared/limits';
import type { PackedEntry } from './read-archive.ts';

export interface ListedFile {
  kind: 'file';
  /** Absolute, with the archive's folder as the root. */
  path: string;
  mode: number;
  mtime: number;
  size: number;
  digest: string;
  /** The position of its content in the archive. A hard link shares it with its target. */
  position: number;
}

export type ListedEntry =
  ListedFile | { kind: 'folder'; path: string; mode: number } | { kind: 'symlink'; path: string; target: string };

function partsOf(name: string): string[] {
  const parts = name.split('/').filter((part) => part !== '' && part !== '.');
  if (name.startsWith('/') || parts.includes('..') || name.includes('\0')) {
    throw new Error(`the name ${JSON.stringify(name)} leads out of the folder`);
  }
  return parts;
}

/** Decides what an archive unpacks to, and refuses it whole if any entry is unsafe. */
class Listing {
  readonly #entries = new Map<string, ListedEntry>();
  /** By their full names, since a hard link may point into a part that is stripped away. */
  readonly #files = new Map<string, ListedFile>();
  #bytes = 0;

  constructor(private readonly strip: number) {}

  async add(packed: PackedEntry, position: number): Promise<void> {
    const parts = partsOf(packed.name);
    const entry = await this.#describe(packed, `/${parts.slice(this.strip).join('/')}`, position);
    if (entry.kind === 'file') this.#files.set(parts.join('/'), entry);
    if (entry.path === '/') return;
    this.#addFolder(posix.dirname(entry.path), packed.name);
    if (entry.kind !== 'folder' && this.#entries.get(entry.path)?.kind === 'folder') {
      throw new Error(`${JSON.stringify(packed.name)} is both a folder and something else`);
    }
    this.#entries.set(entry.path, entry);
    if (Math.max(position, this.#entries.size) > limits.archiveEntries) {
      throw new Error(`it has more than ${limits.archiveEntries} entries`);
    }
  }

  /** Each folder comes before what it holds. */
  entries(): ListedEntry[] {
    return [...this.#entries.values()];
  }

  #addFolder(path: string, child: string): void {
    const known = this.#entries.get(path);
    if (path === '/' || known?.kind === 'folder') return;
    if (known) throw new Error(`${JSON.stringify(child)} would be written through the ${known.kind} above it`);
    this.#addFolder(posix.dirname(path), child);
    this.#entries.set(path, { kind: 'folder', path, mode: 0o755 });
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > limits.unpackedBytes) throw new Error(`it unpacks to more than ${limits.unpackedBytes} bytes`);
  }

  async #describe(packed: PackedEntry, path: string, position: number): Promise<ListedEntry> {
    const { name, kind, mtime, target } = packed;
    const mode = packed.mode & 0o755;
    if (kind === 'folder') return { kind, path, mode: mode | 0o700 };
    if (kind === 'symlink' && target) return { kind, path, target };
    if (kind === 'hardlink') {
      const original = this.#files.get(partsOf(target ?? '').join('/'));
      if (!original) throw new Error(`${JSON.stringify(name)} is a hard link to something that is not in the archive`);
      this.#count(original.size);
      return { ...original, path };
    }
    if (kind !== 'file') throw new Error(`${JSON.stringify(name)} is not a plain file, a folder or a link`);
    const hash = createHash('sha256');
    let size = 0;
    for await (const chunk of packed.content()) {
      this.#count(chunk.length);
      size += chunk.length;
      hash.update(chunk);
    }
    return { kind, path, mode: mode | 0o400, mtime, size, digest: hash.digest('hex'), position };
  }
}

/** Reads the whole archive, so that a damaged or unsafe one is known before anything is written. */
export async function listEntries(archive: AsyncIterable<PackedEntry>, strip: number): Promise<ListedEntry[]> {
  const listing = new Listing(strip);
  let position = 0;
  for await (const packed of archive) await listing.add(packed, position++);
  const entries = listing.entries();
  if (entries.length > 0) return entries;
  throw new Error(position === 0 ? 'it is empty' : `"strip: ${strip}" leaves nothing of it`);
}

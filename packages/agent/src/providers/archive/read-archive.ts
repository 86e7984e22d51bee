import { isUtf8 } from 'node:buffer';
import { spawn } from 'node:child_process';
import { createReadStream, openSync } from 'node:fs';
import { Duplex, pipeline, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { decodeName } from '../../host/files/file-names.ts';
import { withDescriptor } from '../../host/files/managed-paths.ts';
import { readStart } from '../../host/files/read-file.ts';
import { findProgram } from '../../host/process/command.ts';

const blockBytes = 512;
const largestHeaderBytes = 1 << 20;

/** The size of the records that follow, if this block is a pax header. */
function recordBytesAt(bytes: Buffer, at: number): number | undefined {
  if (bytes[at + 156] !== 'x'.charCodeAt(0) || bytes.toString('latin1', at + 257, at + 262) !== 'ustar')
    return undefined;
  const size = Number.parseInt(bytes.toString('latin1', at + 124, at + 136), 8);
  return size > 0 && size <= largestHeaderBytes ? size : undefined;
}

/** Each record is `LENGTH KEY=VALUE\n`, and its length counts all of that. */
function parseRecords(text: string): Map<string, Buffer> {
  const records = new Map<string, Buffer>();
  for (let rest = text, length = Number.parseInt(rest, 10); length > 0; length = Number.parseInt(rest, 10)) {
    const [, key, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(rest.slice(0, length)) ?? [];
    if (key !== undefined) records.set(key, Buffer.from(value ?? '', 'latin1'));
    rest = rest.slice(length);
  }
  return records;
}

/** tar-stream reads pax records as UTF-8, and so loses other bytes. This watches the stream and keeps such records. */
class PaxNames {
  readonly #byEntry = new Map<number, Map<string, Buffer>>();

  async *watch(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    let [rest, offset] = [Buffer.alloc(0), 0];
    for await (const chunk of chunks) {
      rest = Buffer.concat([rest, chunk]);
      let at = 0;
      for (; at + blockBytes <= rest.length; at += blockBytes) {
        const size = recordBytesAt(rest, at);
        if (size === undefined) continue;
        const end = at + blockBytes + Math.ceil(size / blockBytes) * blockBytes;
        if (end > rest.length) break;
        const records = rest.subarray(at + blockBytes, at + blockBytes + size);
        if (!isUtf8(records)) this.#byEntry.set(offset + end, parseRecords(records.toString('latin1')));
      }
      [rest, offset] = [rest.subarray(at), offset + at];
      yield chunk;
    }
  }

  /** The records of the entry whose header starts at this offset, if they aren't UTF-8. Ask for entries in order. */
  take(offset: number): Map<string, Buffer> | undefined {
    const records = this.#byEntry.get(offset);
    for (const earlier of this.#byEntry.keys()) if (earlier <= offset) this.#byEntry.delete(earlier);
    return records;
  }
}

/** An entry as the archive has it. Nothing about it can be trusted yet. */
export interface PackedEntry {
  name: string;
  kind: 'file' | 'folder' | 'symlink' | 'hardlink' | 'other';
  mode: number;
  /** Seconds since 1970. */
  mtime: number;
  target?: string;
  /** Valid until the next entry is asked for. */
  content(): AsyncIterable<Uint8Array>;
}

/** By the first bytes, since names mislead. */
const signatures = [
  ['zip', /^504b0(304|506)/],
  ['gzip', /^1f8b/],
  ['xz', /^fd377a585a00/],
  ['bzip2', /^425a683.(314159265359|177245385090)/],
  ['zstd', /^(28b52ffd|5.2a4d18)/],
] as const;

const tarKinds: Record<string, PackedEntry['kind']> = {
  file: 'file',
  'contiguous-file': 'file',
  directory: 'folder',
  symlink: 'symlink',
  link: 'hardlink',
};

const secondsOf = (date: Date | undefined): number => Math.max(0, Math.floor((date?.getTime() || 0) / 1000));

async function* unpackWith(program: string, path: string): AsyncGenerator<Uint8Array> {
  const found = findProgram(program);
  if (!found) throw new Error(`it is packed with ${program}, which this host lacks`);
  const child = withDescriptor(openSync(path, 'r'), (fd) =>
    spawn(found, ['-d', '-c'], { stdio: [fd, 'pipe', 'pipe'], env: { LC_ALL: 'C' } }),
  );
  const ended = new Promise((resolve) => child.on('error', resolve).on('close', resolve));
  const complaint = child.stderr ? text(child.stderr).catch(() => '') : '';
  try {
    yield* child.stdout ?? [];
    if ((await ended) !== 0) throw new Error((await complaint).trim() || `${program} failed`);
  } finally {
    child.kill();
  }
}

async function* tarEntries(path: string, packer: string | undefined): AsyncGenerator<PackedEntry> {
  // Latin-1 gives one character for each byte, so the bytes of a name can be had back.
  const options: object = { filenameEncoding: 'latin1' };
  const tar = (await import('tar-stream')).default.extract(options);
  const paxNames = new PaxNames();
  const source = packer && packer !== 'gzip' ? Readable.from(unpackWith(packer, path)) : createReadStream(path);
  const filters = packer === 'gzip' ? [(await import('node:zlib')).createGunzip()] : [];
  // An error anywhere in it ends the loop below.
  pipeline([source, ...filters, Duplex.from((chunks) => paxNames.watch(chunks)), tar], () => {});
  for await (const entry of tar) {
    const {
      name,
      type,
      mode = 0o644,
      mtime,
      linkname,
      pax,
    } = entry.header as typeof entry.header & { pax?: Record<string, string> };
    const exact = paxNames.take(entry.offset);
    const nameOf = (key: string, read: string): string =>
      decodeName(exact?.get(key) ?? Buffer.from(read, pax?.[key] ? 'utf8' : 'latin1'));
    const sparse = Object.keys(pax ?? {}).some((key) => key.startsWith('GNU.sparse'));
    const kind = (!sparse && tarKinds[type ?? '']) || 'other';
    yield {
      name: nameOf('path', name),
      kind,
      mode,
      mtime: secondsOf(mtime),
      target: linkname ? nameOf('linkpath', linkname) : undefined,
      content: () => entry as AsyncIterable<Uint8Array>,
    };
    entry.resume();
  }
}

const unicodePathField = 0x7075;

function zipKind(name: string, mode: number): PackedEntry['kind'] {
  const type = mode & 0o170000;
  if (name.endsWith('/') || type === 0o040000) return 'folder';
  if (type === 0o120000) return 'symlink';
  // What was zipped from a pipe is marked as one, but is plain data.
  return type === 0 || type === 0o100000 || type === 0o010000 ? 'file' : 'other';
}

async function* zipEntries(path: string): AsyncGenerator<PackedEntry> {
  const zip = await (await import('yauzl')).default.openPromise(path);
  for await (const entry of zip.eachEntry()) {
    const madeOnUnix = entry.versionMadeBy >> 8 === 3;
    // On Unix a name is stored as its bytes, unless a field gives it in Unicode too. Elsewhere it is in code page 437,
    // or is said to be UTF-8, which may be untrue.
    const hasUnicodeName = entry.extraFields.some(({ id }) => id === unicodePathField);
    const isBytes = madeOnUnix ? isUtf8(entry.fileNameRaw) || !hasUnicodeName : entry.fileName.includes('\uFFFD');
    const name = isBytes ? decodeName(entry.fileNameRaw) : entry.fileName;
    const unixMode = madeOnUnix ? entry.externalFileAttributes >>> 16 : 0;
    const kind = zipKind(name, unixMode);
    const content = async function* (): AsyncGenerator<Uint8Array> {
      yield* await zip.openReadStreamPromise(entry);
    };
    const target =
      kind === 'symlink' && entry.uncompressedSize < 4096 ? decodeName(await buffer(content())) : undefined;
    const mode = unixMode & 0o777 || (kind === 'folder' ? 0o755 : 0o644);
    yield { name, kind, mode, mtime: secondsOf(entry.getLastModDate()), target, content };
  }
}

/** The entries, in the archive's order. */
export function readArchive(path: string): AsyncGenerator<PackedEntry> {
  const start = withDescriptor(openSync(path, 'r'), (fd) => readStart(fd, 10)).toString('hex');
  const format = signatures.find(([, signature]) => signature.test(start))?.[0];
  return format === 'zip' ? zipEntries(path) : tarEntries(path, format);
}

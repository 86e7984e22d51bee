import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { backoff, sleep, systemClock } from '@trueup/shared/clock';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type Pack, pack } from 'tar-stream';
import type { FileOnDisk, LocalSite } from '../sites/read-site.ts';
import { warn } from '../terminal/output.ts';

/** The part of a call that carries a site. */
export interface SiteBody {
  body: Readable;
  headers: Record<string, string>;
  signal: AbortSignal;
}

const blockBytes = 512;

/** A file that is being written would reach the fleet half old and half new, so it must still have its digest. */
async function* contentOf({ realPath, size, digest }: FileOnDisk): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  try {
    for await (const chunk of createReadStream(realPath, { end: size - 1 })) {
      hash.update(chunk);
      yield chunk;
    }
  } catch (error) {
    throw new TrueupError('site-unreadable', `Can't read ${realPath}: ${messageOf(error)}.`);
  }
  if (hash.digest('hex') !== digest)
    throw new TrueupError('site-unreadable', `${realPath} changed while it was being sent. Nothing was changed.`);
}

async function addFiles(archive: Pack, files: LocalSite): Promise<void> {
  for (const [name, file] of files) {
    const header = { name, mode: file.executable ? 0o755 : 0o644, mtime: new Date(0) };
    const { bytes } = file;
    if (bytes) archive.entry(header, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)).on('error', () => {});
    else await pipeline(Readable.from(contentOf(file)), archive.entry({ ...header, size: file.size }));
  }
  archive.finalize();
}

/** Reads the large files only as fast as the result is read. */
async function* tarOf(files: LocalSite): AsyncGenerator<Buffer> {
  const archive = pack();
  addFiles(archive, files).catch((error: Error) => archive.destroy(error));
  yield* archive as AsyncIterable<Buffer>;
}

/** Some proxies refuse a body of unknown length. A file's header is as long without its content. */
async function tarLength(files: LocalSite): Promise<number> {
  const empty = { bytes: new Uint8Array(), executable: false };
  let length = 0;
  for await (const chunk of tarOf(new Map([...files.keys()].map((name) => [name, empty])))) length += chunk.length;
  for (const file of files.values())
    length += Math.ceil((file.bytes ? file.bytes.length : file.size) / blockBytes) * blockBytes;
  return length;
}

/** Has `send` make a call with the site as its body. A server that has too many uploads is given some time. */
export async function uploadSite<Reply>(files: LocalSite, send: (site: SiteBody) => Promise<Reply>): Promise<Reply> {
  const headers = { 'content-type': 'application/x-tar', 'content-length': String(await tarLength(files)) };
  const giveUpAt = systemClock.elapsed() + limits.cliBusyMs;
  for (let tries = 0; ; tries++) {
    const ended = new AbortController();
    try {
      return await send({ body: Readable.from(tarOf(files), { objectMode: false }), headers, signal: ended.signal });
    } catch (error) {
      // A server can refuse before it has the whole site, and the rest need not be sent.
      ended.abort();
      if (codeOf(error) !== 'rate-limited' || systemClock.elapsed() >= giveUpAt) throw error;
      if (tries === 0) warn('The server has too many uploads. Waiting for one to end.');
    }
    await sleep(systemClock, backoff(systemClock, tries, 500, 10_000));
  }
}

// A site is read as it arrives. Small files stay in memory, and large ones go to a spool on disk. Nothing reaches the
// store before the site has passed its check, so an upload that is refused or broken off leaves nothing behind.

import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Clock } from '@trueup/shared/clock';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { UploadedSite } from '../changes/site-blobs.ts';
import type { Caller } from '../store/tokens.ts';
import { atMost, bodyOf } from './request-body.ts';
import { type FolderReader, untar } from './site-tar.ts';
import { Spool } from './spool.ts';
import { TokenQuota } from './token-quota.ts';

export interface Upload {
  /** Absent if the request has no body. */
  site: UploadedSite | undefined;
  /** Frees the spool, and the upload's place. The large files can't be read afterwards. */
  release(): Promise<void>;
}

interface UploadCall {
  caller: Caller;
  request: FastifyRequest;
  reply: FastifyReply;
  signal: AbortSignal;
}

/** Room for the headers and padding of a tar file, too. */
const uploadBytes = limits.siteBytes + limits.siteFiles * 2048;

const tooLarge = (): TrueupError =>
  new TrueupError('too-large', `A site can have ${limits.siteBytes} bytes at most. Fetch large files with "url".`);

async function* startingWith(head: Buffer, rest: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  yield head;
  yield* rest;
}

/** At least `length` bytes, unless the body is shorter. */
async function headOf(body: AsyncIterator<Buffer>, length: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for (let read = 0; read < length; ) {
    const { done, value } = await body.next();
    if (done) break;
    chunks.push(value);
    read += value.length;
  }
  return Buffer.concat(chunks);
}

async function siteIn(
  type: string,
  body: AsyncGenerator<Buffer>,
  spool: Spool,
  compiler: FolderReader,
): Promise<UploadedSite | undefined> {
  const oneFile = /^(?:application|text)\/(?:x-)?(yaml|json)$/.exec(type)?.[1];
  // One byte past its limit is enough for the check of the site to refuse a file.
  const head = await headOf(body, oneFile ? limits.siteYamlBytes + 1 : 2);
  if (head.length === 0) return undefined;
  if (oneFile) return new Map([[`site.${oneFile}`, { bytes: head, executable: false }]]);
  if (!/^application\/(x-tar|gzip)$/.test(type)) {
    throw new TrueupError(
      'unsupported-media-type',
      'Send one file as application/yaml, or a folder as application/x-tar.',
    );
  }
  const whole = startingWith(head, body);
  const isGzip = head[0] === 0x1f && head[1] === 0x8b;
  const unzipped = () => pipeline(Readable.from(whole), createGunzip({ chunkSize: 64 * 1024 }), () => {});
  try {
    return await untar(isGzip ? atMost(unzipped(), uploadBytes, tooLarge) : whole, spool, compiler);
  } catch (error) {
    if (error instanceof TrueupError) throw error;
    throw new TrueupError('invalid-request', `The body can't be read as a tar file: ${messageOf(error)}`);
  }
}

/** Gives the function that reads the site of a request. `folder` takes the spools. */
export function siteReceiver(
  clock: Clock,
  folder: string,
  compiler: FolderReader,
): (call: UploadCall) => Promise<Upload> {
  const quota = new TokenQuota('uploads', { perToken: limits.tokenUploads, inAll: limits.uploads });
  return async (call) => {
    const { request, reply, signal } = call;
    const { headers } = request;
    const length = Number(headers['content-length'] ?? 0);
    if (length === 0 && !headers['transfer-encoding']) return { site: undefined, release: async () => {} };
    const giveBack = quota.take(call);
    const spool = new Spool(folder);
    const release = (): Promise<void> => spool.close().finally(giveBack);
    const done = new AbortController();
    const body = atMost(bodyOf(request.raw, clock, AbortSignal.any([signal, done.signal])), uploadBytes, tooLarge);
    try {
      if (length > uploadBytes) throw tooLarge();
      const type = headers['content-type']?.split(';')[0]?.trim().toLowerCase() ?? '';
      return { site: await siteIn(type, body, spool, compiler), release };
    } catch (error) {
      await release();
      // The rest of such a body is not worth waiting for.
      if (['too-large', 'request-timeout'].includes(codeOf(error) ?? '')) reply.header('connection', 'close');
      throw error;
    } finally {
      // A read may still be waiting for the client, and the body can't be closed before that ends.
      done.abort();
      await body.return(undefined);
    }
  };
}

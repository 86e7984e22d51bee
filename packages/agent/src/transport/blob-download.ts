import { createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { TrueupError } from '@trueup/shared/errors';
import { ConnectionPool } from '@trueup/shared/outbound/route';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { HttpRefusal, readJson, request } from './http-request.ts';
import type { Download, DownloadSource } from './transport.ts';

/** The part of the blob store that downloads go into. */
export interface BlobDestination {
  missing(blobs: BlobRef[]): BlobRef[];
  has(blob: BlobRef): boolean;
  partialPathOf(digest: string): string;
  /** Verifies the partial file and makes it durable, or deletes it and throws. */
  admit(blob: BlobRef): Promise<void>;
}

interface Transfer {
  source: DownloadSource;
  agent: ConnectionPool;
  signal: AbortSignal;
}

const downloadsAtOnce = 4;

function atMost(room: number, blob: BlobRef): (chunks: AsyncIterable<Buffer>) => AsyncIterable<Buffer> {
  return async function* (chunks) {
    let left = room;
    for await (const chunk of chunks) {
      left -= chunk.length;
      if (left < 0) throw new TrueupError('blob-corrupt', `The file ${blob.digest} is longer than ${blob.size} bytes.`);
      yield chunk;
    }
  };
}

async function complete(file: string, blob: BlobRef, { source, agent, signal }: Transfer): Promise<void> {
  const present = (await stat(file).catch(() => undefined))?.size;
  if (present === blob.size) return;
  const resumeAt = present !== undefined && present < blob.size ? present : 0;
  const headers = { authorization: `Bearer ${source.token}`, ...(resumeAt > 0 && { range: `bytes=${resumeAt}-` }) };
  const response = await request(source, `${agentPaths.blobs}/${blob.digest}`, { headers, agent, signal });
  if (response.statusCode !== 200 && response.statusCode !== 206) {
    throw new HttpRefusal(source.url, response, await readJson(response));
  }
  // A proxy may ignore the range and send everything.
  const start = response.statusCode === 206 ? resumeAt : 0;
  const output = createWriteStream(file, { flags: start > 0 ? 'a' : 'w', mode: 0o600 });
  try {
    await pipeline(response, atMost(blob.size - start, blob), output, { signal });
  } finally {
    // The next try resumes at the file's length, so no write may still be under way.
    if (!output.closed) await new Promise<void>((resolve) => output.once('close', resolve));
  }
}

export function downloadInto(store: BlobDestination): Download {
  const underWay = new Map<string, Promise<void>>();
  /** A catalog and a run may want the same blob, and must not both write its partial file. */
  async function fetchInTurn(blob: BlobRef, transfer: Transfer): Promise<void> {
    while (underWay.has(blob.digest)) await underWay.get(blob.digest)?.catch(() => {});
    if (store.has(blob)) return;
    const done = complete(store.partialPathOf(blob.digest), blob, transfer)
      .then(() => store.admit(blob))
      .finally(() => underWay.delete(blob.digest));
    underWay.set(blob.digest, done);
    await done;
  }

  return async (blobs, source, signal, purpose = 'catalog') => {
    const missing = purpose === 'catalog' ? store.missing(blobs) : blobs.filter((blob) => !store.has(blob));
    const waiting = [...new Map(missing.map((blob) => [blob.digest, blob])).values()];
    if (waiting.length === 0) return;
    const agent = new ConnectionPool();
    const work = async (): Promise<void> => {
      for (let blob = waiting.pop(); blob; blob = waiting.pop()) await fetchInTurn(blob, { source, agent, signal });
    };
    const results = await Promise.allSettled(Array.from({ length: downloadsAtOnce }, work));
    agent.close();
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  };
}

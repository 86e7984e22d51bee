import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { certificateWithFingerprint } from '@trueup/shared/protocol/fingerprint';
import type { Trust } from '@trueup/shared/protocol/messages';
import { agentPaths } from '@trueup/shared/protocol/transport';
import type { FastifyInstance } from 'fastify';
import { whenClosed } from '../http/deadlines.ts';
import { bootstrapScript } from './bootstrap-script.ts';

const tarballName = /^trueup-agent-linux-([a-z0-9]+)\.tar\.gz$/;

async function digestOf(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return hash.digest('hex');
}

/** Anyone may ask for them, so a tarball is hashed again only when it has changed. */
function tarballDigests(folder: string): () => Promise<Map<string, string>> {
  const known = new Map<string, { stamp: string; digest: Promise<string> }>();
  return async () => {
    const digests = new Map<string, string>();
    for (const name of await readdir(folder).catch(() => [])) {
      const [, architecture] = tarballName.exec(name) ?? [];
      if (!architecture) continue;
      const file = path.join(folder, name);
      const { ino, size, ctimeMs } = await stat(file);
      const stamp = `${ino} ${size} ${ctimeMs}`;
      const earlier = known.get(name);
      const entry = earlier?.stamp === stamp ? earlier : { stamp, digest: digestOf(file) };
      known.set(name, entry);
      // A read that failed is tried again by the next request.
      entry.digest.catch(() => known.delete(name));
      digests.set(architecture, await entry.digest);
    }
    return digests;
  };
}

/** What a host needs before it has an agent. None of it is secret. `folder` holds the agent's tarballs. */
export function addBootstrapRoutes(app: FastifyInstance, trust: () => Trust, folder: string): void {
  const digests = tarballDigests(folder);
  let downloads = 0;

  app.get<{ Params: { fingerprint: string } }>(`${agentPaths.bootstrap}/authority/:fingerprint`, (request, reply) => {
    const certificate = certificateWithFingerprint(trust().ca, request.params.fingerprint);
    if (!certificate) throw new TrueupError('not-found', 'This server has no such authority. Make a new join token.');
    return reply.type('application/pkix-cert').send(certificate.raw);
  });

  app.get(`${agentPaths.bootstrap}/install.sh`, async (_request, reply) =>
    reply.type('text/plain; charset=utf-8').send(bootstrapScript(await digests())),
  );

  app.get<{ Params: { name: string } }>(`${agentPaths.bootstrap}/:name`, async ({ params: { name } }, reply) => {
    const file = path.join(folder, name);
    const stats = tarballName.test(name) ? await stat(file).catch(() => undefined) : undefined;
    if (!stats?.isFile() || stats.size === 0 || reply.raw.destroyed)
      throw new TrueupError('not-found', 'The server has no such tarball.');
    if (downloads >= limits.bootstrapDownloads) throw new TrueupError('unavailable', 'Too many downloads. Try again.');
    downloads++;
    whenClosed(reply, () => downloads--);
    // The file may be growing, as while it is being copied in.
    const content = createReadStream(file, { end: stats.size - 1 });
    return reply.type('application/gzip').header('content-length', stats.size).send(content);
  });
}

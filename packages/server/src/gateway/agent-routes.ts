import { Readable } from 'node:stream';
import { TrueupError } from '@trueup/shared/errors';
import { EnrolRequest } from '@trueup/shared/protocol/messages';
import { agentPaths } from '@trueup/shared/protocol/transport';
import type { FastifyInstance } from 'fastify';
import { bearerToken } from '../http/bearer-token.ts';
import { streamBlob } from '../store/blobs.ts';
import { blobFor } from '../workflows/downloads.ts';
import type { Gateway } from './gateway.ts';

export function addAgentRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { core } = gateway;

  app.get(agentPaths.trust, async () => core.trust());

  app.post<{ Body: EnrolRequest }>(
    agentPaths.enrol,
    { schema: { body: EnrolRequest }, bodyLimit: 4096 },
    async ({ body }) => {
      const result = await gateway.enrolments.add(body);
      if (result instanceof TrueupError) throw result;
      return result;
    },
  );

  app.get<{ Params: { digest: string } }>(`${agentPaths.blobs}/:digest`, async (request, reply) => {
    const { digest, size } = await blobFor(core, bearerToken(request) ?? '', request.params.digest);
    // Agents only ever ask for the rest of a file. Any other range may be ignored.
    const from = Number(/^bytes=(\d{1,15})-$/.exec(request.headers.range ?? '')?.[1] ?? 0);
    if (from > 0 && from >= size) return reply.code(416).header('content-range', `bytes */${size}`).send();
    if (from > 0) reply.code(206).header('content-range', `bytes ${from}-${size - 1}/${size}`);
    return reply
      .headers({ 'content-type': 'application/octet-stream', 'content-length': size - from, 'accept-ranges': 'bytes' })
      .send(Readable.from(streamBlob(core.store.db, digest, from), { objectMode: false }));
  });
}

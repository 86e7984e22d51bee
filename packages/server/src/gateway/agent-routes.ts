import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { DecommissionReceipt, EnrolRequest } from '@trueup/shared/protocol/messages';
import { agentPaths } from '@trueup/shared/protocol/transport';
import type { FastifyInstance } from 'fastify';
import { isLiveJoinToken } from '../access/enrolment.ts';
import { Batcher } from '../common/batcher.ts';
import { perMinute, RateLimiter } from '../common/rate-limiter.ts';
import { confirmDecommissions, enrolmentIn } from '../hosts/decommission.ts';
import { whenClosed } from '../http/deadlines.ts';
import { bearerToken, networkOf } from '../http/peer.ts';
import { sendTooMany } from '../http/problems.ts';
import { blobFor } from '../sessions/downloads.ts';
import type { Gateway } from './gateway.ts';
import { pieceSender } from './send-pieces.ts';

/** An agent tries eight times, so this outlasts the two minutes for which an outage can keep a name taken. */
const enrolAgainSeconds = 20;

function addEnrolment(app: FastifyInstance, { deps, enrolments }: Gateway): void {
  const failures = new RateLimiter(deps.clock, perMinute(limits.refusalsPerMinute));
  const options = { schema: { body: EnrolRequest }, bodyLimit: 4096 };
  app.post<{ Body: EnrolRequest }>(agentPaths.enrol, options, async ({ body, ip }, reply) => {
    // Only failures count, and a good token passes whatever else comes from its address: a fleet may share one.
    const network = networkOf(ip);
    const waitMs = failures.waitFor(network);
    if (waitMs > 0 && !(await isLiveJoinToken(deps.store, body.secret, deps.clock.now()))) {
      return sendTooMany(reply, 'The join token is unknown or has expired, and too many such were tried.', waitMs);
    }
    const result = await enrolments.add(body);
    if (!(result instanceof TrueupError)) return result;
    failures.spend(network);
    if (result.code === 'unavailable') reply.header('retry-after', enrolAgainSeconds);
    throw result;
  });
}

function addConfirmation(app: FastifyInstance, { deps }: Gateway): void {
  const confirmations = new Batcher(deps.clock, (enrolments: string[]) => confirmDecommissions(deps.store, enrolments));
  const options = { schema: { body: DecommissionReceipt }, bodyLimit: 4096 };
  app.post<{ Body: DecommissionReceipt }>(agentPaths.decommissioned, options, async ({ body }) => {
    const order = await deps.store.decommissions.find(enrolmentIn(deps.vault, body.receipt));
    // A receipt stays valid, so repeating it must not cost a write.
    if (order && order.confirmedAt === undefined) await confirmations.add(order.enrolment);
    return {};
  });
}

export function addAgentRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { deps } = gateway;
  const downloads = new Map<string, number>();
  const sendPieces = pieceSender(deps.log);
  const count = (host: string, change: number): void => {
    if (downloads.set(host, (downloads.get(host) ?? 0) + change).get(host) === 0) downloads.delete(host);
  };

  app.get(agentPaths.trust, async () => deps.trust());
  addEnrolment(app, gateway);
  addConfirmation(app, gateway);

  app.get<{ Params: { digest: string } }>(`${agentPaths.blobs}/:digest`, async (request, reply) => {
    const { host, digest, size } = await blobFor(deps, bearerToken(request) ?? '', request.params.digest);
    if (reply.raw.destroyed || (downloads.get(host) ?? 0) >= limits.hostDownloads) {
      return sendTooMany(reply, `A host may download ${limits.hostDownloads} files at a time.`, 1000);
    }
    count(host, 1);
    whenClosed(reply, () => count(host, -1));
    // Agents only ever ask for the rest of a file. Any other range may be ignored.
    const from = Number(/^bytes=(\d{1,15})-$/.exec(request.headers.range ?? '')?.[1] ?? 0);
    if (from > 0 && from >= size) return reply.code(416).header('content-range', `bytes */${size}`).send();
    reply.hijack().raw.writeHead(from > 0 ? 206 : 200, {
      'content-type': 'application/octet-stream',
      'content-length': size - from,
      'accept-ranges': 'bytes',
      ...(from > 0 && { 'content-range': `bytes ${from}-${size - 1}/${size}` }),
    });
    return sendPieces(reply, deps.store.blobs.stream(digest, from), size - from);
  });
}

import { limits } from '@trueup/shared/limits';
import type { FastifyInstance, FastifyReply } from 'fastify';

/**
 * Closes a connection whose client has gone silent in the middle of its request, or leaves the reply unread. Time in
 * which the client waits for the server doesn't count. A route chooses another time with `reply.raw.setTimeout`.
 */
export function closeStalledClients(app: FastifyInstance): void {
  app.addHook('onRequest', ({ raw: request, socket, routeOptions }, { raw: response }, done) => {
    response.setTimeout(limits.stalledClientMs, () => {
      // A route that reads its own body has a deadline for it, and answers with the reason.
      const owesBody = !request.complete && request.readableLength === 0 && !routeOptions.config.streamsBody;
      if (owesBody || socket.writableLength > 0) socket.destroy();
      else socket.setTimeout(socket.timeout ?? limits.stalledClientMs);
    });
    done();
  });
}

/**
 * Calls back once, when the reply has been sent or its connection has ended. The reply's own event is not enough: one
 * that waits behind another on its connection never gets it.
 */
export function whenClosed({ raw: response, request: { socket } }: FastifyReply, callback: () => void): void {
  const closed = (): void => {
    response.off('close', closed);
    socket.off('close', closed);
    callback();
  };
  response.on('close', closed);
  socket.on('close', closed);
  if (response.destroyed || socket.destroyed) closed();
}

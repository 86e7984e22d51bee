import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { FastifyReply } from 'fastify';
import pLimit from 'p-limit';
import { whenClosed } from '../http/deadlines.ts';

type SendPieces = (reply: FastifyReply, pieces: AsyncIterator<Uint8Array>, length: number) => Promise<void>;

/**
 * A whole fleet may download one large file at once. Refusing some hosts would fail them, so the downloads take turns:
 * a piece is read from the store when there is a place for it, and has that place until the kernel has taken it.
 */
export function pieceSender(log: Log): SendPieces {
  const inTurn = pLimit(limits.downloadPieces);
  return async (reply, pieces, length) => {
    let isClosed = false;
    let stopWaiting = (): void => {};
    whenClosed(reply, () => {
      isClosed = true;
      stopWaiting();
    });
    const sendNext = async (): Promise<number> => {
      if (isClosed) return 0;
      const { done, value } = await pieces.next();
      if (done) throw new Error('The store has only a part of the file.');
      await new Promise<void>((resolve) => {
        stopWaiting = resolve;
        if (isClosed) resolve();
        else reply.raw.write(value, () => resolve());
      });
      return value.length;
    };
    try {
      for (let sent = 0; sent < length && !isClosed; ) sent += await inTurn(sendNext);
      reply.raw.end();
    } catch (err) {
      if (!isClosed) log.warn({ err }, 'A download was broken off. The host will resume it.');
      reply.raw.destroy();
    }
  };
}

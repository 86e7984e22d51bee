import { TrueupError } from '@trueup/shared/errors';
import type { FastifyReply } from 'fastify';
import type { Caller } from '../store/tokens.ts';

const retryAfterSeconds = 5;

/** Limits how many requests of one kind are open at a time. One token can't take all the places. */
export class TokenQuota {
  readonly #byToken = new Map<string, number>();
  #total = 0;

  constructor(
    /** In the plural, such as "uploads". */
    private readonly noun: string,
    private readonly most: { perToken: number; inAll: number },
  ) {}

  /** Returns the function that gives the place back. It may be called more than once. */
  take({ caller: { id }, reply }: { caller: Caller; reply: FastifyReply }): () => void {
    const { perToken, inAll } = this.most;
    const isTokenFull = (this.#byToken.get(id) ?? 0) >= perToken;
    if (isTokenFull || this.#total >= inAll) {
      const [who, limit] = isTokenFull ? ['This token', perToken] : ['The server', inAll];
      reply.header('retry-after', retryAfterSeconds);
      throw new TrueupError(
        'rate-limited',
        `${who} has ${limit} ${this.noun} open, which is the limit. Try again later.`,
      );
    }
    this.#count(id, 1);
    let isHeld = true;
    return () => {
      if (isHeld) this.#count(id, -1);
      isHeld = false;
    };
  }

  #count(id: string, change: number): void {
    this.#total += change;
    const open = (this.#byToken.get(id) ?? 0) + change;
    if (open > 0) this.#byToken.set(id, open);
    else this.#byToken.delete(id);
  }
}

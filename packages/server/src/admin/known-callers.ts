import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { codeOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import { authenticate } from '../access/api-tokens.ts';
import { within } from '../common/within.ts';
import type { Hints, Reads } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';

/** Remembers the tokens that the store has accepted, for the route that must say what is wrong with the store. */
export class KnownCallers {
  readonly #byDigest = new LRUCache<string, Caller>({ max: limits.apiTokens });
  #revocations = 0;

  constructor(
    private readonly store: Reads<'apiTokens'> & Hints,
    private readonly clock: Clock,
  ) {
    store.onHint(({ type }) => {
      if (type !== 'tokens') return;
      this.#revocations++;
      this.#byDigest.clear();
    });
  }

  async authenticate(token: string | undefined): Promise<Caller> {
    const digest = sha256(token ?? '');
    const revocations = this.#revocations;
    try {
      const caller = await authenticate(this.store, this.clock, token);
      // An answer that a revocation has overtaken must not be remembered.
      if (revocations === this.#revocations) this.#byDigest.set(digest, caller);
      return caller;
    } catch (error) {
      if (codeOf(error) === 'unauthenticated') this.#byDigest.delete(digest);
      throw error;
    }
  }

  /** The store still decides, if it answers in time. */
  async authenticateOrRecall(token: string | undefined): Promise<Caller> {
    const known = this.#byDigest.get(sha256(token ?? ''));
    const asked = this.authenticate(token);
    if (!known || (known.expiresAt ?? Number.POSITIVE_INFINITY) <= this.clock.now()) return asked;
    const answer = await within(this.clock, limits.healthAnswerMs, asked).catch((error: unknown) => {
      if (codeOf(error) !== 'unavailable') throw error;
    });
    return answer ?? known;
  }
}

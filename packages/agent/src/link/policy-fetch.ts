import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Connection } from './connection.ts';
import { malformed } from './rendered-policy.ts';

/** The most that a `fetch` message may name. */
const digestsPerFetch = 10_000;
const fetchTimeoutMs = 5 * 60_000;

/** Asks the server for the bodies of some policies, and collects them from its replies. */
export class PolicyFetch {
  /** By digest. */
  readonly bodies: Promise<Map<string, string>>;
  readonly #wanted: Set<string>;
  readonly #arrived = new Map<string, string>();
  #resolve: (bodies: Map<string, string>) => void = () => {};
  #reject: (error: Error) => void = () => {};

  constructor(digests: string[], connection: Pick<Connection, 'send'>, clock: Clock) {
    this.#wanted = new Set(digests);
    const cancel = clock.after(fetchTimeoutMs, () => this.fail(new Error('The server did not send its policies.')));
    this.bodies = new Promise<Map<string, string>>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    }).finally(cancel);
    for (let start = 0; start < digests.length; start += digestsPerFetch) {
      connection.send({ type: 'fetch', digests: digests.slice(start, start + digestsPerFetch) });
    }
  }

  /** A body that was not asked for is an error, unless it is installed: then it is a late reply to an earlier fetch. */
  receive({ bodies, missing }: ServerMessages['policies'], isInstalled: (digest: string) => boolean): void {
    for (const body of bodies) {
      const digest = sha256(body);
      if (this.#wanted.has(digest)) this.#arrived.set(digest, body);
      else if (!isInstalled(digest)) this.fail(malformed('A policy does not have the digest that the catalog gives.'));
    }
    if (missing.some((digest) => this.#wanted.has(digest))) {
      this.fail(new TrueupError('policy-missing', 'The server no longer has one of its policies.'));
    }
    if (this.#arrived.size === this.#wanted.size) this.#resolve(this.#arrived);
  }

  fail(error: Error): void {
    this.#reject(error);
  }
}

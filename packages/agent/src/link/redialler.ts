import type { Cancel, Clock } from '@trueup/shared/clock';
import type { CloseReason } from './connection.ts';

export interface Outage {
  /** Attempts that failed since the last stable connection. */
  failures: number;
  lastedMs: number;
  /** How many addresses there are to try. */
  addresses: number;
  /** The code of the latest failure. */
  code: string;
  retryAfterMs?: number | undefined;
}

const firstWindowMs = 1000;
const shortOutageWindowMs = 4000;
const longestWindowMs = 60_000;
const longestRetryAfterMs = 10 * 60_000;

/** These refusals last until an operator acts, so the agent retries them only at the longest interval. */
export const permanentRefusals = new Set([
  'revoked',
  'decommissioned',
  'clone',
  'unauthenticated',
  'unsupported-protocol',
]);

/**
 * The delay is drawn from a whole window, so that a fleet spreads out. The window stays at a few seconds through
 * the first two minutes, as long as a restart takes, and then grows with the outage. `random` is in [0, 1).
 */
export function reconnectDelay({ failures, lastedMs, addresses, code, retryAfterMs }: Outage, random: number): number {
  const cap = permanentRefusals.has(code) ? longestWindowMs : Math.max(shortOutageWindowMs, lastedMs / 30);
  const window = Math.min(longestWindowMs, cap, firstWindowMs * 2 ** Math.floor(failures / addresses));
  const asked = Math.min(retryAfterMs ?? 0, longestRetryAfterMs);
  return asked + Math.max(window, asked / 2) * (0.1 + 0.9 * random);
}

export interface RediallerOptions {
  clock: Clock;
  /** Never empty. */
  urls(): string[];
  /** `hasAlternative`: another address has not failed in this outage, so this one is not worth a long wait. */
  dial(url: string, hasAlternative: boolean): void;
}

/** Only a connection that lasts this long resets the backoff. A server that welcomes and hangs up still gets one. */
const stableAfterMs = 10_000;
/** The least time between dials, so that several `confirm_within` changes in a row share one new connection. */
const spacingMs = 250;

/** Decides when to dial, and which address. */
export class Redialler {
  #url: string | undefined;
  #outage: { since: number; failures: number } | undefined;
  #connectedAt: number | undefined;
  readonly #failedUrls = new Set<string | undefined>();
  #notBefore = 0;
  #cancel: Cancel | undefined;

  constructor(private readonly options: RediallerOptions) {}

  /** Dials at once, or when a delay that the server asked for has passed. */
  now(): void {
    this.#outage = undefined;
    this.#dialIn(this.#notBefore - this.options.clock.elapsed());
  }

  /** Dials the same address again, with backoff. */
  later({ code, retryAfterMs }: Omit<CloseReason, 'message'>): void {
    const { clock, urls } = this.options;
    const now = clock.elapsed();
    if (this.#connectedAt !== undefined && now - this.#connectedAt >= stableAfterMs) this.#outage = undefined;
    this.#connectedAt = undefined;
    this.#outage ??= { since: now, failures: 0 };
    const outage = { failures: this.#outage.failures++, lastedMs: now - this.#outage.since, addresses: urls().length };
    const delayMs = reconnectDelay({ ...outage, code, retryAfterMs }, clock.random());
    this.#notBefore = retryAfterMs ? now + delayMs : 0;
    this.#dialIn(delayMs);
  }

  /** Dials the next address, with backoff. */
  nextAddress(reason: CloseReason): void {
    const urls = this.options.urls();
    this.#failedUrls.add(this.#url);
    this.#url = urls[(urls.indexOf(this.#url ?? '') + 1) % urls.length];
    this.later(reason);
  }

  connected(): void {
    this.cancel();
    this.#failedUrls.clear();
    this.#connectedAt = this.options.clock.elapsed();
  }

  cancel(): void {
    this.#cancel?.();
  }

  #dialIn(ms: number): void {
    const { clock, dial } = this.options;
    this.cancel();
    this.#cancel = clock.after(ms, () => {
      const urls = this.options.urls();
      // A fleet starts at random addresses, and so spreads over the servers.
      const url = urls.find((one) => one === this.#url) ?? urls[Math.floor(clock.random() * urls.length)];
      this.#url = url;
      this.#notBefore = clock.elapsed() + spacingMs;
      const hasAlternative = urls.some((other) => other !== url && !this.#failedUrls.has(other));
      if (url !== undefined) dial(url, hasAlternative);
    });
  }
}

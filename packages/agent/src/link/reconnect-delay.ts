export interface Outage {
  /** Tries that failed since the last connection that lasted. */
  failures: number;
  lastedMs: number;
  /** How many addresses there are to try. */
  addresses: number;
  /** Of the latest failure. */
  code: string;
  retryAfterMs?: number | undefined;
}

const firstWindowMs = 1000;
const shortOutageWindowMs = 4000;
const longestWindowMs = 60_000;
const longestRetryAfterMs = 10 * 60_000;

/** Asking again soon can't help with these. Asking now and then still does, once an operator has acted. */
export const lastingRefusals = new Set(['revoked', 'clone', 'unauthenticated', 'unsupported-protocol']);

/**
 * The delay is drawn from a whole window, so that a fleet spreads out. The window stays at a few seconds through
 * the first two minutes, as long as a restart takes, and then grows with the outage. `chance` is in [0, 1).
 */
export function reconnectDelay({ failures, lastedMs, addresses, code, retryAfterMs }: Outage, chance: number): number {
  const cap = lastingRefusals.has(code) ? longestWindowMs : Math.max(shortOutageWindowMs, lastedMs / 30);
  const window = Math.min(longestWindowMs, cap, firstWindowMs * 2 ** Math.floor(failures / addresses));
  const asked = Math.min(retryAfterMs ?? 0, longestRetryAfterMs);
  return asked + Math.max(window, asked / 2) * (0.1 + 0.9 * chance);
}

/** Readers of `fleet()` are recompiled once it has been quiet this long, or has kept changing for the longer time. */
const fleetQuietMs = 250;
const fleetLongestWaitMs = 5000;

/** Lets changes to the fleet gather, so that a thousand hosts that join are a few changes to their readers. */
export class FleetDebounce {
  #pending: { ticket: number; first: number; last: number } | undefined;

  /** How much longer to wait, given the newest change that is unread. 0 says to read it now, and undefined that there is none. */
  waitFor(ticket: number | undefined, now: number): number | undefined {
    const earlier = this.#pending;
    this.#pending = undefined;
    if (ticket === undefined) return undefined;
    const pending = ticket === earlier?.ticket ? earlier : { ticket, first: earlier?.first ?? now, last: now };
    const wait = Math.min(pending.last + fleetQuietMs, pending.first + fleetLongestWaitMs) - now;
    if (wait > 0) this.#pending = pending;
    return Math.max(0, wait);
  }
}

import type { Clock } from '@trueup/shared/clock';
import { type Span, withSpan } from '../model/absence.ts';
import type { StoreOf } from '../store/store.ts';

export interface UptimeDeps {
  store: StoreOf<'settings' | 'hosts'>;
  clock: Clock;
  lease: { watchingSince(): Promise<number> };
}

/** A crash loses at most this much of the record, and that time then counts against no host. */
const storeEveryMs = 60_000;
const lookEveryMs = 2000;
/** If the date moves by more than the elapsed time and this, it was set, or the machine was suspended. */
const clockToleranceMs = 1000;

/** The spans in which hosts could connect (model/absence.ts). Every server can tell them, and the leader stores them. */
export class Uptime {
  #clockOffset: number;
  #clockSetAt = 0;
  #nextLook = Number.NEGATIVE_INFINITY;

  constructor(private readonly deps: UptimeDeps) {
    this.#clockOffset = deps.clock.now() - deps.clock.elapsed();
  }

  async spans(): Promise<Span[]> {
    const current = await this.#current();
    return withSpan((await this.deps.store.settings.get('uptime')) ?? [], current);
  }

  /** Stores the current span now and again. A fleet with no absence to count costs no write. */
  async record(): Promise<void> {
    const { store, clock } = this.deps;
    const current = await this.#current();
    if (clock.elapsed() < this.#nextLook) return;
    const isNeeded = await store.hosts.hasAbsenceToCount();
    if (isNeeded) {
      await store.write(async (tx) =>
        tx.settings.set('uptime', withSpan((await tx.settings.get('uptime')) ?? [], current)),
      );
    }
    this.#nextLook = clock.elapsed() + (isNeeded ? storeEveryMs : lookEveryMs);
  }

  async #current(): Promise<Span> {
    const { clock, lease } = this.deps;
    // The time is read first, so that a stall of the store after it can't end up inside the span.
    const now = Math.round(clock.now());
    const offset = now - clock.elapsed();
    if (Math.abs(offset - this.#clockOffset) > clockToleranceMs) {
      this.#clockSetAt = now;
      // Stored at once. A host that leaves while the date is set back would otherwise seem to have left that much earlier.
      this.#nextLook = Number.NEGATIVE_INFINITY;
    }
    this.#clockOffset = offset;
    return [Math.min(now, Math.max(await lease.watchingSince(), this.#clockSetAt)), now];
  }
}

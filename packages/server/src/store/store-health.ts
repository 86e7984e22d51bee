import type { Cancel, Clock } from '@trueup/shared/clock';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { within } from '../common/within.ts';
import { type Diagnosis, StoreFault } from './store-fault.ts';

const retryMs = 1000;

const refusesWrites: Diagnosis = {
  kind: 'store-failing',
  reason: "The store can't be written: the database refuses a test write.",
  advice: "The server's log has the database's own words.",
};

export interface CurrentFault {
  error: StoreFault;
  /** When the store was last sound. */
  since: number;
}

/**
 * Whether the store can be written. Any query can raise a fault, and only a probe ends it: on a full disk, a small
 * write often succeeds where the next one fails.
 */
export class StoreHealth {
  #fault: CurrentFault | undefined;
  #faults = 0;
  #probing: Promise<void> | undefined;
  #probedAt = Number.NEGATIVE_INFINITY;
  #cancelRetry: Cancel | undefined;
  #isStopped = false;
  readonly #listeners = new Set<(fault: StoreFault | undefined) => void>();

  /** `probe` writes that many bytes and removes them again. */
  constructor(
    private readonly clock: Clock,
    private readonly probe: (bytes: number) => Promise<void>,
  ) {}

  get fault(): CurrentFault | undefined {
    return this.#fault;
  }

  /** Hears when a fault begins, turns into another kind, or ends. */
  onChange(listener: (fault: StoreFault | undefined) => void): Cancel {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  report(error: StoreFault): void {
    if (this.#isStopped) return;
    const earlier = this.#fault;
    this.#faults++;
    this.#fault = { error, since: earlier?.since ?? this.clock.now() };
    this.#retryLater();
    if (earlier?.error.diagnosis.kind !== error.diagnosis.kind) this.#tell(error);
  }

  /**
   * Finds a fault that no request has met. However many ask, it probes once in a while, and when nobody asks, never.
   * A store that is only busy is not waited for.
   */
  async check(): Promise<void> {
    const isDue = this.clock.elapsed() - this.#probedAt >= limits.storeProbeEveryMs;
    if (!this.#fault && (isDue || this.#probing)) await within(this.clock, limits.healthAnswerMs, this.#probeOnce());
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelRetry?.();
    await this.#probing;
  }

  #probeOnce(): Promise<void> {
    if (this.#isStopped) return Promise.resolve();
    const faults = this.#faults;
    this.#probing ??= this.probe(this.#fault ? limits.storeRecoveryBytes : limits.storeProbeBytes)
      .then(
        () => {
          if (!this.#fault || faults !== this.#faults) return;
          this.#fault = undefined;
          this.#tell(undefined);
        },
        (error: unknown) => {
          // The backend reports the faults that it knows. Any other, such as a revoked right, stops writes just as well.
          if (!(error instanceof TrueupError)) this.report(new StoreFault(refusesWrites, messageOf(error)));
        },
      )
      .finally(() => {
        this.#probing = undefined;
        this.#probedAt = this.clock.elapsed();
        if (this.#fault) this.#retryLater();
      });
    return this.#probing;
  }

  #retryLater(): void {
    if (this.#isStopped) return;
    this.#cancelRetry ??= this.clock.after(retryMs, () => {
      this.#cancelRetry = undefined;
      void this.#probeOnce();
    });
  }

  #tell(fault: StoreFault | undefined): void {
    for (const listener of this.#listeners) listener(fault);
  }
}

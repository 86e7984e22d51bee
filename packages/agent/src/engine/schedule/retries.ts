import { backoff, type Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';

const firstDelayMs = 1000;
const longestDelayMs = 300_000;
/** Judging changes nothing, and a rollout waits to see a check hold again. */
const longestCheckDelayMs = 15_000;
const flapWindowMs = 60_000;

/** What slows a step down that fails or keeps drifting. Most steps never have one. */
export class Pace {
  /** Failures in a row. */
  failures = 0;
  /** The difference that the last try failed to mend, and what it reported. */
  lastFailure: { diff: string; message: string } | undefined;
  /** Set while it waits for a timer. Only the timer that holds the same object ends the wait. */
  rest: object | undefined;
  #repairs: number[] = [];
  #flaps = 0;
  #mayRepair = false;

  /** Counts a repair, or says that the resource is flapping and has to wait for it. */
  admitsRepair(now: number): boolean {
    const recent = this.#repairs.filter((at) => now - at < flapWindowMs);
    if (recent.length === 0 && !this.#mayRepair) this.#flaps = 0;
    if (!this.#mayRepair && (this.#flaps > 0 || recent.length >= limits.repairsPerMinute)) {
      this.#flaps++;
      this.#mayRepair = true;
      return false;
    }
    this.#mayRepair = false;
    this.#repairs = [...recent, now];
    return true;
  }

  /** How often it has been put off in a row, from 0. */
  get attempt(): number {
    return Math.max(this.failures, this.#flaps, 1) - 1;
  }

  converged(): void {
    this.failures = 0;
    this.lastFailure = undefined;
    this.rest = undefined;
    this.#mayRepair = false;
  }
}

export function restMs(clock: Clock, attempt: number, isCheck: boolean): number {
  return backoff(clock, attempt, firstDelayMs, isCheck ? longestCheckDelayMs : longestDelayMs);
}

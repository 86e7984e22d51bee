import { backoff, type Cancel, type Clock } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Step } from '../plan/step.ts';

const firstDelayMs = 1000;
const longestDelayMs = 300_000;
/** A check changes nothing, and a rollout waits to see it pass again. */
const longestCheckDelayMs = 15_000;
const flapWindowMs = 60_000;

/** What slows down a step that fails or keeps drifting. */
export class Backoff {
  /** Failures in a row. */
  failures = 0;
  /** The difference that the last try failed to mend, and what it reported. */
  lastFailure: { diff: string; message: string } | undefined;
  /** Set while the step waits for a timer. Only the timer that has the same object ends the wait. */
  wait: object | undefined;
  #repairTimes: number[] = [];
  #flaps = 0;
  /** The step was delayed for flapping, so its next repair goes through. */
  #hasWaited = false;

  constructor(private readonly clock: Clock) {}

  /** Whether drift comes back so often that the next repair has to wait. */
  get isFlapping(): boolean {
    const repairs = this.failures > 0 || this.#hasWaited ? 0 : this.#recentRepairs().length;
    return repairs > 0 && (this.#flaps > 0 || repairs >= limits.repairsPerMinute);
  }

  /** How often the step has been delayed in a row, from 0. */
  get attempt(): number {
    return Math.max(this.failures, this.#flaps, 1) - 1;
  }

  countFlap(): void {
    this.#flaps++;
    this.#hasWaited = true;
  }

  /** The retry of a failed repair is not another repair. */
  countRepair(): void {
    if (this.failures > 0) return;
    const recent = this.#recentRepairs();
    if (recent.length === 0 && !this.#hasWaited) this.#flaps = 0;
    this.#hasWaited = false;
    this.#repairTimes = [...recent, this.clock.elapsed()];
  }

  converged(): void {
    this.failures = 0;
    this.lastFailure = undefined;
    this.wait = undefined;
    this.#hasWaited = false;
  }

  #recentRepairs(): number[] {
    const now = this.clock.elapsed();
    return this.#repairTimes.filter((at) => now - at < flapWindowMs);
  }
}

/** Keeps each step's backoff, and the timers that end it. Most steps never have one. */
export class Retries {
  readonly #backoffs = new WeakMap<Step, Backoff>();
  readonly #timers = new Set<Cancel>();
  /** Steps that have no timer yet, with the least delay that their provider asked for. */
  readonly #untimed = new Map<Step, number>();

  constructor(
    private readonly clock: Clock,
    /** Without it, no step is tried again. */
    private readonly onDue?: (step: Step) => void,
  ) {}

  find(step: Step): Backoff | undefined {
    return this.#backoffs.get(step);
  }

  /** Makes one if the step has none. */
  of(step: Step): Backoff {
    const known = this.#backoffs.get(step) ?? new Backoff(this.clock);
    this.#backoffs.set(step, known);
    return known;
  }

  reset(step: Step): void {
    this.#backoffs.delete(step);
  }

  endWait(step: Step): void {
    const known = this.#backoffs.get(step);
    if (known) known.wait = undefined;
  }

  /** The wait begins with the next `startTimers`. */
  later(step: Step, leastMs = 0): void {
    this.#untimed.set(step, leastMs);
  }

  /** Steps that failed together share a timer, so that they form a batch again. */
  startTimers(): void {
    const groups = groupBy(this.#untimed, ([step, leastMs]) => `${this.of(step).attempt} ${leastMs}`);
    this.#untimed.clear();
    for (const group of groups.values()) {
      const [[first, leastMs]] = group;
      const longestMs = first.isCheck ? longestCheckDelayMs : longestDelayMs;
      const ms = Math.max(backoff(this.clock, this.of(first).attempt, firstDelayMs, longestMs), leastMs);
      const steps = group.map(([step]) => step);
      this.#startTimer(steps, ms);
    }
  }

  stop(): void {
    for (const cancel of this.#timers) cancel();
  }

  #startTimer(steps: Step[], ms: number): void {
    const wait = {};
    for (const step of steps) this.of(step).wait = wait;
    if (!this.onDue) return;
    const cancel = this.clock.after(ms, () => {
      this.#timers.delete(cancel);
      for (const step of steps) {
        if (this.find(step)?.wait !== wait) continue;
        this.endWait(step);
        this.onDue?.(step);
      }
    });
    this.#timers.add(cancel);
  }
}

import { Heap } from '@trueup/agent/engine/plan/heap';
import type { Cancel, Clock } from '@trueup/shared/clock';
import type { Chance } from './chance.ts';

/** Timers of one millisecond fire in the order in which they were set. */
const orderStep = 2 ** -24;
export const firstWallTime = Date.UTC(2030, 0, 1);

/** When this resolves, every promise chain has run as far as it can without a timer. */
const promisesSettled = () => new Promise<void>((resume) => process.nextTick(resume));

/** What a dead process waits for. */
export const never = () => new Promise<never>(() => {});

/** Virtual time. A step is one timer, and all that follows from it at once. */
export class Timeline {
  now = 0;
  steps = 0;
  readonly #timers = new Heap<{ rank: number; callback: (() => void) | undefined }>();
  #order = 0;

  /** `startsAt` is the wall time at its start. */
  constructor(private readonly startsAt: number) {}

  /** On a clock that is right. */
  get wallTime(): number {
    return this.startsAt + this.now;
  }

  after(ms: number, callback: () => void): Cancel {
    const timer = { rank: this.now + Math.max(0, Math.ceil(ms)) + ++this.#order * orderStep, callback };
    this.#timers.push(timer);
    return () => void Object.assign(timer, { callback: undefined });
  }

  wait(ms: number): Promise<void> {
    return new Promise((resume) => this.after(ms, resume));
  }

  async runWhile(goesOn: () => boolean): Promise<void> {
    await promisesSettled();
    while (goesOn()) {
      let timer = this.#timers.pop();
      while (timer && !timer.callback) timer = this.#timers.pop();
      if (!timer?.callback) throw new Error('Nothing is left to happen.');
      this.now = Math.floor(timer.rank);
      this.steps++;
      timer.callback();
      await promisesSettled();
    }
  }
}

/** One process, from its start to its death. */
export class Life implements Clock {
  dead = false;
  stalledUntil = 0;
  readonly atDeath = new Set<(how: { silently: boolean }) => void>();

  constructor(
    private readonly timeline: Timeline,
    private readonly chance: Chance,
    /** How far its machine's wall clock is off. */
    private readonly machine: { skewMs: number },
  ) {}

  now = () => this.timeline.wallTime + this.machine.skewMs;
  elapsed = () => this.timeline.now;
  random = () => this.chance.next();
  id = () => this.chance.id();

  after(ms: number, callback: () => void): Cancel {
    const fire = () => {
      if (this.dead) return;
      if (this.stalledUntil > this.timeline.now) cancel = this.timeline.after(this.stalledUntil - this.elapsed(), fire);
      else callback();
    };
    let cancel = this.timeline.after(ms, fire);
    return () => cancel();
  }

  wait(ms: number): Promise<void> {
    return new Promise((resume) => this.after(ms, resume));
  }

  /** `silently`: its machine lost power, so no peer is told. */
  die(silently: boolean): void {
    if (this.dead) return;
    this.dead = true;
    for (const act of this.atDeath) act({ silently });
  }
}

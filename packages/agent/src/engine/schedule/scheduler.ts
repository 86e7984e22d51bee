import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { Heap } from '../plan/heap.ts';
import { Plan } from '../plan/plan.ts';
import type { Obstacle, Step } from '../plan/step.ts';
import { Locks } from './locks.ts';
import { Readiness } from './readiness.ts';

export interface Batch {
  steps: Step[];
  abort: AbortController;
  /** It is past observing, so a new catalog no longer ends it early. */
  changing: boolean;
}

export interface SchedulerOptions {
  clock: Clock;
  /** Never rejects. */
  run(batch: Batch): Promise<void>;
  /** False keeps the step, and the rest of its policy, waiting until `wake`. */
  mayStart(step: Step): boolean;
  onBatchEnd(batch: Batch): void;
}

const stopGraceMs = 3000;
const slowCheckMs = 1000;

export function mayJoin(batch: Step[], step: Step): boolean {
  const [first] = batch;
  if (!first) return true;
  if (first.provider !== step.provider || !first.revert !== !step.revert) return false;
  if (step.provider?.kind === 'command' || step.once || first.once) return false;
  if (step.revert) return batch.length < limits.resourcesPerBatch && !batch.some(({ id }) => id === step.id);
  return batch.length < (step.provider?.bulk ? limits.resourcesPerBulkBatch : limits.resourcesPerBatch);
}

function takeWhile(queue: Heap<Step>, test: (step: Step, taken: Step[]) => unknown): Step[] {
  const taken: Step[] = [];
  for (let step = queue.peek(); step && test(step, taken); step = queue.peek()) {
    queue.pop();
    taken.push(step);
  }
  return taken;
}

/** It is only looked at for drift, and is no command, whose effects a check beside it might take for a fault. */
function isRepair(step: Step): boolean {
  const { provider, lane } = step;
  return (
    step.hasConverged &&
    !step.trouble &&
    !lane.due.has(step) &&
    provider?.kind !== 'command' &&
    provider?.kind !== 'check'
  );
}

/** Events only mark steps dirty. Each policy works off its dirty steps in order, beside the other policies. */
export class Scheduler {
  plan = new Plan();
  #readiness = new Readiness(this.plan.graph, () => {});
  readonly #dirty = new Set<Step>();
  /** Dirty steps by policy key. */
  readonly #queues = new Map<string, Heap<Step>>();
  readonly #running = new Map<string, Batch>();
  /** Slow batches of checks, by policy key. They change nothing, so repairs go on beside them. */
  readonly #judging = new Map<string, Batch>();
  /** Running batches that their policies no longer wait for. */
  readonly #overtaken = new Set<Batch>();
  readonly #runningSteps = new Set<Step>();
  /** Running steps that became due after their batch began. */
  readonly #dueAgain = new Set<Step>();
  /** Steps to mark once their policy has nothing else to start, by policy key. */
  readonly #postponed = new Map<string, Set<Step>>();
  readonly #locks = new Locks();
  #cancelWake: Cancel | undefined;
  #whenIdle: (() => void)[] = [];
  #stopped = false;

  constructor(private readonly options: SchedulerOptions) {}

  get isIdle(): boolean {
    return this.#running.size + this.#judging.size + this.#overtaken.size === 0 && !this.#cancelWake;
  }

  /** Steps that the plans share keep their standing. The others must be retired. */
  load(plan: Plan): void {
    this.plan = plan;
    this.#readiness = new Readiness(plan.graph, (step) => this.mark(step, 'due'));
    const dirty = [...this.#dirty];
    this.#dirty.clear();
    this.#queues.clear();
    for (const step of this.#runningSteps) if (!step.retired) this.#readiness.activate(step);
    for (const step of dirty) this.mark(step);
    // Their obstacles may be gone with the old plan, and their dependents in the new one must learn of them.
    for (const lane of plan.lanes) for (const step of lane.troubled) this.mark(step);
    for (const batch of this.#batches()) {
      if (!batch.changing && batch.steps.every((step) => step.retired)) batch.abort.abort();
    }
  }

  /** `due`: its policy is converging until it has been tried. */
  mark(step: Step, urgency?: 'due'): void {
    if (step.retired) return;
    if (urgency) {
      if (step.lane.due.size === 0) step.lane.report = undefined;
      step.lane.due.add(step);
      if (this.#runningSteps.has(step)) this.#dueAgain.add(step);
    }
    if (this.#dirty.has(step)) return;
    this.#dirty.add(step);
    if (!this.#queues.has(step.lane.key)) this.#queues.set(step.lane.key, new Heap());
    this.#queues.get(step.lane.key)?.push(step);
    this.#readiness.activate(step);
    this.wake();
  }

  /** For timers. Steps that are slower than their timers would else be first in line for ever, and starve the rest. */
  markAtLeisure(step: Step): void {
    const { key } = step.lane;
    if (this.#isBusy(key)) this.#postponed.set(key, (this.#postponed.get(key) ?? new Set<Step>()).add(step));
    else this.mark(step);
  }

  isRunning(step: Step): boolean {
    return this.#runningSteps.has(step);
  }

  /** Lets the policy go on beside what it is running, which keeps its locks. */
  overtake(key: string): void {
    for (const batches of [this.#running, this.#judging]) {
      const batch = batches.get(key);
      if (!batch) continue;
      batches.delete(key);
      this.#overtaken.add(batch);
      this.wake();
    }
  }

  obstacleOf(step: Step): Obstacle | undefined {
    return this.#readiness.obstacleOf(step);
  }

  wake(): void {
    if (this.#stopped) return;
    this.#cancelWake ??= this.options.clock.after(0, () => {
      this.#cancelWake = undefined;
      this.#startBatches();
      // Before the timers' work, which may never end.
      this.#tellIfIdle();
      this.#markPostponed();
    });
  }

  /** Resolves when nothing runs and nothing can start. */
  idle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }

  /** A change that is under way gets a moment to finish, since a run-once command that is cut short needs a person. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelWake?.();
    this.#cancelWake = undefined;
    this.#tellIfIdle();
    for (const batch of this.#batches()) if (!batch.changing) batch.abort.abort();
    const cancel = this.options.clock.after(stopGraceMs, () => {
      for (const batch of this.#batches()) batch.abort.abort();
    });
    await this.idle();
    cancel();
  }

  #batches(): Batch[] {
    return [...this.#running.values(), ...this.#judging.values(), ...this.#overtaken];
  }

  #isBusy(key: string): boolean {
    return this.#running.has(key) || this.#judging.has(key);
  }

  #tellIfIdle(): void {
    if (this.isIdle) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  #startBatches(): void {
    for (const [key, queue] of [...this.#queues]) {
      if (this.#running.size + this.#judging.size >= limits.policiesAtOnce) return;
      if (this.#running.has(key)) continue;
      const isJudging = this.#judging.has(key);
      const passed = takeWhile(queue, (step) =>
        isJudging ? step.provider?.kind === 'check' : this.#isStalledRevert(step),
      );
      const steps = this.#takeBatch(queue, isJudging ? isRepair : () => true);
      for (const step of passed) queue.push(step);
      if (!queue.peek()) this.#queues.delete(key);
      if (steps.length > 0) void this.#run(key, { steps, abort: new AbortController(), changing: false });
    }
  }

  #markPostponed(): void {
    for (const [key, steps] of this.#postponed) {
      if (this.#isBusy(key)) continue;
      this.#postponed.delete(key);
      for (const step of steps) this.mark(step);
    }
  }

  /** The revert of an overtaken change has to wait for it, and must not hold up the others. */
  #isStalledRevert(step: Step): boolean {
    if (!step.revert) return false;
    return [...this.#overtaken].some(({ steps }) => steps[0]?.lane === step.lane) && !this.#isReady(step);
  }

  /** A step stays active until its batch ends, so one that depends on it can't join that batch. */
  #takeBatch(queue: Heap<Step>, admits: (step: Step) => boolean): Step[] {
    const steps = takeWhile(queue, (step, taken) => admits(step) && mayJoin(taken, step) && this.#isReady(step));
    for (const step of steps) this.#dirty.delete(step);
    return steps;
  }

  #isReady(step: Step): boolean {
    return !this.#readiness.isWaiting(step) && this.options.mayStart(step) && !this.#locks.keepsOut(step);
  }

  async #run(key: string, batch: Batch): Promise<void> {
    this.#running.set(key, batch);
    this.#locks.take(batch.steps);
    for (const step of batch.steps) this.#runningSteps.add(step);
    const cancel = batch.steps[0]?.provider?.kind === 'check' ? this.#stepAsideIfSlow(key, batch) : undefined;
    await this.options.run(batch);
    cancel?.();
    for (const step of batch.steps) this.#finish(step);
    this.#locks.release(batch.steps);
    this.#overtaken.delete(batch);
    for (const batches of [this.#running, this.#judging]) if (batches.get(key) === batch) batches.delete(key);
    if (this.#queues.size + this.#postponed.size > 0) this.wake();
    if (!this.#stopped) this.options.onBatchEnd(batch);
    this.#tellIfIdle();
  }

  #stepAsideIfSlow(key: string, batch: Batch): Cancel {
    return this.options.clock.after(slowCheckMs, () => {
      if (this.#running.get(key) !== batch) return;
      this.#running.delete(key);
      this.#judging.set(key, batch);
      this.wake();
    });
  }

  #finish(step: Step): void {
    this.#runningSteps.delete(step);
    const dueAgain = this.#dueAgain.delete(step);
    if (step.retired || this.#stopped) return;
    if (!dueAgain && step.lane.due.delete(step)) step.lane.report = undefined;
    if (!this.#dirty.has(step)) this.#readiness.deactivate(step);
  }
}

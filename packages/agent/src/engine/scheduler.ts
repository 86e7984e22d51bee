import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { Heap } from './heap.ts';
import { Locks } from './locks.ts';
import { Plan } from './plan.ts';
import { Readiness } from './readiness.ts';
import type { Obstacle, Step } from './step.ts';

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

export function mayJoin(batch: Step[], step: Step): boolean {
  const [first] = batch;
  if (!first) return true;
  if (first.provider !== step.provider || !first.revert !== !step.revert) return false;
  if (step.provider?.oneAtATime || step.once || first.once) return false;
  if (step.revert) return batch.length < limits.resourcesPerBatch && !batch.some(({ id }) => id === step.id);
  return batch.length < (step.provider?.bulk ? limits.resourcesPerBulkBatch : limits.resourcesPerBatch);
}

/** Events only mark steps dirty. Each policy works off its dirty steps in order, beside the other policies. */
export class Scheduler {
  plan = new Plan();
  #readiness = new Readiness(this.plan.graph, () => {});
  readonly #dirty = new Set<Step>();
  /** Dirty steps by policy key. */
  readonly #queues = new Map<string, Heap<Step>>();
  readonly #running = new Map<string, Batch>();
  /** Running batches that their policies no longer wait for. */
  readonly #overtaken = new Set<Batch>();
  readonly #runningSteps = new Set<Step>();
  /** Running steps that became due after their batch began. */
  readonly #dueAgain = new Set<Step>();
  readonly #locks = new Locks();
  #cancelWake: Cancel | undefined;
  #whenIdle: (() => void)[] = [];
  #stopped = false;

  constructor(private readonly options: SchedulerOptions) {}

  get isIdle(): boolean {
    return this.#running.size + this.#overtaken.size === 0 && !this.#cancelWake;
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
    for (const batch of this.#running.values()) {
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

  /** Lets the policy go on beside the batch that it is running, which keeps its locks. */
  overtake(key: string): void {
    const batch = this.#running.get(key);
    if (!batch) return;
    this.#running.delete(key);
    this.#overtaken.add(batch);
    this.wake();
  }

  obstacleOf(step: Step): Obstacle | undefined {
    return this.#readiness.obstacleOf(step);
  }

  wake(): void {
    if (this.#stopped) return;
    this.#cancelWake ??= this.options.clock.after(0, () => {
      this.#cancelWake = undefined;
      this.#startBatches();
      this.#tellIfIdle();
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
    for (const batch of this.#running.values()) if (!batch.changing) batch.abort.abort();
    const cancel = this.options.clock.after(stopGraceMs, () => {
      for (const batch of [...this.#running.values(), ...this.#overtaken]) batch.abort.abort();
    });
    await this.idle();
    cancel();
  }

  #tellIfIdle(): void {
    if (this.isIdle) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  #startBatches(): void {
    for (const [key, queue] of [...this.#queues]) {
      if (this.#running.size >= limits.policiesAtOnce) return;
      if (this.#running.has(key)) continue;
      const passed = this.#takeStalledReverts(queue);
      const steps = this.#takeBatch(queue);
      for (const step of passed) queue.push(step);
      if (!queue.peek()) this.#queues.delete(key);
      if (steps.length > 0) void this.#run(key, { steps, abort: new AbortController(), changing: false });
    }
  }

  /** The revert of an overtaken change has to wait for it, and must not hold up the others. */
  #takeStalledReverts(queue: Heap<Step>): Step[] {
    const stalled: Step[] = [];
    const isBehind = ({ lane }: Step): boolean => [...this.#overtaken].some(({ steps }) => steps[0]?.lane === lane);
    for (let step = queue.peek(); step?.revert && isBehind(step) && !this.#isReady(step); step = queue.peek()) {
      queue.pop();
      stalled.push(step);
    }
    return stalled;
  }

  /** A step stays active until its batch ends, so one that depends on it can't join that batch. */
  #takeBatch(queue: Heap<Step>): Step[] {
    const steps: Step[] = [];
    for (let step = queue.peek(); step && mayJoin(steps, step) && this.#isReady(step); step = queue.peek()) {
      queue.pop();
      this.#dirty.delete(step);
      steps.push(step);
    }
    return steps;
  }

  #isReady(step: Step): boolean {
    return !this.#readiness.isWaiting(step) && this.options.mayStart(step) && !this.#locks.keepsOut(step);
  }

  async #run(key: string, batch: Batch): Promise<void> {
    this.#running.set(key, batch);
    this.#locks.take(batch.steps);
    for (const step of batch.steps) this.#runningSteps.add(step);
    await this.options.run(batch);
    for (const step of batch.steps) this.#finish(step);
    this.#locks.release(batch.steps);
    if (!this.#overtaken.delete(batch)) this.#running.delete(key);
    if (this.#queues.size > 0) this.wake();
    if (!this.#stopped) this.options.onBatchEnd(batch);
    this.#tellIfIdle();
  }

  #finish(step: Step): void {
    this.#runningSteps.delete(step);
    const dueAgain = this.#dueAgain.delete(step);
    if (step.retired || this.#stopped) return;
    if (!dueAgain && step.lane.due.delete(step)) step.lane.report = undefined;
    if (!this.#dirty.has(step)) this.#readiness.deactivate(step);
  }
}

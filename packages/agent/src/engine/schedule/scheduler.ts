// The schedule says when a step is looked at. Nothing starts work directly: a new catalog, a file event
// (`drift-signals.ts`), a retry timer (`retries.ts`) or another step's change (`rechecks.ts`) only marks steps dirty. The
// scheduler takes each policy's dirty steps in the plan's order, one batch at a time, and runs policies side by side. A
// step waits while something that it depends on has work ahead (`readiness.ts`), or a running batch uses its back end.
import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { Heap } from '../plan/heap.ts';
import { Plan } from '../plan/plan.ts';
import type { Obstacle, Step, Vertex } from '../plan/step.ts';
import { Readiness } from './readiness.ts';

export interface Batch {
  steps: Step[];
  abort: AbortController;
  /** It is past observing, so a new catalog no longer ends it early. */
  changing: boolean;
  /** In the clock's elapsed time. */
  startedAt: number;
}

interface RunningBatch extends Batch {
  /** Of its policy. */
  key: string;
  /**
   * - `exclusive`: its policy starts nothing else.
   * - `slow-check`: it changes nothing, so its policy repairs drift beside it.
   * - `detached`: its policy no longer waits for it, but it keeps its locks.
   * - `abandoned`: it is a command that nothing waits for.
   */
  state: 'exclusive' | 'slow-check' | 'detached' | 'abandoned';
  /** Listed only once another step asks, so that a lone policy pays nothing. */
  locks?: { ids: Set<string>; backEnds: Set<string> };
}

export interface SchedulerOptions {
  clock: Clock;
  /** Never rejects. */
  run(batch: Batch): Promise<void>;
  /** False keeps the step, and the rest of its policy, waiting until `wake`. */
  mayStart(step: Step): boolean;
  onBatchEnd(batch: Batch): void;
}

export const stopGraceMs = 3000;
const slowCheckMs = 1000;

function mayJoin(batch: Step[], step: Step): boolean {
  const [first] = batch;
  if (!first) return true;
  if (first.provider !== step.provider || !first.revert !== !step.revert) return false;
  if (step.isCommand || step.once || first.once) return false;
  if (step.revert) return batch.length < limits.resourcesPerBatch && !batch.some(({ id }) => id === step.id);
  return batch.length < (step.provider?.bulk ? limits.resourcesPerBulkBatch : limits.resourcesPerBatch);
}

/** Cuts steps that are in order into the batches that the scheduler would form. */
export function batchesOf(steps: Step[]): Step[][] {
  const batches: Step[][] = [];
  let batch: Step[] = [];
  let behind = new Set<Vertex>();
  const markBehind = (vertex: Vertex): void => {
    for (const { to } of vertex.next) {
      if (behind.has(to)) continue;
      behind.add(to);
      if (!to.step) markBehind(to);
    }
  };
  for (const step of steps) {
    if (batch[0]?.lane !== step.lane || !mayJoin(batch, step) || behind.has(step.vertex)) {
      batch = [];
      behind = new Set();
      batches.push(batch);
    }
    batch.push(step);
    markBehind(step.vertex);
  }
  return batches;
}

function takeWhile(queue: Heap<Step>, test: (step: Step, taken: Step[]) => unknown): Step[] {
  const taken: Step[] = [];
  for (let step = queue.peek(); step && test(step, taken); step = queue.peek()) {
    queue.pop();
    taken.push(step);
  }
  return taken;
}

/** A step that is only looked at for drift. Commands don't count: a check might take their effects for a fault. */
const isRepair = (step: Step): boolean =>
  step.hasConverged && !step.trouble && !step.lane.due.has(step) && !step.isCommand && !step.isCheck;

const isAwaited = ({ state }: RunningBatch): boolean => state !== 'abandoned';

/** Steps with one id take turns too: they are the same resource in two policies, or in an old and a new catalog. */
function locksOut(batch: RunningBatch, { id, lock, lane, custom }: Step): boolean {
  const { steps, state, key } = batch;
  if (state === 'abandoned') return false;
  // Another call to a custom provider may have to wait for its turn, and would keep its whole policy waiting.
  if (state === 'detached' && custom && key === lane.key && custom.type === steps[0]?.custom?.type) return true;
  batch.locks ??= {
    ids: new Set(steps.map(({ id }) => id)),
    backEnds: new Set(steps.flatMap(({ lock }) => lock ?? [])),
  };
  return batch.locks.ids.has(id) || (lock !== undefined && batch.locks.backEnds.has(lock));
}

export class Scheduler {
  plan = new Plan();
  #readiness = new Readiness(this.plan.graph, () => {});
  readonly #dirty = new Set<Step>();
  /** Dirty steps by policy key. */
  readonly #queues = new Map<string, Heap<Step>>();
  readonly #batches = new Set<RunningBatch>();
  /** The steps of those batches. True for one that became due after its batch began. */
  readonly #runningSteps = new Map<Step, boolean>();
  /** Steps to mark once their policy has nothing else to start, by policy key. */
  readonly #postponed = new Map<string, Set<Step>>();
  /** Steps of runs that have their locks, or wait for them. Each is told when a batch ends. */
  readonly #guests = new Map<Step, () => void>();
  #cancelWake: Cancel | undefined;
  #whenIdle: (() => void)[] = [];
  #stopped = false;

  constructor(private readonly options: SchedulerOptions) {}

  get isIdle(): boolean {
    const awaited = this.#stopped ? this.#batches.size : [...this.#batches].filter(isAwaited).length;
    return awaited === 0 && !this.#cancelWake;
  }

  /** Batches may be about to start. */
  get isWaking(): boolean {
    return this.#cancelWake !== undefined;
  }

  get batches(): Batch[] {
    return [...this.#batches];
  }

  /** Steps that the plans share stay dirty or running. The others must be retired. */
  load(plan: Plan): void {
    this.plan = plan;
    this.#readiness = new Readiness(plan.graph, (step) => this.mark(step, 'due'));
    const dirty = [...this.#dirty];
    this.#dirty.clear();
    this.#queues.clear();
    for (const step of this.#runningSteps.keys()) if (!step.retired) this.#readiness.activate(step);
    for (const step of dirty) this.mark(step);
    // Their obstacles may be gone with the old plan, and their dependents in the new one must learn of them.
    for (const step of plan.troubled()) this.mark(step);
    for (const batch of this.#batches) {
      if (!batch.changing && batch.steps.every((step) => step.retired)) batch.abort.abort();
    }
  }

  /** `due`: its policy is converging until it has been tried. */
  mark(step: Step, urgency?: 'due'): void {
    if (step.retired) return;
    if (urgency) {
      step.lane.due.add(step);
      if (this.#runningSteps.has(step)) this.#runningSteps.set(step, true);
    }
    if (this.#dirty.has(step)) return;
    this.#dirty.add(step);
    if (!this.#queues.has(step.lane.key)) this.#queues.set(step.lane.key, new Heap());
    this.#queues.get(step.lane.key)?.push(step);
    this.#readiness.activate(step);
    this.wake();
  }

  /** For timers: marks the step once its policy is idle. Otherwise a step that is slower than its timer would starve the rest. */
  markWhenFree(step: Step): void {
    const { key } = step.lane;
    if (this.#isBusy(key)) this.#postponed.set(key, (this.#postponed.get(key) ?? new Set<Step>()).add(step));
    else this.mark(step);
  }

  isRunning(step: Step): boolean {
    return this.#runningSteps.has(step);
  }

  /** Lets the batch's policy go on beside it. It keeps its locks. */
  detach(batch: Batch): void {
    for (const running of this.#attached()) if (running === batch) running.state = 'detached';
    this.wake();
  }

  /** Lets everything go on as if the batch had ended. A step of it that is still in the plan starts afresh. */
  abandon(batch: Batch): void {
    for (const running of this.#batches) if (running === batch) running.state = 'abandoned';
    for (const step of batch.steps) {
      this.#runningSteps.delete(step);
      this.mark(step, 'due');
    }
    this.wake();
  }

  /** Whether something that it depends on has work ahead. */
  isWaiting(step: Step): boolean {
    return this.#readiness.isWaiting(step);
  }

  /**
   * For a step of a run: no batch that needs its locks starts until the result is called. It resolves when those that
   * have them now have ended, or the signal aborts.
   */
  lock(step: Step, signal: AbortSignal): Promise<Cancel> {
    // The name of a command or a check is only a label.
    if (step.lock === undefined && (step.isCommand || step.isCheck)) return Promise.resolve(() => {});
    return new Promise((resolve) => {
      const unlock = (): void => {
        signal.removeEventListener('abort', look);
        this.#guests.delete(step);
        this.wake();
      };
      const look = (): void => {
        if (signal.aborted || ![...this.#batches].some((batch) => locksOut(batch, step))) resolve(unlock);
      };
      signal.addEventListener('abort', look);
      this.#guests.set(step, look);
      look();
    });
  }

  obstacleOf(step: Step): Obstacle | undefined {
    return this.#readiness.obstacleOf(step.vertex);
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

  /** Resolves when nothing can start, and nothing runs but abandoned commands. */
  idle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }

  /** A change that is under way gets a moment to finish, since a run-once command that is cut short needs a person. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelWake?.();
    this.#cancelWake = undefined;
    this.#tellIfIdle();
    for (const batch of this.#batches) if (!batch.changing) batch.abort.abort();
    const cancel = this.options.clock.after(stopGraceMs, () => {
      for (const batch of this.#batches) batch.abort.abort();
    });
    await this.idle();
    cancel();
  }

  /** The batches that a policy waits for or, without a key, that any does. */
  #attached(key?: string): RunningBatch[] {
    return [...this.#batches].filter(
      (batch) => isAwaited(batch) && batch.state !== 'detached' && batch.key === (key ?? batch.key),
    );
  }

  #isBusy(key: string): boolean {
    return this.#batches.size > 0 && this.#attached(key).length > 0;
  }

  #tellIfIdle(): void {
    if (this.isIdle) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  #startBatches(): void {
    for (const [key, queue] of [...this.#queues]) {
      if (this.#attached().length >= limits.policiesAtOnce) return;
      const running = this.#attached(key);
      if (running.some(({ state }) => state === 'exclusive')) continue;
      const onlyRepairs = running.length > 0;
      const passed = takeWhile(queue, (step) => (onlyRepairs ? step.isCheck : this.#isStalledRevert(step)));
      const steps = this.#takeBatch(queue, onlyRepairs ? isRepair : () => true);
      for (const step of passed) queue.push(step);
      if (!queue.peek()) this.#queues.delete(key);
      if (steps.length === 0) continue;
      const startedAt = this.options.clock.elapsed();
      void this.#run({ key, steps, state: 'exclusive', abort: new AbortController(), changing: false, startedAt });
    }
  }

  #markPostponed(): void {
    for (const [key, steps] of this.#postponed) {
      if (this.#isBusy(key)) continue;
      this.#postponed.delete(key);
      for (const step of steps) this.mark(step);
    }
  }

  /** The revert of a detached change has to wait for it, and must not delay the other steps. */
  #isStalledRevert(step: Step): boolean {
    if (!step.revert) return false;
    const hasDetached = [...this.#batches].some(
      ({ state, steps }) => state === 'detached' && steps[0]?.lane.key === step.lane.key,
    );
    return hasDetached && !this.#isReady(step);
  }

  /** A step stays active until its batch ends, so one that depends on it can't join that batch. */
  #takeBatch(queue: Heap<Step>, admits: (step: Step) => boolean): Step[] {
    const steps = takeWhile(queue, (step, taken) => admits(step) && mayJoin(taken, step) && this.#isReady(step));
    for (const step of steps) this.#dirty.delete(step);
    return steps;
  }

  #isReady(step: Step): boolean {
    for (const batch of this.#batches) if (locksOut(batch, step)) return false;
    for (const { id, lock } of this.#guests.keys()) if (id === step.id || (lock && lock === step.lock)) return false;
    return !this.isWaiting(step) && this.options.mayStart(step);
  }

  async #run(batch: RunningBatch): Promise<void> {
    this.#batches.add(batch);
    for (const step of batch.steps) this.#runningSteps.set(step, false);
    const cancel = batch.steps[0]?.isCheck ? this.#stepAsideIfSlow(batch) : undefined;
    await this.options.run(batch);
    cancel?.();
    if (isAwaited(batch)) for (const step of batch.steps) this.#finish(step);
    this.#batches.delete(batch);
    for (const look of this.#guests.values()) look();
    if (this.#queues.size + this.#postponed.size > 0) this.wake();
    if (!this.#stopped) this.options.onBatchEnd(batch);
    this.#tellIfIdle();
  }

  #stepAsideIfSlow(batch: RunningBatch): Cancel {
    return this.options.clock.after(slowCheckMs, () => {
      if (batch.state !== 'exclusive') return;
      batch.state = 'slow-check';
      this.wake();
    });
  }

  #finish(step: Step): void {
    const dueAgain = this.#runningSteps.get(step);
    this.#runningSteps.delete(step);
    if (step.retired || this.#stopped) return;
    if (!dueAgain) step.lane.due.delete(step);
    if (!this.#dirty.has(step)) this.#readiness.deactivate(step);
  }
}

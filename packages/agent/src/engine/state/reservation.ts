import type { Hold } from '@trueup/shared/protocol/catalog';
import type { Step } from '../plan/step.ts';
import { StepIndex, withAncestors } from '../plan/step-index.ts';

export interface ReservingTask {
  run: string;
  task: string;
  steps: Step[];
}

/** What the steps of a running task touch. Policies leave that alone until the task has ended. */
export class Reservation {
  /** How it shows in the status of a resource whose repair waits. */
  readonly hold: Hold;
  readonly #steps: StepIndex;
  /** Paths that a step changes with all that is below them. */
  readonly #trees: Set<string>;

  constructor({ run, task, steps }: ReservingTask) {
    this.hold = { by: `the task ${task}`, reason: `it is repaired when run ${run} has ended.`, until: Infinity };
    this.#steps = new StepIndex(steps.filter((step) => !step.isCheck));
    const trees = steps.filter((step) => step.resource.spec.state === 'absent' || step.dependsOnNeighbours);
    this.#trees = new Set(trees.flatMap((step) => step.ownPaths));
  }

  covers(step: Step): boolean {
    const { id, lane, lock, path, resource, provider } = step;
    const editsFile = path !== undefined || provider?.nameIsLabel;
    // The name of a command is only a label, so two of one name have nothing to do with each other.
    const isSame = (own: Step): boolean => !own.isCommand && (!own.isLocal || own.lane.namespace === lane.namespace);
    if (this.#steps.withId(id).some(isSame) || this.#steps.aliasOf(step)) return true;
    // One package is not another. But a step of another type on their back end, such as an upgrade, may touch any.
    if (this.#steps.withLock(lock).some((own) => editsFile || own.resource.type !== resource.type)) return true;
    return this.#trees.size > 0 && [...withAncestors(step.paths)].some((each) => this.#trees.has(each));
  }

  /** Whether a step has this path or something below it, which no purge may then remove. */
  protects(path: string): boolean {
    return this.#steps.manages(path);
  }
}

import type { Journal, Table } from '../../journal/journal.ts';
import type { Progress } from '../../journal/records.ts';
import type { Lane, Step } from '../plan/step.ts';
import type { StepIndex } from '../plan/step-index.ts';

/**
 * Which resources had converged must outlive a restart, or drift would pass for a change of the catalog. It is
 * journalled per policy, with the exceptions listed, so that 10,000 converged resources cost one short record.
 */
export class ProgressLog {
  readonly #progress: Table<Progress>;
  readonly #numbers: Table<number>;

  constructor(journal: Journal) {
    this.#progress = journal.table('progress');
    this.#numbers = journal.table('numbers');
  }

  /** The latest catalog version of which every step has been tried: in one lane or, without one, in all. */
  appliedVersion(lane?: Lane): number {
    return (lane ? this.#progress.get(lane.key)?.version : this.#numbers.get('appliedVersion')) ?? 0;
  }

  /** After a start: tells the lane's steps at which version each had converged. */
  restore(lane: Lane): void {
    const progress = this.#progress.get(lane.key) ?? { version: 0, behind: {} };
    // Looking an id up in a plain object makes V8 intern it, which is slow for 10,000 of them.
    const behind = new Map(Object.entries<number>(progress.behind));
    for (const step of lane.steps) step.appliedVersion = behind.get(step.id) ?? impliedVersion(step, progress.version);
  }

  /** After a move: lets each of the lane's new steps take over how far its predecessor had come. */
  carryOver(lane: Lane, before: StepIndex): void {
    for (const step of lane.steps) {
      const old = before.withId(step.id).find((each) => each.lane === lane);
      if (old?.hasConverged && old.sameAs(step)) step.appliedVersion = step.version;
      else if (old) step.appliedVersion = Math.min(old.appliedVersion, step.version - 1);
      step.hasNewLevel = old?.version === step.version && (old.hasConverged ? step.isAbove(old) : old.hasNewLevel);
    }
    const progress = this.#progress.get(lane.key);
    if (progress) this.#write(lane, progress.version, lane.steps);
  }

  /** Journals that the catalog is applied, for each of `lanes` that has nothing due, and for the host if `all` haven't. */
  record(version: number, lanes: Lane[], all: Lane[]): void {
    for (const lane of lanes) if (lane.due.size === 0 && lane.entry) this.#write(lane, version, lane.troubled);
    if (all.every((lane) => lane.due.size === 0)) this.#numbers.set('appliedVersion', version);
  }

  keepOnly(isKept: (key: string) => boolean): void {
    for (const key of this.#progress.rows.keys()) if (!isKept(key)) this.#progress.delete(key);
  }

  /** `steps` must include every step that has not converged. */
  #write(lane: Lane, version: number, steps: Iterable<Step>): void {
    const before = this.#progress.get(lane.key);
    if (before?.version === version && !lane.hasProgressed) return;
    lane.hasProgressed = false;
    const behind: Progress['behind'] = {};
    for (const step of steps) {
      if (!step.revert && step.appliedVersion !== impliedVersion(step, version)) behind[step.id] = step.appliedVersion;
    }
    if (before?.version === version && JSON.stringify(before.behind) === JSON.stringify(behind)) return;
    this.#progress.set(lane.key, { version, behind });
  }
}

/** What a record of this catalog version says about a step that it doesn't list. */
function impliedVersion(step: Step, version: number): number {
  return step.version <= version ? step.version : 0;
}

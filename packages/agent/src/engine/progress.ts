import type { Table } from '../journal/journal.ts';
import type { Progress } from '../journal/records.ts';
import type { Lane, Step } from './step.ts';

// Which resources had converged must outlive a restart, or drift would pass for a change of the catalog.
// It is journalled per policy, with the exceptions listed, so that 10,000 converged resources cost one short record.

export function appliedVersionIn(progress: Progress | undefined, step: Step): number {
  if (!progress) return 0;
  return progress.behind[step.id] ?? (step.version <= progress.version ? step.version : 0);
}

/** `candidates` must include every step that has not converged. */
export function recordProgress(table: Table<Progress>, lane: Lane, version: number, candidates: Iterable<Step>): void {
  const behind: Progress['behind'] = {};
  for (const step of candidates) {
    const implied = step.version <= version ? step.version : 0;
    if (!step.revert && step.appliedVersion !== implied) behind[step.id] = step.appliedVersion;
  }
  const before = table.get(lane.key);
  if (before?.version === version && JSON.stringify(before.behind) === JSON.stringify(behind)) return;
  if (before?.version !== version) lane.report = undefined;
  table.set(lane.key, { version, behind });
}

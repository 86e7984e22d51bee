import type { CatalogEntry } from '@trueup/shared/protocol/catalog';
import type { Table } from '../../journal/journal.ts';
import type { Progress } from '../../journal/records.ts';
import type { Lane, Step } from '../plan/step.ts';

// Which resources had converged must outlive a restart, or drift would pass for a change of the catalog.
// It is journalled per policy, with the exceptions listed, so that 10,000 converged resources cost one short record.

// Looking an id up in a plain object makes V8 intern it, which is slow for 10,000 of them. So these use maps.

export function versionsIn({ since, changed }: CatalogEntry): (id: string) => number {
  const versions = new Map(Object.entries(changed));
  return (id) => versions.get(id) ?? since;
}

export function appliedVersionsIn(progress: Progress = { version: 0, behind: {} }): (step: Step) => number {
  const behind = new Map(Object.entries(progress.behind));
  return ({ id, version }) => behind.get(id) ?? (version <= progress.version ? version : 0);
}

/** `candidates` must include every step that has not converged. */
export function recordProgress(table: Table<Progress>, lane: Lane, version: number, candidates: Iterable<Step>): void {
  const before = table.get(lane.key);
  if (before?.version === version && !lane.hasProgressed) return;
  lane.hasProgressed = false;
  const behind: Progress['behind'] = {};
  for (const step of candidates) {
    const implied = step.version <= version ? step.version : 0;
    if (!step.revert && step.appliedVersion !== implied) behind[step.id] = step.appliedVersion;
  }
  if (before?.version === version && JSON.stringify(before.behind) === JSON.stringify(behind)) return;
  if (before?.version !== version) lane.report = undefined;
  table.set(lane.key, { version, behind });
}

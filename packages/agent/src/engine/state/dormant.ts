import type { Journal } from '../../journal/journal.ts';
import type { PolicyBodies } from '../../journal/policy-bodies.ts';
import type { Dormant } from '../../journal/records.ts';
import { type FindProvider, Lane, type Step, stepsOf } from '../plan/step.ts';
import { groupBy } from '../plan/step-index.ts';
import { versionsIn } from './progress.ts';

/** Journals which steps are dormant, as ids beside the digest of the policy that has their specs. */
export function recordDormant(journal: Journal, steps: Step[]): void {
  const table = journal.table('dormant');
  const byDigest = groupBy(steps, ({ entry }) => (entry ? [entry.digest] : []));
  for (const digest of table.rows.keys()) if (!byDigest.has(digest)) table.delete(digest);
  for (const [digest, some] of byDigest) {
    const entry = some[0]?.entry;
    const record: Dormant | undefined = entry && { entry, ids: some.map(({ id }) => id) };
    if (JSON.stringify(record) !== JSON.stringify(table.get(digest))) table.set(digest, record);
  }
}

/** The dormant steps that an earlier process left. Those whose policy is damaged stay on the machine for good. */
export function readDormant(journal: Journal, bodies: PolicyBodies, find: FindProvider): Step[] {
  return [...journal.table('dormant').rows.values()].flatMap(({ entry, ids }) => {
    const policy = bodies.get(entry.digest);
    if (!policy) return [];
    const wanted = new Set(ids);
    const resources = policy.resources.filter(({ id }) => wanted.has(id));
    const lane = new Lane(entry.namespace, entry.policy);
    const steps = stepsOf(lane, { ...policy, resources }, versionsIn(entry), find, entry);
    for (const [rank, step] of steps.entries()) Object.assign(step, { rank, retired: true });
    return steps;
  });
}

import { digestsOf } from '../catalogs/issue.ts';
import type { Holding, Host } from '../model/host.ts';
import type { RolloutRecord } from '../rollouts/rollout.ts';

/** A blocked or failing policy stays at an earlier revision, and a rollback returns to what was held before. */
export function revisionsHeld({ target, assignments, previous }: Holding): number[] {
  const before = previous ? [previous.target, ...previous.revisions.map(([, revision]) => revision)] : [];
  return [target, ...assignments.map(({ revision }) => revision), ...before];
}

export function revisionsNamed({ revision, before }: RolloutRecord): number[] {
  return [revision, before.revision, ...before.targets.map(([, target]) => target)];
}

/** What it should hold, and what it last reported on. */
export function policiesHeld(host: Host): string[] {
  return [...digestsOf(host.desired), ...(host.report?.policies.map(({ digest }) => digest) ?? [])];
}

// The readers of a policy can be at different revisions of it: after a `--limit` try, during a rollout, or where it is
// blocked. One revision may cope with an input that breaks another, so the canary must have the one that most readers have.
import { groupBy } from '@trueup/shared/group-by';
import { eachFittingBatch } from '../compiler/batches.ts';
import type { CompilePass } from '../reconcile/compile-pass.ts';
import { canTakeStep } from '../rollouts/steps/health.ts';
import type { Reader } from './survey.ts';

/** Among those that could be a canary now. In a tie, the older one. */
function commonestRevision(readers: Reader[], policy: string): number | undefined {
  const revisions = readers.flatMap(({ host, bodies }) => (canTakeStep(host) && bodies.get(policy)?.revision) || []);
  const counted = [...groupBy(revisions, (revision) => revision)];
  return counted.sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || a - b)[0]?.[0];
}

/**
 * Marks as `idle`, so that it proves nothing for the others, each change of a reader to which the commonest revision
 * would give another body than its own does. `pass` reads the new inputs.
 */
export async function markOtherRevisions(pass: CompilePass, namespace: string, readers: Reader[]): Promise<void> {
  for (const policy of new Set(readers.flatMap(({ bodies }) => [...bodies.keys()]))) {
    const number = commonestRevision(readers, policy);
    if (number === undefined) continue;
    const others = readers.filter(({ bodies }) => (bodies.get(policy)?.revision ?? number) !== number);
    await eachFittingBatch(others, async (some) => {
      const jobs = some.map(({ host }) => ({ host, only: [policy] }));
      const results = await pass.compile(await pass.revision(namespace, number), jobs);
      for (const [index, { changes, bodies }] of some.entries()) {
        const [compiled] = results[index] ?? [];
        if (compiled?.outcome === 'rendered' && compiled.rendered.digest === bodies.get(policy)?.digest) continue;
        for (const change of changes) if (change.policy === policy) change.idle = true;
      }
    });
  }
}

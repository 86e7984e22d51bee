// One rendered policy has its limit, but the server receives all the policies of a batch of hosts at once.
import type { CompiledPolicy, CompiledTask, RenderedBody } from '@trueup/language/compile/compiler';
import { groupBy } from '@trueup/shared/group-by';

const megabytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MB`;

/** Hosts that share a body are sent one copy. */
function sizeOf(results: (CompiledPolicy | CompiledTask)[]): number {
  const bodies = new Set<RenderedBody>(results.flatMap((each) => ('rendered' in each ? each.rendered : [])));
  return [...bodies].reduce((sum, { body }) => sum + body.length, 0);
}

function tooLarge(noun: string, size: number, budget: number): string {
  return (
    `This ${noun} renders to ${megabytes(size)} for the hosts that are compiled together, and the server has room for ` +
    `${megabytes(budget)} in all. Move large content to files/, or give the server a larger heap with ` +
    'NODE_OPTIONS=--max-old-space-size=MEGABYTES.'
  );
}

/** Fails the largest policies, until the others fit. */
export function policiesWithin(budget: number, results: CompiledPolicy[][]): CompiledPolicy[][] {
  const all = results.flat();
  let excess = sizeOf(all) - budget;
  if (excess <= 0) return results;
  const sizes = [...groupBy(all, ({ policy }) => policy)].map(([name, own]) => ({ name, size: sizeOf(own) }));
  const refusals = new Map<string, string>();
  for (const { name, size } of sizes.sort((a, b) => b.size - a.size)) {
    if (excess > 0) refusals.set(name, tooLarge('policy', size, budget));
    excess -= size;
  }
  return results.map((policies) =>
    policies.map((each): CompiledPolicy => {
      const message = each.outcome === 'rendered' && refusals.get(each.policy);
      return message ? { policy: each.policy, reads: each.reads, outcome: 'error', message } : each;
    }),
  );
}

export function tasksWithin(budget: number, results: CompiledTask[]): CompiledTask[] {
  const size = sizeOf(results);
  if (size <= budget) return results;
  return results.map((each) => ('error' in each ? each : { error: tooLarge('task', size, budget) }));
}

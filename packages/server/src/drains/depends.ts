// A policy that takes whole hosts from `fleet()` may never look at `draining`, or only at that of other hosts. A drain must
// not wait for such a reader. To find out, the policy is rendered with the host draining and with it not.

import { type CompiledPolicy, outcomeOf } from '@trueup/language/compile/compiler';
import { codeOf } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import { eachFittingBatch } from '../compiler/batches.ts';
import type { DrainRead } from '../model/drain.ts';
import type { Host } from '../model/host.ts';
import type { CompilePass } from '../reconcile/compile-pass.ts';
import { hasPending } from '../reconcile/drain-reads.ts';

export interface Reader {
  host: Host;
  read: DrainRead;
}

/**
 * Pairs of lists of draining hosts. The second pair is for a template that acts on whether any host drains, or all do:
 * beside the others that drain, this host may change nothing, though the reader has yet to learn of any of them.
 */
function trials(draining: readonly string[], names: string[]): [string[], string[]][] {
  const others = draining.filter((each) => !names.includes(each));
  return (others.length > 0 ? [others, []] : [[]]).map((rest): [string[], string[]] => [rest, [...rest, ...names]]);
}

/** What doesn't compile, or waits for a store key, can't show that it is independent. */
function isInconclusive({ deps }: CompilePass, compiled: CompiledPolicy | undefined, { state }: DrainRead): boolean {
  if (compiled?.outcome === 'error') return state === 'stuck';
  return compiled?.outcome === 'rendered' && hasPending(deps.sites.indexOf(compiled.rendered));
}

/** Those of the readers whose policy depends on this host's `draining`, at any of the revisions that they may have. */
export async function dependingOn<Each extends Reader>(
  pass: CompilePass,
  name: string,
  readers: Each[],
): Promise<Set<Each>> {
  const depending = new Set<Each>();
  const names = await pass.deps.store.drains.namesOf(name);
  const jobs = readers.flatMap((reader) =>
    reader.read.revisions.map((number) => ({ reader, number, host: reader.host, only: [reader.read.policy] })),
  );
  for (const group of groupBy(jobs, ({ reader, number }) => `${reader.read.namespace}/${number}`).values()) {
    const [{ reader: first, number }] = group;
    const revision = await pass
      .revision(first.read.namespace, number)
      .catch((error) => (codeOf(error) === 'not-found' ? undefined : Promise.reject(error)));
    for (const [without, including] of trials(pass.draining, names)) {
      const undecided = group.filter(({ reader }) => !depending.has(reader));
      await eachFittingBatch(undecided, async (open) => {
        const off = revision && (await pass.withDraining(without).compile(revision, open));
        const on = revision && (await pass.withDraining(including).compile(revision, open));
        for (const [index, { reader }] of open.entries()) {
          const [serving, drained] = [off?.[index]?.[0], on?.[index]?.[0]];
          // A revision that retention has removed can't be asked.
          if (!revision || outcomeOf(serving) !== outcomeOf(drained) || isInconclusive(pass, serving, reader.read))
            depending.add(reader);
        }
      });
    }
  }
  return depending;
}

import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import type { Slot } from '@trueup/language/settle/slots';
import { fittingBatches } from '../compiler/batches.ts';
import { type Host, isMember } from '../model/host.ts';
import { type Candidate, type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import { decide } from '../reconcile/decide.ts';
import type { Reads } from '../store/store.ts';

export type ProposalDeps = CompileDeps & { store: Reads<'hosts'> };

/** What a host would be assigned of the candidate's namespace. `slots` is empty if that namespace has nothing for it. */
export interface ProposedCatalog {
  host: Host;
  slots: Slot[];
  manifest?: PolicyIndex;
  /** As in a `Decision`. */
  storeKeys: string[];
}

/** Call it within `fittingBatches`. */
export async function proposeFor(
  deps: ProposalDeps,
  candidate: Candidate,
  names: string[],
): Promise<ProposedCatalog[]> {
  const hosts = [...(await deps.store.hosts.byName(names)).values()];
  const decisions = await decide(await CompilePass.begin(deps, candidate), hosts.filter(isMember));
  const members = decisions.map(({ host, decided, storeKeys }): ProposedCatalog => {
    const { slots = [], manifest } = decided.find(({ move }) => move.namespace === candidate.revision.namespace) ?? {};
    return { host, slots, manifest, storeKeys };
  });
  return [...members, ...hosts.filter((host) => !isMember(host)).map((host) => ({ host, slots: [], storeKeys: [] }))];
}

/** Compiles a batch at a time, so that the first hosts are asked while the last are not yet compiled. */
export async function* proposedCatalogs(
  deps: ProposalDeps,
  candidate: Candidate,
  names: string[],
): AsyncGenerator<ProposedCatalog> {
  for await (const [, batch] of fittingBatches(names, (some) => proposeFor(deps, candidate, some))) yield* batch;
}

import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import type { Slot } from '@trueup/language/settle/slots';
import { type Host, isMember } from '../model/host.ts';
import { type Candidate, type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import { decide } from '../reconcile/decide.ts';
import { chunks } from '../store/chunks.ts';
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

/** Compiles a batch at a time, so that the first hosts are asked while the last are not yet compiled. */
export async function* proposedCatalogs(
  deps: ProposalDeps,
  candidate: Candidate,
  names: string[],
): AsyncGenerator<ProposedCatalog> {
  for (const some of chunks(names)) {
    const hosts = [...(await deps.store.hosts.byName(some)).values()];
    const decisions = await decide(await CompilePass.begin(deps, candidate), hosts.filter(isMember));
    for (const { host, decided, storeKeys } of decisions) {
      const { slots = [], manifest } =
        decided.find(({ move }) => move.namespace === candidate.revision.namespace) ?? {};
      yield { host, slots, manifest, storeKeys };
    }
    for (const host of hosts) if (!isMember(host)) yield { host, slots: [], storeKeys: [] };
  }
}

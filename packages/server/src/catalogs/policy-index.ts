import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { Claims } from './conflicts.ts';

/** The resources whose spec is new or differs, and the ids that remain. */
export interface SpecChanges {
  changed: Set<string>;
  ids: string[];
}

/** A rendered policy, with what is worked out from it on first use. Hosts that hold the same digest share one. */
export class PolicyIndex {
  #policy: RenderedPolicy | undefined;
  #claims: Claims | undefined;
  #specs: Map<string, string> | undefined;
  readonly #changes = new WeakMap<PolicyIndex, SpecChanges>();

  constructor(
    readonly digest: string,
    readonly body: string,
  ) {}

  get policy(): RenderedPolicy {
    this.#policy ??= JSON.parse(this.body) as RenderedPolicy;
    return this.#policy;
  }

  get claims(): Claims {
    this.#claims ??= new Claims(this.policy);
    return this.#claims;
  }

  changesSince(earlier: PolicyIndex): SpecChanges {
    let changes = this.#changes.get(earlier);
    if (!changes) {
      const [now, before] = [this.#specsById(), earlier.#specsById()];
      const ids = [...now.keys()];
      changes = { ids, changed: new Set(ids.filter((id) => now.get(id) !== before.get(id))) };
      this.#changes.set(earlier, changes);
    }
    return changes;
  }

  #specsById(): Map<string, string> {
    this.#specs ??= new Map(this.policy.resources.map(({ id, spec }) => [id, JSON.stringify(spec)]));
    return this.#specs;
  }
}

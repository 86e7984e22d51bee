import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey, placeIn } from '@trueup/shared/protocol/keys';
import type { BodyReader } from './body-reader.ts';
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
  #declarations: Map<string, Resource> | undefined;
  readonly #changes = new WeakMap<PolicyIndex, SpecChanges>();

  constructor(
    readonly digest: string,
    readonly body: string,
    private readonly reader?: BodyReader,
  ) {}

  get policy(): RenderedPolicy {
    this.#policy ??= this.reader?.read(this.body) ?? (JSON.parse(this.body) as RenderedPolicy);
    return this.#policy;
  }

  get claims(): Claims {
    this.#claims ??= new Claims(this.policy);
    return this.#claims;
  }

  /** Its resources by `declarationKey`, as a manifest lists them. What isn't enforced is never reverted. */
  get declarations(): ReadonlyMap<string, Resource> {
    const { resources, enforce } = this.policy;
    this.#declarations ??= new Map(
      resources.map(({ id, type, name, spec: whole, revert }) => {
        const spec = placeIn((field) => whole[field]);
        return [declarationKey({ id, spec }), { id, type, name, spec, revert: (enforce && revert) || undefined }];
      }),
    );
    return this.#declarations;
  }

  changesSince(earlier: PolicyIndex): SpecChanges {
    let changes = this.#changes.get(earlier);
    if (!changes) {
      const before = new Map(earlier.policy.resources.map(({ id, spec }) => [id, spec]));
      changes = { ids: [], changed: new Set() };
      for (const { id, spec } of this.policy.resources) {
        changes.ids.push(id);
        const held = before.get(id);
        if (spec !== held && JSON.stringify(spec) !== JSON.stringify(held)) changes.changed.add(id);
      }
      this.#changes.set(earlier, changes);
    }
    return changes;
  }
}

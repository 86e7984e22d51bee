import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey, placeIn } from '@trueup/shared/protocol/keys';
import { type SpecChanges, specChanges } from '@trueup/shared/protocol/versions';
import type { BodyReader } from './body-reader.ts';
import { Claims } from './conflicts.ts';
import { parsedBytes } from './parsed-bytes.ts';

/** A rendered policy, with what is worked out from it on first use. Hosts that have the same digest share one. */
export class PolicyIndex {
  #policy: RenderedPolicy | undefined;
  #parsedBytes: number | undefined;
  #claims: Claims | undefined;
  #declarations: Map<string, Resource> | undefined;
  readonly #changes = new WeakMap<PolicyIndex, SpecChanges>();

  /** `source` is the policy's JSON, or the policy itself where the caller has parsed it already. */
  constructor(
    readonly digest: string,
    private readonly source: string | RenderedPolicy,
    private readonly reader?: BodyReader,
  ) {}

  get body(): string {
    return typeof this.source === 'string' ? this.source : JSON.stringify(this.source);
  }

  get parsedBytes(): number {
    this.#parsedBytes ??= parsedBytes(this.body);
    return this.#parsedBytes;
  }

  get policy(): RenderedPolicy {
    if (typeof this.source !== 'string') return this.source;
    this.#policy ??= this.reader?.read(this.source) ?? (JSON.parse(this.source) as RenderedPolicy);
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
    const changes = this.#changes.get(earlier) ?? specChanges(earlier.policy, this.policy);
    this.#changes.set(earlier, changes);
    return changes;
  }
}

/** Resources by their `declarationKey`. */
export type Declarations = Map<string, Resource>;

/** Of a resource that stands in two policies, one `on_remove: revert` is enough. */
export function declarationsIn(renderings: ({ index: PolicyIndex } | undefined)[]): Declarations {
  const all: Declarations = new Map();
  for (const rendering of renderings) {
    for (const [key, resource] of rendering?.index.declarations ?? [])
      if (!all.get(key)?.revert) all.set(key, resource);
  }
  return all;
}

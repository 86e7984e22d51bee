import { canonicalJson } from '@trueup/shared/json';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import type { Claim } from '@trueup/shared/resources/resource-type';

interface Claimed extends Claim {
  resource: Resource;
}

export interface Clash {
  key: string;
  ours: Resource;
  theirs: Resource;
}

function claimsOf(namespace: string, resource: Resource): Claim[] {
  if (resource.pending !== undefined || resource.withheld) return [];
  const type = builtInTypes.get(resource.type);
  if (type?.claims) return type.claims(resource.name, resource.spec);
  // The names of commands, checks and a site's own types mean nothing outside their namespace.
  const local = type?.kind !== 'state';
  return [{ key: local ? `${resource.id} in ${namespace}` : resource.id, value: canonicalJson(resource.spec) }];
}

/** Policies share the objects of their equal resources, so each one's claims are worked out once. */
const knownClaims = new WeakMap<Resource, { namespace: string; claimed: Claimed[] }>();

function claimedBy(namespace: string, resource: Resource): Claimed[] {
  const known = knownClaims.get(resource);
  if (known?.namespace === namespace) return known.claimed;
  const claimed = claimsOf(namespace, resource).map(({ key, value }) => ({ key, value, resource }));
  knownClaims.set(resource, { namespace, claimed });
  return claimed;
}

/** What one rendered policy decides on a machine. */
export class Claims {
  readonly #claimed = new Map<string, Claimed>();
  readonly #clashes = new WeakMap<Claims, Clash | null>();
  /** Two resources of the policy itself that disagree. */
  readonly inner: Clash | undefined;

  constructor(policy: RenderedPolicy) {
    for (const resource of policy.resources) {
      for (const claimed of claimedBy(policy.namespace, resource)) {
        const { key, value } = claimed;
        const earlier = this.#claimed.get(key);
        if (!earlier) this.#claimed.set(key, claimed);
        else if (earlier.value !== value) this.inner ??= { key, ours: resource, theirs: earlier.resource };
      }
    }
  }

  has(key: string): boolean {
    return this.#claimed.has(key);
  }

  /** Remembered, since a fleet's hosts mostly have the same pairs. */
  clashWith(other: Claims): Clash | undefined {
    if (!this.#clashes.has(other)) this.#clashes.set(other, this.#compare(other));
    return this.#clashes.get(other) ?? undefined;
  }

  #compare(other: Claims): Clash | null {
    const smaller = this.#claimed.size <= other.#claimed.size ? this.#claimed : other.#claimed;
    for (const key of smaller.keys()) {
      const ours = this.#claimed.get(key);
      const theirs = other.#claimed.get(key);
      if (ours && theirs && ours.value !== theirs.value) return { key, ours: ours.resource, theirs: theirs.resource };
    }
    return null;
  }
}

/** `owner` names the policy of `clash.theirs`. What is claimed can quote a secret, so then it isn't said. */
export function describeClash({ key, ours, theirs }: Clash, owner: string): string {
  const subject = ours.sensitive || theirs.sensitive || key.startsWith(ours.id) ? '' : ` over ${key}`;
  return `${ours.id} conflicts with ${theirs.id} of policy "${owner}"${subject}. Make them agree, or remove one.`;
}

/** Another namespace's resources are its own business. The policy's name is enough to find whom to talk to. */
export function describeForeignClash({ ours }: Clash, owner: string): string {
  return `${ours.id} conflicts with policy "${owner}" of another namespace. Make them agree, or remove one.`;
}

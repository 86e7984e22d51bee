// An agent sees only the catalogs that reach it, and only the policies that can go out. The server sees every revision
// that was meant for the host. So it is the server that follows what the operator wishes, from decision to decision:
// what is wanted but waits, and what has left the site with a wish to undo it. The manifest tells the agent both.

import { sha256 } from '@trueup/shared/digest';
import type { Manifest, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey, manifestName } from '@trueup/shared/protocol/keys';
import type { RenderedBody } from '../compile/compiler.ts';
import { revertsAfter } from './owed-reverts.ts';
import { type Declarations, declarationsIn, type PolicyIndex } from './policy-index.ts';
import { chosen, differs, isStuck, type Slot } from './slots.ts';

/** One decision about one namespace on one host. */
export interface ManifestInputs {
  namespace: string;
  /** As they were settled. */
  slots: Slot[];
  /** The manifest of the decision before. */
  earlier?: PolicyIndex;
  /** The revision that a rollback returns to, if that is why the host moves. */
  rollsBackTo?: number;
  /** Keys to revert, whatever `on_remove` says, unless they are still wanted. */
  undo?: string[];
  /** The host has a new name. That is no wish to undo what only the old one had. */
  renamed?: true;
  /** The host has carried out the reverts that `earlier` lists. */
  forgetsReverts?: boolean;
}

const empty: Manifest = { waiting: [], unrendered: [], dropped: [], reverts: [] };

/** A manifest records only how the wish differs from the policies that are enforced beside it. */
function wishOf(enforced: Declarations, { waiting, dropped }: Manifest): Declarations {
  const wish = new Map(enforced);
  for (const key of dropped) wish.delete(key);
  for (const resource of waiting) wish.set(declarationKey(resource), resource);
  return wish;
}

function manifestAfter({ slots, earlier, rollsBackTo, undo, renamed, forgetsReverts }: ManifestInputs): Manifest {
  const last = earlier?.policy.manifest ?? empty;
  const before = wishOf(declarationsIn(slots.map(({ current }) => current)), last);
  const enforced = declarationsIn(slots.map(chosen));
  const wish = declarationsIn(slots.map(({ wanted }) => wanted));
  const written = slots.flatMap((slot) => slot.written ?? []);
  const unrendered: Resource[] = [];
  for (const resource of written) {
    const key = declarationKey(resource);
    const known = before.get(key);
    // Whether a condition would leave it out can't be told, so it counts as wished only if it was before.
    if (!known) unrendered.push(resource);
    else if (!wish.has(key)) wish.set(key, { ...known, revert: known.revert && resource.revert });
  }

  const isSettled = forgetsReverts && last.waiting.length + last.unrendered.length + last.dropped.length === 0;
  const owed = isSettled ? empty : last;
  return {
    waiting: [...wish].flatMap(([key, it]) => (enforced.has(key) && enforced.get(key)?.revert === it.revert ? [] : it)),
    unrendered,
    dropped: [...enforced.keys()].filter((key) => !wish.has(key)),
    ...revertsAfter(owed, { slots, before, wish, unrendered, rollsBackTo, undo, renamed }),
  };
}

/** Undefined for a manifest that has nothing to say. */
function bodyOf(namespace: string, manifest: Manifest): RenderedBody | undefined {
  if (Object.values(manifest).every((list) => !list?.length)) return undefined;
  const body = JSON.stringify({ namespace, name: manifestName, enforce: false, resources: [], blobs: [], manifest });
  // A `path` may have been made from a secret, so the store seals it.
  return { digest: sha256(body), body, sensitive: true, blobs: [] };
}

function mayNeedManifest({ slots, earlier, rollsBackTo, undo }: ManifestInputs): boolean {
  const mayRevert = ({ current, wanted }: Slot): boolean =>
    differs(current, wanted) && current?.index.policy.resources.some(({ revert }) => revert) === true;
  return (earlier ?? rollsBackTo ?? undo) !== undefined || slots.some((slot) => isStuck(slot) || mayRevert(slot));
}

/** Works out the manifests of one pass. Most hosts need none, and most of the others share theirs. */
export class Manifests {
  readonly #known = new Map<string, RenderedBody | undefined>();
  readonly #writtenLists = new Map<Slot['written'], number>();

  next(inputs: ManifestInputs): RenderedBody | undefined {
    if (!mayNeedManifest(inputs)) return undefined;
    const key = this.#keyOf(inputs);
    if (!this.#known.has(key)) this.#known.set(key, bodyOf(inputs.namespace, manifestAfter(inputs)));
    return this.#known.get(key);
  }

  #keyOf({ slots, earlier, ...rest }: ManifestInputs): string {
    const parts = slots.map((slot) => {
      if (!this.#writtenLists.has(slot.written)) this.#writtenLists.set(slot.written, this.#writtenLists.size);
      const digests = [slot.current, slot.wanted, chosen(slot)].map((rendering) => rendering?.index.digest);
      return [slot.current?.revision, this.#writtenLists.get(slot.written), digests];
    });
    return JSON.stringify([rest, earlier?.digest, parts]);
  }
}

import type { Rendering, Slot } from '@trueup/server/catalogs/settle';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { withoutHoldingBack } from './between-rounds.ts';
import { type Candidate, type Failure, type LocalCatalog, localNamespace, policyFailure } from './local-catalog.ts';
import { spreadRefusals } from './refusals.ts';

/** Which of a catalog's policies run. */
export interface Admission {
  policies: Candidate[];
  /** Why the other policies that target this host can't. */
  refused: Failure[];
  /** Those of them that go on as an earlier run left them. */
  keep: string[];
  /** What they would declare, so that none of it is reverted or purged meanwhile. */
  manifest?: RenderedPolicy;
  /** A policy that was refused may since have changed its `on_remove`, so the manifest then decides what is reverted. */
  listsReverts?: boolean;
}

async function renderingOf(digest: string, policy: RenderedPolicy): Promise<Rendering> {
  const { PolicyIndex } = await import('@trueup/server/catalogs/policy-index');
  return { revision: 0, index: new PolicyIndex(digest, JSON.stringify(policy)), secrets: [] };
}

/** By name. An earlier release may have left two that clash, and then the older one counts as being there. */
async function readHeld(stateDir: string): Promise<Map<string, Rendering>> {
  const { heldPolicies } = await import('@trueup/agent/engine/run-once');
  const held = new Map<string, Rendering>();
  for (const { digest, policy } of await heldPolicies(stateDir)) {
    const rendering = await renderingOf(digest, withoutHoldingBack(policy));
    const clashes = [...held.values()].some(({ index }) => rendering.index.claims.clashWith(index.claims));
    if (!clashes) held.set(policy.name, rendering);
  }
  return held;
}

async function openSlots({ candidates, written }: LocalCatalog, stateDir: string): Promise<Slot[]> {
  const held = await readHeld(stateDir);
  const wanted = new Map<string, Rendering>();
  for (const { digest, rendered } of candidates) wanted.set(rendered.name, await renderingOf(digest, rendered));
  const writtenBy = new Map(written);
  return [...new Set([...wanted.keys(), ...writtenBy.keys(), ...held.keys()])].map((policy) => ({
    namespace: localNamespace,
    policy,
    held: held.get(policy),
    wanted: wanted.get(policy),
    written: writtenBy.get(policy),
    linked: [],
  }));
}

/** Decides as a server does for a host: in a conflict, the policy that was there wins. */
export async function admit(catalog: LocalCatalog, stateDir: string): Promise<Admission> {
  let { policies, refused } = spreadRefusals(catalog.candidates, catalog.unready);
  const { heldManifest } = await import('@trueup/agent/engine/run-once');
  const last = await heldManifest(stateDir);
  if (refused.length === 0 && !catalog.hasConflicts && !last) return { policies, refused, keep: [] };
  const { chosen, isStuck, settle } = await import('@trueup/server/catalogs/settle');
  const { findConflicts } = await import('@trueup/server/catalogs/conflicts');
  const { manifestAfter, manifestPolicy } = await import('@trueup/server/catalogs/manifest');
  const open = await openSlots(catalog, stateDir);
  const earlier = last && (await renderingOf(last.digest, last.policy)).index;
  // A loser stops the policies that are linked to it, and what those keep may clash in turn.
  for (;;) {
    const errors = new Map(refused.map(({ policy, message }) => [policy, message]));
    const slots = settle(open.map((slot) => ({ ...slot, error: errors.get(slot.policy) })));
    const losers = slots.filter((slot) => isStuck(slot) && !errors.has(slot.policy));
    if (losers.length === 0) {
      const manifest = manifestAfter({ namespace: localNamespace, slots, earlier, forgetsReverts: true });
      const keep = slots.flatMap((slot) => (isStuck(slot) && slot.held ? slot.policy : []));
      return { policies, refused, keep, manifest: manifestPolicy(localNamespace, manifest), listsReverts: true };
    }
    const conflicts = losers.flatMap((loser): Failure[] => {
      const others = slots.flatMap((slot) => (slot === loser ? [] : (chosen(slot)?.index.policy ?? [])));
      const found = findConflicts(others.concat(loser.wanted?.index.policy ?? []));
      const own = found.filter(({ policy }) => policy === loser.policy);
      // Its winner may have been held back after it.
      return own.length > 0 ? own : [policyFailure(loser.policy, loser.error ?? loser.obstacle?.reason ?? '')];
    });
    ({ policies, refused } = spreadRefusals(catalog.candidates, [...refused, ...conflicts]));
  }
}

import type { Resource } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Obstacle } from '../model/host.ts';
import { type Clash, describeClash, describeForeignClash } from './conflicts.ts';
import type { PolicyIndex } from './policy-index.ts';

/** One policy of one revision, rendered for one host. */
export interface Rendering {
  revision: number;
  index: PolicyIndex;
  secrets: string[];
}

/** One policy on one host: what it has, what it should get, and what stands in the way. */
export interface Slot {
  namespace: string;
  policy: string;
  held?: Rendering;
  /** Absent when the policy leaves the host, or doesn't compile. */
  wanted?: Rendering;
  /** Its earlier revision with today's inputs, for while it is stuck. Null: that has nothing for this host. */
  fallback?: Rendering | null;
  error?: string;
  /** For one that doesn't compile: what it may declare. */
  written?: Resource[];
  obstacle?: Obstacle;
  /** The policies of its namespace that the edges of `wanted` reach. */
  linked: string[];
}

const differs = (a: Rendering | undefined, b: Rendering | undefined): boolean => a?.index.digest !== b?.index.digest;

export const isStuck = (slot: Slot): boolean => slot.error !== undefined || slot.obstacle !== undefined;

/** What the host gets. A failure keeps the last good resources. */
export function chosen(slot: Slot): Rendering | undefined {
  if (!isStuck(slot)) return slot.wanted;
  if (slot.fallback === undefined) return slot.held;
  return slot.fallback ?? undefined;
}

function holdBackLinked(slots: Slot[]): boolean {
  for (const stuck of slots.filter(isStuck)) {
    const follower = slots.find(
      (slot) =>
        slot.namespace === stuck.namespace &&
        !isStuck(slot) &&
        slot.wanted !== undefined &&
        differs(slot.wanted, slot.held) &&
        slot.wanted.revision !== slot.held?.revision &&
        (slot.linked.includes(stuck.policy) || stuck.linked.includes(slot.policy)) &&
        // A policy that waits for the one it is linked to would otherwise wait for ever.
        stuck.obstacle?.awaited !== slot.policy,
    );
    if (!follower) continue;
    const why = stuck.error === undefined ? 'is blocked' : 'does not compile';
    follower.obstacle = { cause: 'linked', reason: `An edge links it to policy "${stuck.policy}", which ${why}.` };
    return true;
  }
  return false;
}

function stepBack(loser: Slot, winner: Slot, clash: Clash): void {
  const reason =
    winner.namespace === loser.namespace
      ? describeClash(clash, winner.policy)
      : describeForeignClash(clash, policyKey(winner));
  if (isStuck(loser)) loser.fallback = undefined;
  else loser.obstacle = { cause: 'conflict', reason };
}

function resolveConflict(slots: Slot[]): boolean {
  const present = slots.flatMap((slot) => {
    const rendering = chosen(slot);
    return rendering ? [{ slot, index: rendering.index, moves: differs(rendering, slot.held) }] : [];
  });
  // The strongest go first, so that no policy loses to one that is then held back itself.
  present.sort((a, b) => Number(a.moves) - Number(b.moves) || Number(!a.slot.held) - Number(!b.slot.held));
  for (const [position, earlier] of present.entries()) {
    for (const later of present.slice(position + 1)) {
      const clash = later.moves && later.index.claims.clashWith(earlier.index.claims);
      if (!clash) continue;
      const wasThere = (slot: Slot): boolean => slot.held?.index.claims.has(clash.key) ?? false;
      if (earlier.moves && wasThere(later.slot) && !wasThere(earlier.slot)) {
        stepBack(earlier.slot, later.slot, { key: clash.key, ours: clash.theirs, theirs: clash.ours });
      } else stepBack(later.slot, earlier.slot, clash);
      return true;
    }
  }
  return false;
}

/**
 * Holds policies back until what is left fits together: linked policies advance as one, and in a conflict the policy
 * that is there wins. Each round moves one slot closer to what the host holds, so it ends.
 */
export function settle(given: Slot[]): Slot[] {
  const slots = given.map((slot) => ({ ...slot }));
  for (const slot of slots) {
    const inner = differs(slot.wanted, slot.held) && slot.wanted?.index.claims.inner;
    if (inner) slot.error ??= describeClash(inner, slot.policy);
  }
  while (holdBackLinked(slots) || resolveConflict(slots));
  return slots;
}

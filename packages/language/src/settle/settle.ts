import { policyKey } from '@trueup/shared/protocol/keys';
import { type Clash, describeClash, describeForeignClash } from './conflicts.ts';
import { chosen, differs, isDeferred, isStuck, type Slot } from './slots.ts';

/** Blocks one more slot, and says whether it found one. */
export type BlockingRule = (slots: Slot[]) => boolean;

const waitsForStep = { cause: 'rollout', reason: 'It waits for its step. See "trueup rollout status".' } as const;

/**
 * A policy that only a deferred one keeps back is deferred with it, so that one step takes both. Were it blocked, each
 * step would admit the one and find the other in its way. A host that lacks it takes it from the other's revision.
 */
function deferWith(slot: Slot, { namespace, obstacle, deferral }: Slot): boolean {
  if (!obstacle || !isDeferred(obstacle) || namespace !== slot.namespace) return false;
  slot.obstacle = waitsForStep;
  if (!slot.current && deferral) slot.deferral ??= { revision: deferral.revision, isUnproven: false };
  return true;
}

function blockLinked(slots: Slot[]): boolean {
  for (const stuck of slots.filter(isStuck)) {
    const follower = slots.find(
      (slot) =>
        slot.namespace === stuck.namespace &&
        !isStuck(slot) &&
        slot.wanted !== undefined &&
        differs(slot.wanted, slot.current) &&
        slot.wanted.revision !== slot.current?.revision &&
        (slot.linked.includes(stuck.policy) || stuck.linked.includes(slot.policy)) &&
        // A policy that waits for the one it is linked to would otherwise wait for ever.
        stuck.obstacle?.awaited !== slot.policy,
    );
    if (!follower) continue;
    if (deferWith(follower, stuck)) return true;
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
  else if (!deferWith(loser, winner))
    Object.assign(loser, { obstacle: { cause: 'conflict', reason }, clashing: clash.ours.id });
}

function resolveConflict(slots: Slot[]): boolean {
  const present = slots.flatMap((slot) => {
    const rendering = chosen(slot);
    return rendering ? [{ slot, index: rendering.index, moves: differs(rendering, slot.current) }] : [];
  });
  // The strongest go first, so that no policy loses to one that is then blocked itself.
  present.sort((a, b) => Number(a.moves) - Number(b.moves) || Number(!a.slot.current) - Number(!b.slot.current));
  for (const [position, earlier] of present.entries()) {
    for (const later of present.slice(position + 1)) {
      const clash = later.moves && later.index.claims.clashWith(earlier.index.claims);
      if (!clash) continue;
      const wasThere = (slot: Slot): boolean => slot.current?.index.claims.has(clash.key) ?? false;
      if (earlier.moves && wasThere(later.slot) && !wasThere(earlier.slot)) {
        stepBack(earlier.slot, later.slot, { key: clash.key, ours: clash.theirs, theirs: clash.ours });
      } else stepBack(later.slot, earlier.slot, clash);
      return true;
    }
  }
  return false;
}

/** This rule goes last, so that a policy is said to wait for its step only if a step would let it go. */
function defer(slots: Slot[]): boolean {
  let found = false;
  for (const slot of slots) {
    const { deferral, wanted, current, fallback } = slot;
    if (!deferral || isStuck(slot)) continue;
    // What a rollback abandons may be the same as the target wants, and must still give way to the earlier revision.
    const moves = differs(wanted, current) || (current?.revision ?? 0) > deferral.revision;
    // Where the earlier revision gives the same today, it was a fact or a label that changed, and that needs no step.
    if (moves && (fallback === undefined || differs(wanted, fallback ?? undefined))) {
      slot.obstacle = { ...waitsForStep, leaves: wanted ? undefined : true };
      found = true;
    } else if (wanted && deferral.isUnproven && deferral.revision > 0) {
      // The two revisions may yet differ for other facts, so the host goes on following the earlier one.
      slot.wanted = { ...wanted, revision: deferral.revision };
    }
  }
  return found;
}

/**
 * Blocks policies until what is left fits together: linked policies advance as one, and in a conflict the policy
 * that is there wins. Each round moves one slot closer to what the host has, so it ends.
 */
export function settle(given: Slot[], firstRule?: BlockingRule): Slot[] {
  const slots = given.map((slot) => ({ ...slot }));
  for (const slot of slots) {
    const inner = differs(slot.wanted, slot.current) && slot.wanted?.index.claims.inner;
    if (inner) slot.error ??= describeClash(inner, slot.policy);
  }
  while (firstRule?.(slots) || blockLinked(slots) || resolveConflict(slots) || defer(slots));
  return slots;
}

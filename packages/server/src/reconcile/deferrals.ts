// With `rollout:`, a policy moves to a new revision on a host only in a step. That is enforced here, where catalogs are
// decided, and not by the rollout alone, because a host can come to a revision in many ways: it returns, a policy
// unblocks, a label changes. Each such change is deferred, and the rollout finds it in the store (rollouts/late-hosts.ts).

import { type Deferral, earlierRevision, type Slot } from '@trueup/language/settle/slots';
import type { Decided } from '../catalogs/issue.ts';
import { lastProven, type Unproven } from '../model/rollout.ts';

export interface StepRules {
  /** The target revision has `rollout:`. */
  hasSteps: boolean;
  unproven: Unproven | undefined;
  /** The host is ahead of the store, so the store doesn't know what it has. */
  isAhead: boolean;
}

type Move = Decided['move'];

function wasLagging({ from, target, rollsBack }: Move, policy: string): boolean {
  const then = rollsBack && from?.previous?.target === target ? from.previous : from;
  return then?.lagging?.includes(policy) ?? false;
}

/** Whether the target would bring the host a revision of the policy that a rollout has yet to give it. */
function lags(move: Move, policy: string, { hasSteps }: StepRules): boolean {
  const { from, target, rollsBack } = move;
  const earlier = earlierRevision(move, policy);
  if (!from || !hasSteps || earlier === target) return false;
  // A rollback goes at once, but doesn't bring what was still waiting for its step at that revision.
  if (rollsBack) return wasLagging(move, policy) && (earlier ?? 0) < target;
  return from.target !== target || earlier !== undefined || wasLagging(move, policy);
}

function deferralOf(move: Move, { policy, current, wanted }: Slot, rules: StepRules): Deferral | undefined {
  const { from, target, rollsBack } = move;
  const earlier = earlierRevision(move, policy);
  const proven = earlier === target ? undefined : lastProven(rules.unproven, policy, target);
  // A host that is ahead may have the new revision already, and its resync must not take it back to an older one.
  const mayHaveIt = rules.isAhead && !rollsBack && from?.target !== target;
  if (proven === undefined && (mayHaveIt || !lags(move, policy, rules))) return undefined;
  const isUnproven = proven !== undefined;
  if (earlier !== undefined && earlier < target) return { revision: earlier, isUnproven };
  // A host that newly matches the policy takes what is proven at once, since it has nothing to lose. A rollback brings
  // nothing that the host didn't have, but leaves it a policy that it has come to match meanwhile.
  const hasWaited = earlier === undefined && ((rollsBack && !(current && wanted)) || wasLagging(move, policy));
  return { revision: hasWaited ? 0 : (proven ?? from?.target ?? 0), isUnproven };
}

/** A step can admit a policy's removal while it keeps that policy's new revision out. */
function leavesInStep({ from, target }: Move, { policy, wanted, written }: Slot): boolean {
  return !wanted && !written && from?.admission?.revision === target && from.admission.policies.includes(policy);
}

/** Marks the slots that have to wait for a step. It returns the policies that lag, whether or not this is their step. */
export function deferChanges(
  move: Move,
  slots: Slot[],
  rules: StepRules,
  admits: (policy: string) => boolean,
): string[] {
  if (!rules.hasSteps && !rules.unproven) return [];
  // A policy that isn't enforced changes no machine.
  const enforced = slots.filter(({ wanted, current }) => (wanted ?? current)?.index.policy.enforce !== false);
  for (const slot of enforced)
    if (!admits(slot.policy) && !leavesInStep(move, slot)) slot.deferral = deferralOf(move, slot, rules);
  return enforced.map(({ policy }) => policy).filter((policy) => lags(move, policy, rules));
}

import type { SiteSummary } from '@trueup/language/compile/compiler';
import { compareText } from '@trueup/shared/json';
import type { Participant } from '../../model/rollout.ts';

/**
 * Ranks hosts by name, with three exceptions. A host that already has an unproven change goes first, so that no further
 * host is risked on it. One whose policies wait for others goes after those others. And one with nothing to do goes last.
 */
export function inStepOrder(participants: Participant[], summary: SiteSummary): Participant[] {
  const awaited = new Map(summary.policies.map(({ name, waitsFor }) => [name, waitsFor.map(({ policy }) => policy)]));
  const depths = new Map<string, number>();
  const depthOf = (policy: string): number => {
    if (!depths.has(policy)) {
      depths.set(policy, 0);
      depths.set(policy, Math.max(0, ...(awaited.get(policy) ?? []).map((other) => depthOf(other) + 1)));
    }
    return depths.get(policy) ?? 0;
  };
  return participants
    .map((participant) => ({
      participant,
      untouched: Number(!participant.changes.some(({ installed }) => installed)),
      depth: Math.max(0, ...participant.changes.map(({ policy }) => depthOf(policy))),
      idle: Number(participant.changes.every(({ idle }) => idle)),
    }))
    .sort(
      (a, b) =>
        a.untouched - b.untouched ||
        a.depth - b.depth ||
        a.idle - b.idle ||
        compareText(a.participant.name, b.participant.name),
    )
    .map(({ participant }, rank) => ({ ...participant, rank }));
}

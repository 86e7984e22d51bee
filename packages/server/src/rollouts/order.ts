import type { SiteSummary } from '@trueup/language/compile/compiler';
import { compareText } from '@trueup/shared/json';

export interface Affected {
  name: string;
  /** The policies that change on it. */
  policies: string[];
}

/**
 * By name, with two exceptions. A host whose policies wait for others goes after those others, or its step could never
 * pass. And hosts that the plan found `changing` go first, since a canary on which nothing happens proves nothing.
 */
export function stepOrder(affected: Affected[], summary: SiteSummary, changing: ReadonlySet<string>): Affected[] {
  const awaited = new Map(summary.policies.map(({ name, waitsFor }) => [name, waitsFor.map(({ policy }) => policy)]));
  const depths = new Map<string, number>();
  const depthOf = (policy: string): number => {
    if (!depths.has(policy)) {
      depths.set(policy, 0);
      depths.set(policy, Math.max(0, ...(awaited.get(policy) ?? []).map((other) => depthOf(other) + 1)));
    }
    return depths.get(policy) ?? 0;
  };
  return affected
    .map(({ name, policies }) => ({
      name,
      policies,
      depth: Math.max(0, ...policies.map(depthOf)),
      idle: Number(!changing.has(name)),
    }))
    .sort((a, b) => a.depth - b.depth || a.idle - b.idle || compareText(a.name, b.name))
    .map(({ name, policies }) => ({ name, policies }));
}

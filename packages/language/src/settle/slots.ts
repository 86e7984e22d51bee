// A slot is one policy on one host: what the host has of it, what it should get, and what stands in the way.
import type { Blocked } from '@trueup/shared/api/activity';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { CompiledPolicy, PolicyOutline, WaitsFor } from '../compile/compiler.ts';
import type { PolicyIndex } from './policy-index.ts';

/** One policy of one revision, rendered for one host. */
export interface Rendering {
  revision: number;
  index: PolicyIndex;
  secrets: string[];
}

/** Why a policy can't go to a host yet. */
export interface Obstacle {
  /** `rollout`: nothing but its `deferral` keeps it back. */
  cause: Blocked['cause'] | 'rollout';
  reason: string;
  /** For `rollout`: what waits is the policy's removal. */
  leaves?: true;
  /** For `waits_for`: the condition's token, and the policy that it awaits. */
  token?: string;
  awaited?: string;
}

/** A new revision of a policy may go to the host only in a step of a rollout. */
export interface Deferral {
  /** The revision that the host follows meanwhile. 0 for none. */
  revision: number;
  /** No canary has proven the new revision yet. */
  isUnproven: boolean;
}

export interface Slot {
  namespace: string;
  policy: string;
  current?: Rendering;
  /** Absent when the policy leaves the host, or doesn't compile. */
  wanted?: Rendering;
  /** Its earlier revision with today's inputs, for while it is stuck. Null: that revision has nothing for this host. */
  fallback?: Rendering | null;
  error?: string;
  /** For a policy that doesn't compile: what it may declare. */
  written?: Resource[];
  obstacle?: Obstacle;
  deferral?: Deferral;
  /** For a policy that lost a conflict: the id of its own resource that clashes. */
  clashing?: string;
  /** The policies of its namespace that the edges of `wanted` reach. */
  linked: string[];
}

export const isStuck = (slot: Slot): boolean => slot.error !== undefined || slot.obstacle !== undefined;

export const isDeferred = ({ cause }: Pick<Obstacle, 'cause'>): boolean => cause === 'rollout';

export const differs = (a: Rendering | undefined, b: Rendering | undefined): boolean =>
  a?.index.digest !== b?.index.digest;

/** What the host gets. A stuck policy keeps its last good resources. */
export function chosen(slot: Slot): Rendering | undefined {
  if (!isStuck(slot)) return slot.wanted;
  if (slot.fallback === undefined) return slot.current;
  return slot.fallback ?? undefined;
}

export const changesCatalog = (slots: Slot[]): boolean => slots.some((slot) => differs(chosen(slot), slot.current));

/** What the last decision assigned to one host, of one namespace. */
export interface Assigned {
  target: number;
  assignments: { policy: string; revision: number; digest: string; secrets?: string[] }[];
  /** What was assigned before the target last moved, for a rollback. */
  previous?: { target: number; revisions: [policy: string, revision: number][] };
  /** What only a failed change of inputs brought, as keys for the manifest's `reverts`. One decision uses it up. */
  undo?: string[];
  /** The host has just been renamed, so what leaves it now is not to be reverted. One decision uses it up. */
  renamed?: true;
}

/** Where one host is going in one namespace. */
export interface Move {
  namespace: string;
  from: Assigned | undefined;
  /** The digest of the manifest that the host was last given. */
  manifest?: string;
  /** The revision that it should get. */
  target: number;
  /** The target moves because of a rollback. */
  rollsBack: boolean;
  /** The target stays, but a policy that failed on its canary goes back to this revision. */
  withdrawsTo?: number;
}

/** Settling reads a policy's body through `indexOf`, so it needs only the digest here. */
export type Compiled = CompiledPolicy<{ digest: string }>;

export interface SlotSources<Wait extends WaitsFor = WaitsFor> {
  /** The target revision, compiled for the host. */
  compiled: Compiled[];
  /** The resource types of the host's agent. Left out where the agent and the compiler are one program. */
  types?: Record<string, number>;
  /** Without a server no revision ever counts as gone out, so even an unchanged policy is asked its conditions. */
  alwaysAsks?: boolean;
  indexOf(digest: string): PolicyIndex;
  written(policy: string): Resource[] | Promise<Resource[]>;
  waitsOf(policy: string): Wait[];
  /** Undefined if the wait is over. */
  unmetWait(wait: Wait): UnmetWait | undefined | Promise<UnmetWait | undefined>;
}

export type UnmetWait = Pick<Obstacle, 'reason' | 'token'>;

/** The revision that a blocked policy stays at. A rollback returns it to the one from before the abandoned apply. */
export function earlierRevision({ from, target, rollsBack }: Move, policy: string): number | undefined {
  if (rollsBack && from?.previous?.target === target) {
    return from.previous.revisions.find(([name]) => name === policy)?.[1];
  }
  return from?.assignments.find((each) => each.policy === policy)?.revision;
}

/** `requires` and `waits_for` are asked only before a new revision goes out, and going back is not that. */
function goesOutAnew(move: Move, policy: string): boolean {
  const earlier = earlierRevision(move, policy);
  return earlier === undefined || (move.rollsBack ? earlier < move.target : earlier !== move.target);
}

export function missingType(outline: PolicyOutline, types: SlotSources['types']): Obstacle | undefined {
  if (!types) return undefined;
  const [type, version] = Object.entries(outline.types).find(([name, needed]) => (types[name] ?? 0) < needed) ?? [];
  if (type === undefined) return undefined;
  const what = types[type] === undefined ? `the resource type "${type}"` : `version ${version} of "${type}"`;
  return { cause: 'missing-type', reason: `The agent lacks ${what}. Upgrade it.` };
}

/** One slot for each policy that the host has or should get, in name order, with each policy's own obstacles. */
export async function openSlots<Wait extends WaitsFor>(move: Move, sources: SlotSources<Wait>): Promise<Slot[]> {
  const { namespace } = move;
  const slots = new Map<string, Slot>();
  for (const { policy, revision, digest, secrets = [] } of move.from?.assignments ?? []) {
    const current = { revision, index: sources.indexOf(digest), secrets };
    slots.set(policy, { namespace, policy, current, linked: [] });
  }
  for (const compiled of sources.compiled) {
    const { policy } = compiled;
    const slot = slots.get(policy) ?? { namespace, policy, linked: [] };
    slots.set(policy, slot);
    if (compiled.outcome === 'absent') continue;
    const asks = sources.alwaysAsks || goesOutAnew(move, policy);
    const unmet: Obstacle | undefined =
      asks && compiled.unmet?.length ? { cause: 'requires', reason: compiled.unmet.join(' ') } : undefined;
    if (compiled.outcome === 'error') {
      // A policy may well read what its `requires` asks for, so an unmet one explains an error.
      if (unmet) slot.obstacle = unmet;
      else slot.error = compiled.message;
      slot.written = await sources.written(policy);
      continue;
    }
    const { rendered, outline, reads } = compiled;
    slot.wanted = { revision: move.target, index: sources.indexOf(rendered.digest), secrets: reads.secrets };
    slot.linked = outline.linked;
    // Nothing goes out, so there is nothing to block.
    if (!differs(slot.wanted, slot.current) && !sources.alwaysAsks) continue;
    slot.obstacle = missingType(outline, sources.types) ?? unmet;
    for (const wait of asks ? sources.waitsOf(policy) : []) {
      if (slot.obstacle) break;
      const waiting = await sources.unmetWait(wait);
      slot.obstacle = waiting && {
        cause: 'waits_for',
        reason: waiting.reason,
        token: waiting.token,
        awaited: wait.policy,
      };
    }
  }
  return [...slots.keys()].sort().flatMap((policy) => slots.get(policy) ?? []);
}

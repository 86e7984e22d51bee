import type { CompiledPolicy, PolicyOutline, WaitsFor } from '@trueup/language/compile/compiler';
import type { Holding, Obstacle } from '../model/host.ts';
import type { PolicyIndex } from './policy-index.ts';
import type { Rendering, Slot } from './settle.ts';

/** Where one host is going in one namespace. */
export interface Move {
  namespace: string;
  target: number;
  holding: Holding | undefined;
  /** The target moves because of a rollback. */
  rollsBack: boolean;
}

export interface SlotSources {
  /** Resource types that the host's agent has. */
  types: Record<string, number>;
  compiled: CompiledPolicy[];
  indexOf(digest: string): PolicyIndex;
  waitsOf(policy: string): WaitsFor[];
}

/** A slot, and the `waits_for` that must be judged before it may move. */
export interface OpenSlot {
  slot: Slot;
  waits: WaitsFor[];
}

/** The revision that a blocked policy stays at. A rollback returns it to the one from before the abandoned apply. */
export function earlierRevision({ holding, target, rollsBack }: Move, policy: string): number | undefined {
  if (rollsBack && holding?.previous?.target === target) {
    return holding.previous.revisions.find(([name]) => name === policy)?.[1];
  }
  return holding?.assignments.find((each) => each.policy === policy)?.revision;
}

/** `requires` and `waits_for` are asked only before a new revision goes out, and going back is not that. */
function goesOutAnew(move: Move, policy: string): boolean {
  const earlier = earlierRevision(move, policy);
  return earlier === undefined || (move.rollsBack ? earlier < move.target : earlier !== move.target);
}

export function missingType(outline: PolicyOutline, types: Record<string, number>): Obstacle | undefined {
  const [type, version] = Object.entries(outline.types).find(([name, needed]) => (types[name] ?? 0) < needed) ?? [];
  if (type === undefined) return undefined;
  const what = types[type] === undefined ? `the resource type "${type}"` : `version ${version} of "${type}"`;
  return { cause: 'missing-type', reason: `The agent lacks ${what}. Upgrade it.` };
}

function openSlot(move: Move, base: Slot, compiled: CompiledPolicy, sources: SlotSources): OpenSlot {
  if (compiled.outcome === 'absent') return { slot: base, waits: [] };
  const isNew = goesOutAnew(move, base.policy);
  const unmet: Obstacle | undefined =
    isNew && compiled.unmet?.length ? { cause: 'requires', reason: compiled.unmet.join(' ') } : undefined;
  // A policy may well read what its `requires` asks for, so an unmet one explains an error.
  if (compiled.outcome === 'error')
    return { slot: { ...base, ...(unmet ? { obstacle: unmet } : { error: compiled.message }) }, waits: [] };
  const { rendered, outline, reads } = compiled;
  const wanted: Rendering = { revision: move.target, index: sources.indexOf(rendered.digest), secrets: reads.secrets };
  const slot: Slot = Object.assign({}, base, { wanted, linked: outline.linked });
  // Nothing goes out, so there is nothing to hold back.
  if (rendered.digest === base.held?.index.digest) return { slot, waits: [] };
  slot.obstacle = missingType(outline, sources.types) ?? unmet;
  return { slot, waits: isNew && !slot.obstacle ? sources.waitsOf(base.policy) : [] };
}

/** One slot for each policy that the host holds or should hold, in name order. */
export function openSlots(move: Move, sources: SlotSources): OpenSlot[] {
  const { namespace } = move;
  const slots = new Map<string, OpenSlot>();
  for (const { policy, revision, digest, secrets = [] } of move.holding?.assignments ?? []) {
    const held = { revision, index: sources.indexOf(digest), secrets };
    slots.set(policy, { slot: { namespace, policy, held, linked: [] }, waits: [] });
  }
  for (const compiled of sources.compiled) {
    const { policy } = compiled;
    slots.set(policy, openSlot(move, slots.get(policy)?.slot ?? { namespace, policy, linked: [] }, compiled, sources));
  }
  return [...slots.keys()].sort().flatMap((policy) => slots.get(policy) ?? []);
}

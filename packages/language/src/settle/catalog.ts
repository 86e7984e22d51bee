// Settling turns a host's compiled policies into its catalog. Compiling looks at one policy at a time, and knows nothing
// of what the host has. Settling compares the two, and decides for each policy whether the host gets the new rendering
// or keeps an older one. The server and `trueup local` both take these steps, and do the reading and storing around them:
//
// 1. `openSlots` pairs what the host has with what was compiled, and notes what stops each policy on its own: a compile
//    error, a type that the agent lacks, a false `requires`, or a `waits_for`.
// 2. `fallbacksNeeded` and `fallBack` let a stuck policy's earlier revision follow today's facts. Only a server keeps
//    earlier revisions, so `trueup local` skips this step.
// 3. `settleCatalog` blocks more policies until the rest fit together, and writes each namespace's manifest.
import type { RenderedBody } from '../compile/compiler.ts';
import type { Manifests } from './manifest.ts';
import type { PolicyIndex } from './policy-index.ts';
import { type BlockingRule, settle } from './settle.ts';
import {
  type Compiled,
  earlierRevision,
  isStuck,
  type Move,
  missingType,
  type Slot,
  type SlotSources,
} from './slots.ts';

/** One namespace's part of a host's catalog. */
export interface CatalogPart {
  move: Move;
  slots: Slot[];
}

export interface Fallback {
  slot: Slot;
  /** The revision of the slot's policy to compile again. */
  revision: number;
}

/**
 * A blocked policy stays at its earlier revision, but that revision still follows the host's facts and the fleet. One
 * that doesn't compile keeps what the host has, unless that is what a rollback abandons. A slot with no earlier revision
 * gets its null fallback here, and isn't listed.
 */
export function fallbacksNeeded<Part extends CatalogPart>(parts: Part[]): (Fallback & { part: Part })[] {
  const stuck = settle(parts.flatMap(({ slots }) => slots)).filter(isStuck);
  return stuck.flatMap(({ namespace, policy, error, deferral, current }) => {
    const part = parts.find(({ move }) => move.namespace === namespace);
    const slot = part?.slots.find((each) => each.policy === policy);
    if (!part || !slot) return [];
    slot.deferral = deferral;
    if (error !== undefined && !part.move.rollsBack && (current || !deferral)) return [];
    const revision = deferral ? deferral.revision || undefined : earlierRevision(part.move, policy);
    if (revision === undefined) slot.fallback = null;
    return revision === undefined || revision === part.move.target ? [] : { part, slot, revision };
  });
}

/** Gives the slot its earlier revision, as `compiled` has it. If the host can't take that, the slot keeps what it has. */
export function fallBack(
  { slot, revision }: Fallback,
  compiled: Compiled[],
  { types, indexOf }: Pick<SlotSources, 'types' | 'indexOf'>,
): void {
  const earlier = compiled.find(({ policy }) => policy === slot.policy);
  if (!earlier || earlier.outcome === 'absent') slot.fallback = null;
  else if (earlier.outcome === 'rendered' && !missingType(earlier.outline, types)) {
    slot.fallback = { revision, index: indexOf(earlier.rendered.digest), secrets: earlier.reads.secrets };
  }
}

export interface SettleSources {
  manifests: Manifests;
  indexOf(digest: string): PolicyIndex;
  /** Whether to drop the reverts that the host's last manifest lists, given what one namespace has settled to. */
  forgetsReverts(slots: Slot[]): boolean;
  /** A rule of the caller's, which goes before those for links and conflicts. */
  firstRule?: BlockingRule;
}

/** The settled slots and the next manifest of each part. All parts settle together, since namespaces can conflict. */
export function settleCatalog<Part extends CatalogPart>(
  parts: Part[],
  { manifests, indexOf, forgetsReverts, firstRule }: SettleSources,
): { part: Part; slots: Slot[]; manifest: RenderedBody | undefined }[] {
  const open = parts.flatMap(({ slots }) => slots);
  const settled = settle(open, firstRule);
  return parts.map((part) => {
    const { namespace, from, target, rollsBack, withdrawsTo } = part.move;
    const slots = settled.filter((slot) => slot.namespace === namespace);
    const earlier = part.move.manifest === undefined ? undefined : indexOf(part.move.manifest);
    const manifest = manifests.next({
      namespace,
      slots,
      earlier,
      rollsBackTo: rollsBack && target < (from?.target ?? 0) ? target : withdrawsTo,
      undo: from?.undo,
      renamed: from?.renamed,
      forgetsReverts: earlier !== undefined && forgetsReverts(slots),
    });
    return { part, slots, manifest };
  });
}

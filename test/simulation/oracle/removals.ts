import { purgedFolder } from '../sites.ts';
import type { Wished } from './wishes.ts';

/** What one machine has been asked to undo. It goes back with a snapshot. */
export interface Undoing {
  /** Files that a catalog of the agent has asked it to revert, and that none has wanted since. */
  asked: Set<string>;
  /** Files that the agent made and has managed ever since, with the policy that made each. */
  made: Map<string, string | undefined>;
  /** Files that it brought from lost history. What the store wished before that may not undo them. */
  doubtful: Set<string>;
  /** Files that stayed in the latest rollback, and that the agent has not written since. */
  goingBack: Set<string>;
  /** How many rollbacks the agent has learnt of. */
  rollbacks: number;
  /** Policies whose `confirm_within` has run out. */
  unconfirmed: Set<string>;
}

export const nothingToUndo = (): Undoing => ({
  asked: new Set(),
  made: new Map(),
  doubtful: new Set(),
  goingBack: new Set(),
  rollbacks: 0,
  unconfirmed: new Set(),
});

/** The agent now holds a catalog with this wish. */
export function follow(undoing: Undoing, { declared, enforced, undone, rollbacks }: Wished): void {
  const { asked, made, doubtful, goingBack } = undoing;
  if (rollbacks > undoing.rollbacks) for (const path of enforced.keys()) goingBack.add(path);
  undoing.rollbacks = rollbacks;
  for (const path of undone.keys()) asked.add(path);
  for (const path of declared.keys()) asked.delete(path);
  for (const path of enforced.keys()) doubtful.delete(path);
  // A file from lost history may stay when it leaves, and is then no longer the agent's, even if it is declared again.
  for (const path of made.keys())
    if (!declared.has(path) && !enforced.has(path) && (!undone.has(path) || doubtful.has(path))) made.delete(path);
}

export type Removal = 'purges' | 'deletes' | 'restores';

/** Invariant 8: whether the wish says that this file may be purged, or be put back as it was before. */
export function isAskedFor(how: Removal, path: string, wished: Wished, undoing: Undoing): boolean {
  const isWanted = wished.declared.has(path) || wished.enforced.has(path);
  if (how === 'purges') return !isWanted && wished.purges && path.startsWith(`${purgedFolder}/`);
  if (!isWanted && (undoing.asked.has(path) || wished.undone.has(path))) return true;
  if (how === 'deletes') return undoing.unconfirmed.has(undoing.made.get(path) ?? '');
  // A file that stays first loses what an abandoned revision did to it, even if it leaves before the agent gets there.
  return (
    undoing.unconfirmed.size > 0 || undoing.goingBack.has(path) || (wished.enforced.has(path) && wished.rollbacks > 0)
  );
}

/** A file that the agent made, and should have taken away again. */
export function leftBehind(files: Map<string, string>, wished: Wished, undoing: Undoing): string | undefined {
  if (wished.hasBeenBroken) return undefined;
  return [...undoing.made.keys()].find(
    (path) =>
      files.has(path) &&
      wished.undone.get(path) === 'on_remove' &&
      !wished.enforced.has(path) &&
      !undoing.doubtful.has(path),
  );
}

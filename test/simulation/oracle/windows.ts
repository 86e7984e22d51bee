import { isInWindow } from '../rollout-wish.ts';
import type { Move } from './moves.ts';
import type { Stored } from './stored.ts';

/**
 * Invariant 11. A step is in time if it began in the window, on a host that could take it then. A host that is offline
 * or paused would change whenever it came back. Rollbacks, resyncs and what follows from labels wait for no window.
 */
export function movedOutsideWindow({ wishes }: Stored, move: Move): string | undefined {
  const { host, policy, revision, cause, isAhead, queuedAt } = move;
  const rollout = wishes.get(revision)?.rollout;
  if (rollout?.closedMinute === undefined || cause !== 'revision' || isAhead || queuedAt === 'before the restore')
    return undefined;
  if (queuedAt.some((wallTime) => isInWindow(rollout, wallTime))) return undefined;
  const when = queuedAt.length > 0 ? 'outside the window' : 'while it is away or paused, to take at any time';
  return `${host} is given the change to ${policy} of revision ${revision} ${when}.`;
}

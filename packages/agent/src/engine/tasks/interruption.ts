import type { Notified } from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';

/**
 * What becomes of a step whose change had begun when the agent went away.
 *
 * - `repeat`: it is looked at again, and changed if it still differs.
 * - `unknown`: nobody can tell what it did, so it is not started again, and the run ends.
 */
export function afterInterruption({ isCommand, provider, resource }: Step, notified: Notified): 'repeat' | 'unknown' {
  if (isCommand) return provider?.isIdempotent(resource) ? 'repeat' : 'unknown';
  // A look shows whether a file was written, but not whether a service was restarted.
  return notified ? 'unknown' : 'repeat';
}

import { TrueupError } from '@trueup/shared/errors';
import type { Precondition } from '../common/refusal.ts';

/** RFC 9110, section 13.1.1. `*` matches whatever exists. */
export function preconditionOf(ifMatch: string | undefined): Precondition {
  return (tag) => {
    if (ifMatch === undefined) return;
    const expected = ifMatch.split(',').map((each) => each.trim());
    if (tag !== undefined && (expected.includes('*') || expected.includes(`"${tag}"`))) return;
    throw new TrueupError(
      'precondition-failed',
      'It has changed since that ETag was read. Read it again. Nothing was changed.',
    );
  };
}

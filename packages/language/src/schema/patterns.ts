// A parameter's `pattern` is matched against text from whoever starts a task. RE2 takes time in proportion to that text,
// whatever the pattern, so no value can stall a server.
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { printable } from '../site/wording.ts';

const compiled = new LRUCache<string, RE2JS>({ max: 256, memoMethod: (pattern) => RE2JS.compile(pattern) });

/** What is wrong with it, as the end of a sentence about "a pattern that". */
export function patternFault(pattern: string): string | undefined {
  const tooLarge = 'is too large. Shorten it, or use smaller counts in its {…}.';
  if (pattern.length > limits.patternInstructions) return tooLarge;
  try {
    return compiled.memo(pattern).programSize() > limits.patternInstructions ? tooLarge : undefined;
  } catch (error) {
    const cause = printable(messageOf(error).replace('error parsing regexp: ', ''));
    return `can't be read: ${cause}. The syntax is RE2's, which has no look-around and no back-references.`;
  }
}

export function fitsWhole(pattern: string, text: string): boolean {
  return compiled.memo(pattern).matches(text);
}

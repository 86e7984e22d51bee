import { PatternIndex } from '@trueup/language/inventory/host-patterns';
import { LRUCache } from 'lru-cache';

// A range is written out in full, which is too much work to repeat for each host that it is asked about.
const indexes = new LRUCache<string, PatternIndex<true>>({
  max: 64,
  memoMethod(pattern) {
    const index = new PatternIndex<true>();
    index.add(pattern, true);
    return index;
  },
});

/** A name, a glob or a range, as in a site. Throws a TrueupError for what is none of those. */
export function matchesHostPattern(pattern: string, name: string): boolean {
  return indexes.memo(pattern).find(name).length > 0;
}

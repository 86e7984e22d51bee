import type { Resource } from '@trueup/shared/protocol/catalog';
import type { Rendering } from './settle.ts';

/** Resources by their `declarationKey`. */
export type Declarations = Map<string, Resource>;

/** Of a resource that stands in two policies, one `on_remove: revert` is enough. */
export function declarationsIn(renderings: (Rendering | undefined)[]): Declarations {
  const all: Declarations = new Map();
  for (const rendering of renderings) {
    for (const [key, resource] of rendering?.index.declarations ?? [])
      if (!all.get(key)?.revert) all.set(key, resource);
  }
  return all;
}

// A resource's version is that of the catalog in which its spec last changed. The server and `trueup local` both give
// versions by this rule.
import type { CatalogEntry, RenderedPolicy } from './catalog.ts';
import { resourceVersion } from './keys.ts';

export type Versions = Pick<CatalogEntry, 'since' | 'changed'>;

/** A policy's resources, and those of them whose spec is new or differs. */
export interface SpecChanges {
  ids: string[];
  changed: Set<string>;
}

export function specChanges(earlier: RenderedPolicy, policy: RenderedPolicy): SpecChanges {
  const before = new Map(earlier.resources.map(({ id, spec }) => [id, spec]));
  const changes: SpecChanges = { ids: [], changed: new Set() };
  for (const { id, spec } of policy.resources) {
    changes.ids.push(id);
    const was = before.get(id);
    if (spec !== was && JSON.stringify(spec) !== JSON.stringify(was)) changes.changed.add(id);
  }
  return changes;
}

/** The versions of a policy that catalog `version` changes. Without an earlier one to compare with, all are new. */
export function versionsAfter(
  before: Versions | undefined,
  changes: SpecChanges | undefined,
  version: number,
): Versions {
  if (!before || !changes || changes.changed.size === changes.ids.length) return { since: version, changed: {} };
  const { ids, changed } = changes;
  const versions = ids.map((id): [string, number] => [id, changed.has(id) ? version : resourceVersion(before, id)]);
  return { since: before.since, changed: Object.fromEntries(versions.filter(([, at]) => at !== before.since)) };
}

import type { Catalog, CatalogEntry } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';

/** Keys of policies. */
export interface RolledBack {
  /** The host has them at a revision that a rollback abandoned. */
  abandoned: Set<string>;
  /** Going back to a revision that a rollback returned to. */
  restored: Set<string>;
}

/** A host that was offline may pass a rollback of revisions that it never had, and move on to a later one. */
export function rolledBackBetween(current: Catalog | undefined, next: Catalog): RolledBack {
  const passed = next.rollbacks.filter(({ version }) => current !== undefined && version > current.version);
  const over = (entry: CatalogEntry): Catalog['rollbacks'] =>
    passed.filter(({ namespace }) => namespace === entry.namespace);
  const before = new Map(current?.policies.map((entry) => [policyKey(entry), entry.revision]));
  const isAbandoned = (entry: CatalogEntry): boolean =>
    over(entry).some(({ revision = 0 }) => entry.revision > revision);
  const isRestored = (entry: CatalogEntry): boolean =>
    entry.revision <= (before.get(policyKey(entry)) ?? entry.revision) &&
    over(entry).some(({ revision = entry.revision }) => entry.revision <= revision);
  return {
    abandoned: new Set(current?.policies.filter(isAbandoned).map(policyKey)),
    restored: new Set(next.policies.filter(isRestored).map(policyKey)),
  };
}

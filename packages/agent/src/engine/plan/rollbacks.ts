import type { Catalog, CatalogEntry } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';

/** Keys of policies. */
export interface RolledBack {
  /** The host has them at a revision that a rollback abandoned. */
  abandoned: Set<string>;
  /** Going back to a revision that a rollback returned to. */
  restored: Set<string>;
  /** The namespaces in which the host passes a rollback, or a policy's return to its last good inputs. */
  namespaces: Set<string>;
  /** Whether a rollback has moved this policy, or found it where it returns to. Others may stay at a later revision. */
  reaches(policy: Pick<CatalogEntry, 'namespace' | 'policy'>): boolean;
}

/** A host that was offline may pass a rollback of revisions that it never had, and move on to a later one. */
export function rolledBackBetween(current: Catalog | undefined, next: Catalog): RolledBack {
  const passed = next.rollbacks.filter(({ version }) => current !== undefined && version > current.version);
  const undone = next.undoneInputs?.filter(({ version }) => current !== undefined && version > current.version) ?? [];
  const over = (entry: { namespace: string }): Catalog['rollbacks'] =>
    passed.filter(({ namespace }) => namespace === entry.namespace);
  const before = new Map(current?.policies.map((entry) => [policyKey(entry), entry.revision]));
  const isAbandoned = (entry: CatalogEntry): boolean =>
    over(entry).some(({ revision = 0 }) => entry.revision > revision);
  const isRestored = (entry: CatalogEntry): boolean =>
    entry.revision <= (before.get(policyKey(entry)) ?? entry.revision) &&
    over(entry).some(({ revision = entry.revision }) => entry.revision <= revision);
  const reaches: RolledBack['reaches'] = (policy) => {
    if (undone.some((each) => policyKey(each) === policyKey(policy))) return true;
    const [was, now] = [current, next].map((each) => each?.policies.find((it) => policyKey(it) === policyKey(policy)));
    if (!now) return over(policy).length > 0;
    return isRestored(now) || (was !== undefined && isAbandoned(was) && was.digest !== now.digest);
  };
  return {
    namespaces: new Set([...passed, ...undone].map(({ namespace }) => namespace)),
    reaches,
    abandoned: new Set(current?.policies.filter(isAbandoned).map(policyKey)),
    restored: new Set(next.policies.filter(isRestored).map(policyKey)),
  };
}

import type { CatalogEntry } from './catalog.ts';

/** Names hold no slash, so this is unique across namespaces. */
export function policyKey({ namespace, policy }: { namespace: string; policy: string }): string {
  return `${namespace}/${policy}`;
}

export function resourceVersion(entry: Pick<CatalogEntry, 'since' | 'changed'>, id: string): number {
  return entry.changed[id] ?? entry.since;
}

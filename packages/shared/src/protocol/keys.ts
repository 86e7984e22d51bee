import type { Catalog, CatalogEntry, Resource } from './catalog.ts';

/** Names hold no slash, so this is unique across namespaces. */
export function policyKey({ namespace, policy }: { namespace: string; policy: string }): string {
  return `${namespace}/${policy}`;
}

/** The name of the policy that carries a manifest. It is in no list of policies, so a site may have one of that name. */
export const manifestName = 'manifest';

/** The part of a spec that says where on a machine its resource is. A manifest keeps no more. */
export function placeIn(read: (field: string) => unknown): Resource['spec'] {
  const fields = ['path', 'user', 'home'].map((field) => [field, read(field)]);
  return Object.fromEntries(fields.filter(([, value]) => typeof value === 'string'));
}

/** Tells a namespace's resources apart. A `line` that keeps its label and moves to another file is another resource. */
export function declarationKey({ id, spec }: Pick<Resource, 'id' | 'spec'>): string {
  return typeof spec.path === 'string' ? `${id}\0${spec.path}` : id;
}

/** The policies and manifests whose bodies an agent needs in order to take the catalog. */
export function bodiesOf({
  policies,
  manifests = [],
}: Catalog): Pick<CatalogEntry, 'namespace' | 'policy' | 'digest'>[] {
  return [...policies, ...manifests.map((manifest) => ({ ...manifest, policy: manifestName }))];
}

export function resourceVersion(entry: Pick<CatalogEntry, 'since' | 'changed'>, id: string): number {
  return entry.changed[id] ?? entry.since;
}

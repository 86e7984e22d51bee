import { placeFields, traitsOfId } from '../resources/traits.ts';
import type { Catalog, CatalogEntry, CatalogRef, Resource } from './catalog.ts';

/** Names contain no slash, so this is unique across namespaces. */
export function policyKey({ namespace, policy }: { namespace: string; policy: string }): string {
  return `${namespace}/${policy}`;
}

/** What names a catalog, without its content. */
export const catalogRef = ({ version, id }: CatalogRef): CatalogRef => ({ version, id });

/** The name of the policy that carries a manifest. It is in no list of policies, so a site may have one of that name. */
export const manifestName = 'manifest';

/** The part of a spec that says where on a machine its resource is. A manifest keeps no more. */
export function placeIn(read: (field: string) => unknown): Resource['spec'] {
  const fields = placeFields.map((field) => [field, read(field)]);
  return Object.fromEntries(fields.filter(([, value]) => typeof value === 'string'));
}

/** Tells a namespace's resources apart. A line or a key that keeps its label and moves to another file is another one. */
export function declarationKey({ id, spec }: Pick<Resource, 'id' | 'spec'>): string {
  const file = spec[traitsOfId(id).fileField];
  return typeof file === 'string' ? `${id}\0${file}` : id;
}

/** Whether a `declarationKey` names a part of a file. Two policies may give one label to different parts. */
export const isEditKey = (key: string): boolean => key.includes('\0');

/** The key of one policy's edit, as against those that other policies have under the same label. */
export const keyInPolicy = (key: string, policy: string): string => `${key}\0\0${policy}`;

export const withoutPolicy = (key: string): string => key.split('\0\0', 1)[0] ?? key;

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

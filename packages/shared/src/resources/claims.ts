import type { Claim } from './resource-type.ts';

interface PathSpec {
  state?: string;
  mode?: string;
  owner?: string;
  group?: string;
}

export const kindClaim = (path: string, kind: string): Claim => ({ key: `what ${path} is`, value: kind });

/** Resources that edit parts of a file all claim `edited`, so they conflict only with one that sets the whole. */
export const contentClaim = (path: string, content: string): Claim => ({
  key: `the content of ${path}`,
  value: content,
});

export function pathClaims(path: string, kind: string, spec: PathSpec): Claim[] {
  if (spec.state === 'absent') return [kindClaim(path, 'absent')];
  const attributes = (['mode', 'owner', 'group'] as const).flatMap((field) => {
    const value = spec[field];
    return value === undefined ? [] : [{ key: `the ${field} of ${path}`, value }];
  });
  return [kindClaim(path, kind), ...attributes];
}

/** One claim per field that is given, so that resources which set different fields of one thing merge. */
export function fieldClaims(thing: string, given: Record<string, string | number | boolean | undefined>): Claim[] {
  return Object.entries(given).flatMap(([field, value]) =>
    value === undefined ? [] : [{ key: `"${field}" of ${thing}`, value: String(value) }],
  );
}

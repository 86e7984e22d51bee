import type { Claim } from './resource-type.ts';

/** One claim per field that is given, so that resources which set different fields of one thing merge. */
export function fieldClaims(thing: string, given: Record<string, string | number | boolean | undefined>): Claim[] {
  return Object.entries(given).flatMap(([field, value]) =>
    value === undefined ? [] : [{ key: `"${field}" of ${thing}`, value: String(value) }],
  );
}

import type { Difference } from '../provider.ts';

type Value = string | number | boolean | undefined;

/** A line such as `shell: /bin/sh -> /bin/bash`, if the field is given and the machine differs. */
export function fieldChange(field: string, found: Value, wanted: Value): string[] {
  if (wanted === undefined || String(wanted) === String(found)) return [];
  return [found === undefined ? `${field}: ${wanted}` : `${field}: ${found} -> ${wanted}`];
}

/** A line such as `members: ann, bob`, unless the list is empty. */
export const listLine = (label: string, items: readonly string[] = []): string[] =>
  items.length === 0 ? [] : [`${label}: ${items.join(', ')}`];

export function differenceOf(
  action: Difference['action'],
  lines: string[],
  removes: string[] = [],
): Difference | undefined {
  return lines.length === 0 ? undefined : { action, diff: lines.join('\n'), ...(removes.length > 0 && { removes }) };
}

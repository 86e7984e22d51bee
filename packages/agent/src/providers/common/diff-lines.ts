// The lines of a diff, so that all types word their changes alike.
import { showNames } from '../../host/files/file-names.ts';
import type { Difference } from '../provider.ts';

type Value = string | number | boolean | undefined;

/** A line such as `shell: /bin/sh -> /bin/bash`. */
export const changeLine = (field: string, from: Value, to: Value): string =>
  from === undefined ? `${field}: ${to}` : `${field}: ${from} -> ${to}`;

/** That line, if the field is given and the machine differs. */
export function fieldChange(field: string, found: Value, wanted: Value): string[] {
  return wanted === undefined || String(wanted) === String(found) ? [] : [changeLine(field, found, wanted)];
}

/** A line such as `members: ann, bob`, unless the list is empty. */
export const listLine = (label: string, items: readonly string[] = []): string[] =>
  items.length === 0 ? [] : [`${label}: ${items.join(', ')}`];

/** Undefined if there are no lines. */
export function differenceOf(
  action: Difference['action'],
  lines: string[],
  removes: string[] = [],
): Difference | undefined {
  return lines.length === 0 ? undefined : { action, diff: lines.join('\n'), ...(removes.length > 0 && { removes }) };
}

/** A difference whose lines, and whose list of what it removes, may hold any file name. */
export function pathDifference(action: Difference['action'], lines: string[], removes: string[] = []): Difference {
  return { action, diff: showNames(lines.join('\n')), ...(removes.length > 0 && { removes: removes.map(showNames) }) };
}

/** The first line of a diff, where a link leads the resource's name to another path. */
export function realPathLine(resolved: string | undefined): string[] {
  return resolved === undefined ? [] : [`real path: ${resolved}`];
}

// How JSON values behave in templates: as Python's do, but printed as they would be typed in YAML.

import { compareText, isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { checkBytes, checkDepth, joinChecked, noteWork, slotBytes } from './size.ts';

export function kindOf(value: Json | undefined): string {
  if (value === null || value === undefined) return 'none';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a map';
  return typeof value === 'string' ? 'text' : `a ${typeof value}`;
}

function wrongKind(wanted: string, value: Json | undefined): Error {
  return new Error(`It needs ${wanted}, not ${kindOf(value)}.`);
}

/** Sorts in place. */
export function sortedBy<Item>(items: Item[], order: (a: Item, b: Item) => number): Item[] {
  noteWork(items.length * (32 - Math.clz32(items.length)) * 2 * slotBytes);
  return items.sort(order);
}

/** Always in key order, so that a result never depends on how its input was written. */
export function entriesOf(map: JsonObject): [string, Json][] {
  return sortedBy(Object.entries(map), ([a], [b]) => compareText(a, b));
}

/** The order of a map's keys in a loop. It differs from `compareText` only for characters past U+FFFF, which come last. */
export function compareCodePoints(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

/** As in a site, a whole number that is too long to be exact stays text. */
export function wholeNumber(digits: bigint | string): number | string {
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : String(digits);
}

/** How `{{ … }}` prints a value. */
export function toText(value: Json | undefined): string {
  if (typeof value === 'string') return value;
  return value === null || value === undefined ? '' : toJson(value);
}

/** Laid out as by Python's `json.dumps`. */
export function toJson(value: Json, indent?: string, margin = '\n', depth = 0): string {
  if (typeof value === 'string') noteWork(value.length * 16);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  checkDepth(depth);
  const inner = margin + (indent ?? '');
  const between = indent === undefined ? ', ' : `,${inner}`;
  const [open, close] = Array.isArray(value) ? '[]' : '{}';
  const items = Array.isArray(value)
    ? joinChecked(value, between, (item) => toJson(item, indent, inner, depth + 1))
    : joinChecked(
        entriesOf(value),
        between,
        ([key, item]) => `${JSON.stringify(key)}: ${toJson(item, indent, inner, depth + 1)}`,
      );
  return indent === undefined || items === '' ? `${open}${items}${close}` : `${open}${inner}${items}${margin}${close}`;
}

export function asText(value: Json | undefined): string {
  if (value === undefined || typeof value === 'object') throw wrongKind('text', value);
  return String(value);
}

export function asNumber(value: Json | undefined): number {
  if (typeof value !== 'number') throw wrongKind('a number', value);
  return value;
}

/** A number that will be the size of something. */
export function asSize(value: Json | undefined): number {
  const size = asNumber(value);
  if (size > limits.templateOutputChars) throw new Error(`${size} is too large a size.`);
  return Math.max(0, Math.trunc(size));
}

export function asMap(value: Json | undefined): JsonObject {
  if (!isJsonObject(value)) throw wrongKind('a map', value);
  return value;
}

/** What a loop over the value would see. */
export function asList(value: Json | undefined): Json[] {
  if (Array.isArray(value)) return value;
  if (typeof value === 'string') {
    checkBytes(value.length * slotBytes);
    noteWork(value.length * 4);
    return [...value];
  }
  if (isJsonObject(value)) return sortedBy(Object.keys(value), compareText);
  throw wrongKind('a list', value);
}

export function isTruthy(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return Boolean(value);
  return (Array.isArray(value) ? value : Object.keys(value)).length > 0;
}

/** Equal values give equal text. */
export function identityOf(value: Json): string {
  noteWork(8 * slotBytes);
  return toJson(value);
}

export function areEqual(a: Json, b: Json): boolean {
  return a === b || (typeof a === 'object' && typeof b === 'object' && identityOf(a) === identityOf(b));
}

/** Text and numbers have no order between them: `"9" < 10` is a mistake, whatever it would give. */
export function compareValues(a: Json, b: Json): number {
  if (typeof a === 'string' && typeof b === 'string') return compareText(a, b);
  if (typeof a === typeof b && typeof a !== 'object') return Number(a) - Number(b);
  if (!Array.isArray(a) || !Array.isArray(b)) {
    throw new Error(`It can't order ${kindOf(a)} and ${kindOf(b)}. Convert one with "| int", or use "is version".`);
  }
  for (let index = 0; index < Math.min(a.length, b.length); index++) {
    const order = compareValues(a[index] ?? null, b[index] ?? null);
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

/** Never reaches what JavaScript objects inherit. */
export function childOf(value: Json | undefined, key: string): Json | undefined {
  if (isJsonObject(value)) return Object.hasOwn(value, key) ? value[key] : undefined;
  if (!/^-?\d+$/.test(key)) return undefined;
  return (typeof value === 'string' || Array.isArray(value) ? asList(value) : []).at(Number(key));
}

export function descend(value: Json | undefined, path: readonly string[]): Json | undefined {
  return path.reduce(childOf, value);
}

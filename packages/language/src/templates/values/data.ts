// How JSON values behave in templates: as Python's do, but printed as they would be typed in YAML.

import { compareText, isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { checkBytes, checkDepth, joinChecked, noteKept, noteWork, sizeOf, slotBytes } from './size.ts';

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
  return items.sort((a, b) => {
    noteWork(4 * slotBytes);
    return order(a, b);
  });
}

/** Always in key order, so that a result never depends on how its input was written. */
export function entriesOf(map: JsonObject): [string, Json][] {
  return sortedBy(Object.entries(map), ([a], [b]) => compareText(a, b));
}

/** The order of a map's keys in a loop. It differs from `compareText` only for characters past U+FFFF, which come last. */
export function compareCodePoints(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  noteWork(at);
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

/** Sorts in place, into the order of a loop. */
export function inLoopOrder<Item>(entries: [string, Item][]): [string, Item][] {
  return sortedBy(entries, ([a], [b]) => compareCodePoints(a, b));
}

/** As in a site, a whole number that is too long to be exact stays text. */
export function wholeNumber(digits: bigint | string): number | string {
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : String(digits);
}

/**
 * Replaces each half of a surrogate pair that stands alone, as `truncate` can leave one, with U+FFFD. An operation may be
 * given a template's own copy, which can still change, so it must not `remember` the value's size.
 */
export function wellFormed(value: Json, remember = false): Json {
  if (typeof value === 'string') return value.toWellFormed();
  if (typeof value !== 'object' || value === null || !sizeOf(value, remember).illFormed) return value;
  if (Array.isArray(value)) return value.map((item) => wellFormed(item));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toWellFormed(), wellFormed(item)]));
}

/** How `{{ … }}` prints a value. */
export function toText(value: Json | undefined): string {
  if (typeof value === 'string') return value;
  return value === null || value === undefined ? '' : toJson(value);
}

/** Laid out as by Python's `json.dumps`. */
export function toJson(value: Json, indent?: string, margin = '\n', depth = 0): string {
  if (typeof value === 'string') noteWork(value.length * 8);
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
    noteWork(value.length * slotBytes);
    return [...value];
  }
  if (isJsonObject(value)) return sortedBy(Object.keys(value), compareText);
  throw wrongKind('a list', value);
}

export function isTruthy(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return Boolean(value);
  return (Array.isArray(value) ? value : keysOf(value)).length > 0;
}

/** In no order. */
export function keysOf(map: JsonObject): string[] {
  const keys = Object.keys(map);
  noteWork(keys.length * 8 * slotBytes);
  return keys;
}

/** Equal values give equal text, for a set to keep. */
export function identityOf(value: Json): string {
  const text = toJson(value);
  noteWork(8 * slotBytes);
  noteKept(text.length);
  return text;
}

export function areEqual(a: Json, b: Json): boolean {
  noteWork(4);
  return a === b || (typeof a === 'object' && typeof b === 'object' && toJson(a) === toJson(b));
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

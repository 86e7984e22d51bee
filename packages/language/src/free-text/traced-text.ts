// What is known of a value before it is rendered, as far as a task's parameters are concerned. Text is kept as its
// possible spellings, with one mark for each part that only rendering will tell.
import { isJsonObject, type Json } from '@trueup/shared/json';

export const marks = {
  /** Text that the site or the host decides, or a parameter that is limited. */
  trusted: '\uE000',
  /** Free text that has gone through `quote`. */
  quoted: '\uE001',
  /** Text that whoever starts the task may choose freely. */
  free: '\uE002',
} as const;

/** `from` names a parameter whose free text is in it. */
export type Traced = { from?: string | undefined } & (
  | { kind: 'text'; spellings: string[] }
  /** In an `open` list, an item may stand for any number of them. */
  | { kind: 'list'; items: Traced[]; open?: boolean }
  | { kind: 'map'; entries: ReadonlyMap<string, Traced> }
);

/** Past these, a value is no longer followed in detail. */
const [mostSpellings, longestSpelling, mostItems] = [256, 65_536, 1000];

export const trusted: Traced = { kind: 'text', spellings: [marks.trusted] };

export const sourceOf = (parts: Iterable<Traced>): string | undefined => [...parts].find(({ from }) => from)?.from;

export const freeText = (from: string): Traced => ({ kind: 'text', spellings: [marks.free], from });

/** Any value at all that is made from these. Whatever was quoted in them no longer counts as quoted. */
export function madeFrom(...parts: Traced[]): Traced {
  const from = sourceOf(parts);
  return from === undefined ? trusted : freeText(from);
}

export function listOf(items: Traced[], open = false): Traced {
  const list: Traced = { kind: 'list', items, open, from: sourceOf(items) };
  return items.length > mostItems ? madeFrom(list) : list;
}

export function mapOf(entries: [string, Traced][]): Traced {
  return { kind: 'map', entries: new Map(entries), from: sourceOf(entries.map(([, value]) => value)) };
}

export function written(value: Json): Traced {
  if (Array.isArray(value)) return listOf(value.map(written));
  if (isJsonObject(value)) return mapOf(Object.entries(value).map(([key, inner]) => [key, written(inner)]));
  return value !== null ? { kind: 'text', spellings: [String(value).replace(/[\uE000-\uE002]/g, '_')] } : trusted;
}

/** A list or a map is printed with quotes of its own, which undo those of `quote`. */
export function spellingsOf(value: Traced): string[] {
  return value.kind === 'text' ? value.spellings : [value.from === undefined ? marks.trusted : marks.free];
}

export function either(...values: Traced[]): Traced {
  const [only = trusted] = values;
  if (values.length <= 1) return only;
  const spellings = [...new Set(values.flatMap(spellingsOf))];
  return spellings.length > mostSpellings ? madeFrom(...values) : { kind: 'text', spellings, from: sourceOf(values) };
}

export function joined(parts: Traced[]): Traced {
  let spellings = [''];
  for (const part of parts) {
    const endings = spellingsOf(part);
    spellings = spellings.flatMap((start) => endings.map((ending) => start + ending));
    if (spellings.length > mostSpellings || spellings.some(({ length }) => length > longestSpelling)) {
      return madeFrom(...parts);
    }
  }
  return { kind: 'text', spellings, from: sourceOf(parts) };
}

export function partAt(value: Traced, key: string): Traced {
  const part = value.kind === 'map' ? value.entries.get(key) : undefined;
  const item = value.kind === 'list' && !value.open && /^\d+$/.test(key) ? value.items[Number(key)] : undefined;
  return part ?? item ?? madeFrom(value);
}

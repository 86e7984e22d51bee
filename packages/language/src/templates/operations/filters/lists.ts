import { isJsonObject, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import {
  asList,
  asNumber,
  asText,
  childOf,
  compareCodePoints,
  compareValues,
  descend,
  identityOf,
  isTruthy,
  keysOf,
  sortedBy,
  toText,
  wellFormed,
} from '../../values/data.ts';
import { checkBytes, flatMapChecked, joinChecked, noteKept, slotBytes } from '../../values/size.ts';
import {
  bind,
  defined,
  type Given,
  type Maybe,
  missing,
  type Operation,
  type Operations,
  takes,
  takesMany,
  Undefined,
} from '../operation.ts';

/** `attribute` is keys with dots between them. Without one, the item itself. */
export function attributeOf(item: Maybe, attribute: Json = null): Maybe {
  if (item instanceof Undefined || attribute === null) return item;
  const found = descend(item, asText(attribute).split('.'));
  if (found !== undefined) return found;
  const name = childOf(item, 'name');
  const detail = `${typeof name === 'string' ? name : 'It'} has no "${attribute}".`;
  return new Undefined({ kind: 'undefined', message: "An item's attribute is undefined.", detail });
}

/** What to order or tell apart items by. Jinja ignores case unless told otherwise. */
function keyBy(attribute: Json = null, caseSensitive: Json = false): (item: Json) => Json {
  const attributes = attribute === null ? [null] : asText(attribute).split(',');
  const fold = (key: Json): Json => {
    if (typeof key !== 'string' || isTruthy(caseSensitive)) return key;
    noteKept(key.length);
    return key.toLowerCase();
  };
  return (item) => attributes.map((each) => fold(defined(attributeOf(item, each))));
}

function sorted(value: Json, keyOf: (item: Json) => Json, direction = 1): Json[] {
  const items = asList(value);
  checkBytes(items.length * 4 * slotBytes);
  const keyed = items.map((item) => ({ item, key: keyOf(item) }));
  return sortedBy(keyed, (a, b) => direction * compareValues(a.key, b.key)).map(({ item }) => item);
}

function unique(items: Json[], keyOf = (item: Json): Json => item): Json[] {
  const seen = new Set<string>();
  return items.filter((item) => seen.size < seen.add(identityOf(keyOf(item))).size);
}

function keptBy(value: Json | undefined, other: Json | undefined, present: boolean): Json[] {
  const others = new Set(asList(other).map(identityOf));
  return unique(asList(value).filter((item) => others.has(identityOf(item)) === present));
}

function flatten(items: Json[], levels: number, skipNulls: boolean): Json[] {
  return flatMapChecked(items, (item) => {
    if (Array.isArray(item) && levels > 0) return flatten(item, levels - 1, skipNulls);
    return item === null && skipNulls ? [] : [item];
  });
}

function itemAt(items: Json[], index: number): Maybe {
  return items.length > 0 ? (items.at(index) ?? null) : missing('The list is empty, so its item is undefined.');
}

const extreme = (direction: number): Operation =>
  takes('case_sensitive attribute', (value, caseSensitive, attribute) =>
    itemAt(sorted(value, keyBy(attribute, caseSensitive), direction), 0),
  );

function zip(lists: Json[], pick: (...lengths: number[]) => number, fill: Json): Json {
  const all = lists.map(asList);
  const length = pick(...all.map((list) => list.length));
  checkBytes(length * all.length * slotBytes);
  return Array.from({ length }, (_, index) => all.map((list) => (index < list.length ? (list[index] ?? null) : fill)));
}

function product(lists: Json[]): Json {
  const all = lists.map(asList);
  if (all.some((list) => list.length === 0)) return [];
  const count = all.reduce((size, list) => size * list.length, 1);
  if (count > limits.templateSteps) throw new Error('It is too large.');
  checkBytes(count * all.length * slotBytes);
  return all.reduce<Json[][]>((rows, list) => rows.flatMap((row) => list.map((item) => [...row, item])), [[]]);
}

function groupBy(value: Json, attribute?: Json, fallback?: Json): Json {
  const keyOf = (item: Json): Json => {
    const key = attributeOf(item, attribute);
    return defined(key instanceof Undefined && fallback !== undefined ? fallback : key);
  };
  const groups = new Map<string, [Json, Json[]]>();
  for (const item of sorted(value, keyOf)) {
    const group = groups.get(identityOf(keyOf(item))) ?? [keyOf(item), []];
    group[1].push(item);
    groups.set(identityOf(group[0]), group);
  }
  return [...groups.values()];
}

/** Takes a count and a value to fill up with. Arguments that have names are together that value, as a map. */
function dividing(divide: (items: Json[], count: number, fill: Json[]) => Json): Operation {
  return {
    run(value: Json, { positional, named }: Given) {
      const args = named.size > 0 ? [...positional, Object.fromEntries(named)] : positional;
      const [given, fill = null] = bind(['count', 'fill_with'], { positional: args, named: new Map() });
      const count = given === true ? 1 : asNumber(given);
      if (!Number.isInteger(count) || count < 1) throw new Error('Its count must be a whole number above 0.');
      const items = isJsonObject(value) ? sortedBy(Object.keys(value), compareCodePoints) : asList(value ?? []);
      return wellFormed(divide(items, count, fill === null ? [] : [fill]));
    },
  };
}

/** Lists of `count` items each. */
function batch(items: Json[], count: number, [fill]: Json[]): Json {
  checkBytes(((items.length / count) * 4 + (fill === undefined ? 0 : count)) * slotBytes);
  return Array.from({ length: Math.ceil(items.length / count) }, (_, index) => {
    const row = items.slice(index * count, (index + 1) * count);
    return fill === undefined ? row : row.concat(Array(count - row.length).fill(fill));
  });
}

/** `count` lists, of which the first have one item more if the items don't divide evenly. */
function slice(items: Json[], count: number, fill: Json[]): Json {
  checkBytes(count * 4 * slotBytes);
  const [size, longer] = [Math.floor(items.length / count), items.length % count];
  const startOf = (index: number): number => index * size + Math.min(index, longer);
  return Array.from({ length: count }, (_, index) =>
    items.slice(startOf(index), startOf(index + 1)).concat(index < longer ? [] : fill),
  );
}

const length = takes('', (value) => (isJsonObject(value) ? keysOf(value) : asList(value)).length);
const attributes = (value: Json, attribute?: Json): Json[] =>
  asList(value).map((item) => defined(attributeOf(item, attribute)));

export const listFilters: Operations = {
  list: { lenient: 'items', run: (value) => (Array.isArray(value) ? value : asList(defined(value))) },
  length,
  count: length,
  first: takes('', (value) => itemAt(asList(value), 0)),
  last: takes('', (value) => itemAt(asList(value), -1)),
  min: extreme(1),
  max: extreme(-1),
  reverse: takes('', (value) =>
    typeof value === 'string' ? joinChecked(asList(value).reverse(), '', String) : asList(value).toReversed(),
  ),
  sort: takes('reverse case_sensitive attribute', (value, reverse, caseSensitive, attribute) =>
    sorted(value, keyBy(attribute, caseSensitive), isTruthy(reverse) ? -1 : 1),
  ),
  join: takes('d attribute', (value, between = '', attribute) =>
    joinChecked(attributes(value, attribute), asText(between), toText),
  ),
  sum: takes('attribute start', (value, attribute, start = 0) =>
    Array.isArray(start)
      ? [...start, ...flatMapChecked(attributes(value, attribute), asList)]
      : attributes(value, attribute).reduce<number>((sum, item) => sum + asNumber(item), asNumber(start)),
  ),
  unique: takes('case_sensitive attribute', (value, caseSensitive, attribute) =>
    unique(asList(value), keyBy(attribute, caseSensitive)),
  ),
  union: takes('other', (value, other) => unique([...asList(value), ...asList(other)])),
  intersect: takes('other', (value, other) => keptBy(value, other, true)),
  difference: takes('other', (value, other) => keptBy(value, other, false)),
  symmetric_difference: takes('other', (value, other) => [
    ...keptBy(value, other, false),
    ...keptBy(other, value, false),
  ]),
  flatten: takes('levels skip_nulls', (value, levels, skipNulls = true) =>
    flatten(asList(value), asNumber(levels ?? Number.POSITIVE_INFINITY), isTruthy(skipNulls)),
  ),
  zip: takesMany('', (value, others) => zip([value, ...others], Math.min, null)),
  zip_longest: takesMany('fillvalue', (value, others, fill = null) => zip([value, ...others], Math.max, fill)),
  product: takesMany('', (value, others) => product([value, ...others])),
  batch: dividing(batch),
  slice: dividing(slice),
  groupby: takes('attribute default', groupBy),
  subelements: takes('path skip_missing', (value, path, skipMissing) =>
    flatMapChecked(asList(value), (item) => {
      const inner = attributeOf(item, path);
      return inner instanceof Undefined && isTruthy(skipMissing)
        ? []
        : asList(defined(inner)).map((each) => [item, each]);
    }),
  ),
};

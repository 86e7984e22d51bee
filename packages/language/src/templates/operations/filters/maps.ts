import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { compare } from '../../values/arithmetic.ts';
import {
  asList,
  asMap,
  asText,
  childOf,
  descend,
  entriesOf,
  identityOf,
  inLoopOrder,
  isTruthy,
  sortedBy,
  toText,
  wellFormed,
} from '../../values/data.ts';
import { checkBytes, flatMapChecked, slotBytes } from '../../values/size.ts';
import { defined, type Operations, takes, takesMany } from '../operation.ts';
import { attributeOf } from './lists.ts';

function without(list: Json[], others: Json[]): Json[] {
  const dropped = new Set(others.map(identityOf));
  return list.filter((item) => !dropped.has(identityOf(item)));
}

const listMerges = new Map<string, (old: Json[], added: Json[]) => Json[]>([
  ['replace', (_old, added) => added],
  ['keep', (old) => old],
  ['append', (old, added) => [...old, ...added]],
  ['prepend', (old, added) => [...added, ...old]],
  ['append_rp', (old, added) => [...without(old, added), ...added]],
  ['prepend_rp', (old, added) => [...added, ...without(old, added)]],
]);

const combine = takesMany('recursive list_merge', (value, others, recursive, listMerge = 'replace') => {
  const mergeLists = listMerges.get(asText(listMerge));
  if (!mergeLists) throw new Error(`Its list_merge is one of ${[...listMerges.keys()].join(', ')}.`);
  const mergeValues = (old: Json | undefined, added: Json): Json => {
    if (Array.isArray(old) && Array.isArray(added)) {
      checkBytes((old.length + added.length) * slotBytes);
      return mergeLists(old, added);
    }
    return isTruthy(recursive) && isJsonObject(old) && isJsonObject(added) ? mergeMaps([old, added]) : added;
  };
  const mergeMaps = (maps: JsonObject[]): JsonObject => {
    const merged = new Map<string, Json>();
    for (const [key, added] of flatMapChecked(maps, entriesOf)) merged.set(key, mergeValues(merged.get(key), added));
    return Object.fromEntries(merged);
  };
  return mergeMaps([value, ...others].flat().map(asMap));
});

const dictsort = takes('case_sensitive by reverse', (value, caseSensitive, by, reverse) => {
  const fold = (key: Json): Json =>
    typeof key === 'string' && !isTruthy(caseSensitive) ? key.replace(/[A-Z]+/g, (run) => run.toLowerCase()) : key;
  const entries = inLoopOrder(Object.entries(asMap(wellFormed(value))));
  const side = by === 'value' ? 1 : 0;
  sortedBy(entries, (a, b) => compare(fold(a[side]), fold(b[side])));
  return isTruthy(reverse) ? entries.reverse() : entries;
});

export const mapFilters: Operations = {
  combine,
  dictsort,
  items: takes('', (value) => entriesOf(asMap(value))),
  attr: takes('name', attributeOf),
  dict2items: takes('key_name value_name', (value, keyName = 'key', valueName = 'value') =>
    entriesOf(asMap(value)).map(([key, item]) => ({ [asText(keyName)]: key, [asText(valueName)]: item })),
  ),
  items2dict: takes('key_name value_name', (value, keyName = 'key', valueName = 'value') =>
    Object.fromEntries(
      asList(value).map((item) => [toText(defined(attributeOf(item, keyName))), defined(attributeOf(item, valueName))]),
    ),
  ),
  extract: takes('container morekeys', (key, container, moreKeys = []) => {
    const path = [moreKeys].flat().map(toText);
    const found = descend(childOf(container, toText(key)), path);
    return found === undefined ? attributeOf({}, [toText(key), ...path].join('.')) : found;
  }),
};

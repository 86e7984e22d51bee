import type { Json } from '@trueup/shared/json';
import { areEqual, asList, asMap, asNumber, asText, childOf, entriesOf, toText, wellFormed } from '../values/data.ts';
import { joinChecked, noteWork } from '../values/size.ts';
import { debugText } from './debug-text.ts';
import { escapeRegex } from './filters/regex.ts';
import { capitalize, linesOf, replace, split, strip } from './filters/text.ts';
import { formatBraces, pad } from './format-text.ts';
import { type Given, type Operation, takes } from './operation.ts';

function listToChange(value: Json): Json[] {
  if (!Array.isArray(value)) throw new Error('Only a list has this method.');
  return value;
}

function spliced(list: Json[], at: number, dropped: number, ...added: Json[]): void {
  // The items after it all move.
  noteWork(at < 0 ? Math.min(-at, list.length) : Math.max(0, list.length - at));
  list.splice(at, dropped, ...added);
}

function returningNone(change: (target: Json, args: Json[]) => unknown): (target: Json, args: Json[]) => Json {
  return (target, args) => {
    change(target, args);
    return null;
  };
}

function pop(target: Json, [key = -1, fallback]: Json[]): Json {
  const found = childOf(target, toText(key));
  if (found === undefined) {
    if (fallback === undefined) throw new Error('The item is not there.');
    return fallback;
  }
  if (Array.isArray(target)) spliced(target, asNumber(key), 1);
  else delete asMap(target)[toText(key)];
  return found;
}

/** These work on a template's own copy of a list or map, made by `{% set %}`. */
export const mutatingMethods: ReadonlyMap<string, (target: Json, args: Json[]) => Json> = new Map(
  Object.entries({
    append: returningNone((list, [item = null]) => listToChange(list).push(item)),
    extend: returningNone((list, [items]) => asList(items).map((item) => listToChange(list).push(item))),
    insert: returningNone((list, [index, item = null]) => spliced(listToChange(list), asNumber(index), 0, item)),
    pop,
    update: returningNone((map, [other]) =>
      Object.defineProperties(asMap(map), Object.getOwnPropertyDescriptors(asMap(other))),
    ),
  }),
);

const refusedChange: Operation = {
  run() {
    throw new Error('Only a list or map that the template made with {% set NAME = … %} can be changed.');
  },
};

const matching = (pattern: RegExp): Operation => takes('', (value) => pattern.test(asText(value)));
const anyOf = (value: Json | undefined): string[] => (Array.isArray(value) ? value : [value]).map(asText);

function indexIn(value: Json, item: Json = null): number {
  return Array.isArray(value) ? value.findIndex((each) => areEqual(each, item)) : asText(value).indexOf(asText(item));
}

function splitFromRight(value: Json, separator?: Json, count: Json = -1): Json {
  const reverse = (text: Json): string => [...asText(text)].reverse().join('');
  return split(reverse(value), separator ? reverse(separator) : null, count)
    .map(reverse)
    .reverse();
}

/** Unlike the filter, it starts a word after any punctuation. */
function title(value: Json): string {
  return debugText(wellFormed(value)).replace(/[^!-/:-@[-`{-~\p{White_Space}]+/gu, (word) => {
    const [first = '', ...rest] = word;
    return first.toUpperCase() + rest.map((character) => character.toLowerCase()).join('');
  });
}

/** The methods of Python's text, lists and maps that templates commonly call. */
export const methods: ReadonlyMap<string, Operation> = new Map<string, Operation>([
  ...[...mutatingMethods.keys()].map((name): [string, Operation] => [name, refusedChange]),
  ...Object.entries<Operation>({
    items: takes('', (value) => entriesOf(asMap(value))),
    keys: takes('', (value) => asList(asMap(value))),
    values: takes('', (value) => entriesOf(asMap(value)).map(([, item]) => item)),
    get: takes('key default', (value, key, fallback = null) => {
      const found = childOf(asMap(value), toText(key));
      return found === undefined ? fallback : found;
    }),
    capitalize: takes('', capitalize),
    title: takes('', title),
    copy: takes('', (value) => value),
    upper: takes('', (value) => asText(value).toUpperCase()),
    lower: takes('', (value) => asText(value).toLowerCase()),
    strip: takes('chars', (value, chars) => strip(value, chars, 'both')),
    lstrip: takes('chars', (value, chars) => strip(value, chars, 'start')),
    rstrip: takes('chars', (value, chars) => strip(value, chars, 'end')),
    removeprefix: takes('prefix', (value, text) => asText(value).replace(RegExp(`^${escapeRegex(text)}`), '')),
    removesuffix: takes('suffix', (value, text) => asText(value).replace(RegExp(`${escapeRegex(text)}$`), '')),
    split: takes('sep maxsplit', split),
    rsplit: takes('sep maxsplit', splitFromRight),
    splitlines: takes('', linesOf),
    replace: takes('old new count', replace),
    join: takes('items', (value, items) => joinChecked(asList(items), asText(value), toText)),
    format: { run: (value: Json, { positional, named }: Given) => formatBraces(asText(value), positional, named) },
    startswith: takes('prefix', (value, texts) => anyOf(texts).some((text) => asText(value).startsWith(text))),
    endswith: takes('suffix', (value, texts) => anyOf(texts).some((text) => asText(value).endsWith(text))),
    find: takes('text', indexIn),
    rfind: takes('text', (value, text) => asText(value).lastIndexOf(asText(text))),
    index: takes('item', (value, item) => {
      const index = indexIn(value, item);
      if (index < 0) throw new Error('The item is not there.');
      return index;
    }),
    count: takes('item', (value, item = null) =>
      Array.isArray(value)
        ? value.filter((each) => areEqual(each, item)).length
        : asText(value).split(asText(item)).length - 1,
    ),
    ljust: takes('width fill', (value, width, fill = ' ') => pad(asText(value), asNumber(width), '<', asText(fill))),
    rjust: takes('width fill', (value, width, fill = ' ') => pad(asText(value), asNumber(width), '>', asText(fill))),
    zfill: takes('width', (value, width) => pad(asText(value), asNumber(width), '=', '0')),
    isdigit: matching(/^\d+$/),
    isalpha: matching(/^\p{L}+$/u),
    isalnum: matching(/^[\p{L}\p{N}]+$/u),
  }),
]);

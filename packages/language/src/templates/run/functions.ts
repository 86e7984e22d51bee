import { limits } from '@trueup/shared/limits';
import { asWhole, equals, mapOf } from '../values/arithmetic.ts';
import {
  type CallArguments,
  Callable,
  describe,
  type Entry,
  entriesOfMap,
  itemsOf,
  Namespace,
  type Value,
} from '../values/objects.ts';

function byPosition({ positional, named }: CallArguments, most: number): Value[] {
  if (named.size > 0 || positional.length > most)
    throw new Error(`It takes at most ${most} arguments, and none by name.`);
  return positional;
}

function range(given: CallArguments): Value {
  const [first, second = null, stride = null] = byPosition(given, 3);
  const [start, end] = second === null ? [0, asWhole(first)] : [asWhole(first), asWhole(second)];
  const step = asWhole(stride ?? 1);
  if (step === 0) throw new Error("A range's step can't be 0.");
  if ((end - start) / step > limits.templateRangeItems) {
    throw new Error(`A range has at most ${limits.templateRangeItems} items.`);
  }
  const items: number[] = [];
  for (let at = start; (end - at) * step > 0; at += step) items.push(at);
  return items;
}

/** The entries of one map, if there is one, and then the arguments that have names. */
function entriesGiven({ positional, named }: CallArguments): Entry[] {
  const [map = null] = byPosition({ positional, named: new Map() }, 1);
  const entries = map === null ? [] : entriesOfMap(map);
  if (!entries) throw new Error(`It needs a map, not ${describe(map)}.`);
  // Of the keys `true` and `1`, only one is kept.
  return [...entries.filter(([key], at) => !equals(key, entries[at + 1]?.[0])), ...named];
}

function namespace(given: CallArguments): Value {
  const named = entriesGiven(given).filter((entry): entry is [string, Entry[1]] => typeof entry[0] === 'string');
  return new Namespace(new Map(named));
}

/** Gives a function that returns nothing the first time, and the separator from then on. */
function joiner(given: CallArguments): Value {
  const separator = (given.named.size > 0 ? mapOf([...given.named]) : byPosition(given, 1)[0]) ?? ', ';
  let calls = 0;
  return new Callable(() => (calls++ > 0 ? separator : ''), separator);
}

function cycler(given: CallArguments): Value {
  const [list = null] = byPosition(given, 1);
  const items = itemsOf(list);
  if (items.length === 0) throw new Error('It needs a list with at least one item.');
  let calls = 0;
  return mapOf([['next', new Callable(() => items[calls++ % items.length] ?? null, list)]]);
}

function dict(given: CallArguments): Value {
  return mapOf(entriesGiven(given));
}

export const functions: ReadonlyMap<string, Callable> = new Map(
  Object.entries({ range, dict, namespace, joiner, cycler }).map(([name, call]) => [name, new Callable(call)]),
);

/** A file that reads one of these names, and doesn't define it, means the site's var, even if its includer defines it. */
export const documentedFunctions = ['range', 'dict', 'namespace'];

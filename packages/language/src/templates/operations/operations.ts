import type { Json } from '@trueup/shared/json';
import { asList, asText, isTruthy } from '../values/data.ts';
import { checkLength, noteKept, noteWork, shallowBytes, slotBytes } from '../values/size.ts';
import { costOf } from './costs.ts';
import { addressFilters } from './filters/addresses.ts';
import { choiceFilters } from './filters/choices.ts';
import { formatFilters } from './filters/formats.ts';
import { attributeOf, listFilters } from './filters/lists.ts';
import { mapFilters } from './filters/maps.ts';
import { numberFilters } from './filters/numbers.ts';
import { regexFilters } from './filters/regex.ts';
import { textFilters } from './filters/text.ts';
import { methods } from './methods.ts';
import { bind, defined, type Given, type Maybe, type Operation, Undefined } from './operation.ts';
import { operators } from './operators.ts';
import { predicates } from './predicates.ts';

type Kind = 'filter' | 'test' | 'method' | 'operator';

function itemsOf(value: Maybe | Maybe[]): Maybe[] {
  return Array.isArray(value) ? value : asList(defined(value));
}

/** Applies the filter or test that the first argument names to an item. */
function namedIn(
  kind: Kind,
  { positional: [name = null, ...positional], named }: Given<Maybe>,
): (item: Maybe) => Maybe {
  const operation = operationFor(kind, asText(defined(name)));
  return (item) => {
    const result = operation(item, { positional, named });
    return result instanceof Undefined ? result : defined(result);
  };
}

const map: Operation = {
  lenient: 'items',
  run(value, given) {
    if (given.positional.length > 0) return itemsOf(value).map(namedIn('filter', given));
    const [attribute = null, fallback] = bind(['attribute', 'default'], given);
    return itemsOf(value).map((item) => {
      const found = attributeOf(item, defined(attribute));
      return found instanceof Undefined && fallback !== undefined ? fallback : found;
    });
  },
};

function selection(keep: boolean, byAttribute: boolean): Operation {
  return {
    lenient: 'items',
    run(value, { positional, named }) {
      const rest = positional.slice(byAttribute ? 1 : 0);
      const test = rest.length > 0 ? namedIn('test', { positional: rest, named }) : (item: Maybe): Maybe => item;
      const subject = (item: Maybe): Maybe => (byAttribute ? attributeOf(item, defined(positional[0] ?? null)) : item);
      return itemsOf(value).filter((item) => isTruthy(defined(test(subject(item)))) === keep);
    },
  };
}

const tables: Record<Kind, ReadonlyMap<string, Operation>> = {
  filter: new Map(
    Object.entries({
      ...addressFilters,
      ...choiceFilters,
      ...formatFilters,
      ...listFilters,
      ...mapFilters,
      ...numberFilters,
      ...regexFilters,
      ...textFilters,
      version_compare: predicates.version as Operation,
      map,
      select: selection(true, false),
      reject: selection(false, false),
      selectattr: selection(true, true),
      rejectattr: selection(false, true),
    }),
  ),
  test: new Map(Object.entries(predicates)),
  method: methods,
  operator: new Map(Object.entries(operators)),
};

export function operationNames(kind: Kind): string[] {
  return [...tables[kind].keys()];
}

/** The operation as a function that checks what it is given, and counts against the render's limits. */
export function operationFor(
  kind: Kind,
  name: string,
): (value: Maybe | Maybe[], given: Given<Maybe>) => Maybe | Maybe[] {
  const operation = tables[kind].get(name);
  if (!operation) throw new Error(`There is no ${kind} "${name}".`);
  const cost = costOf(name);
  return (value, given) => {
    checkLength(value);
    if (operation.lenient !== 'value') {
      if (!operation.lenient) defined(value);
      defined(given.positional);
      defined([...given.named.values()]);
    }
    noteWork(4 * slotBytes + cost * shallowBytes(value));
    const result = operation.run(value as Json, given as Given);
    if (result !== value) noteKept(shallowBytes(result) + (typeof result === 'object' ? shallowBytes(value) / 4 : 0));
    return result;
  };
}

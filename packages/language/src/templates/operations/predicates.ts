import { isJsonObject, type Json } from '@trueup/shared/json';
import { areEqual, asList, asNumber, asText, compareValues, identityOf, isTruthy, toText } from '../values/data.ts';
import { compileRegex } from './filters/regex.ts';
import { type Operation, type Operations, takes, Undefined } from './operation.ts';
import { compareVersions } from './versions.ts';

const orderings: [names: string[], holds: (order: number) => boolean][] = [
  [['<', 'lt', 'lessthan'], (order) => order < 0],
  [['<=', 'le'], (order) => order <= 0],
  [['>', 'gt', 'greaterthan'], (order) => order > 0],
  [['>=', 'ge'], (order) => order >= 0],
];
const versionOperators: typeof orderings = [
  ...orderings,
  [['==', '=', 'eq'], (order) => order === 0],
  [['!=', '<>', 'ne'], (order) => order !== 0],
];

const is = (holds: (value: Json) => boolean): Operation => takes('', holds);
const equal = takes('other', (value, other = null) => areEqual(value, other));
const unequal = takes('other', (value, other = null) => !areEqual(value, other));
const iterable = is((value) => typeof value === 'string' || (typeof value === 'object' && value !== null));

const version = takes('version operator strict version_type', (value, other, operator = 'eq', _strict, scheme) => {
  const holds = versionOperators.find(([names]) => names.includes(asText(operator)))?.[1];
  if (!holds) throw new Error(`It has no operator "${operator}". Use <, <=, ==, !=, >= or >.`);
  return holds(compareVersions(asText(value), asText(other), toText(scheme)));
});

function contains(value: Json, item: Json = null): boolean {
  if (isJsonObject(value)) return Object.hasOwn(value, toText(item));
  return typeof value === 'string' ? value.includes(asText(item)) : asList(value).some((each) => areEqual(each, item));
}

function isSubset(value: Json = null, other: Json = null): boolean {
  const all = new Set(asList(other).map(identityOf));
  return asList(value).every((item) => all.has(identityOf(item)));
}

const finds = (anchored: boolean): Operation =>
  takes('pattern ignorecase multiline', (value, pattern, ignoreCase, multiline) =>
    compileRegex(pattern, ignoreCase, multiline, anchored ? 'y' : '').test(asText(value)),
  );

/** Jinja's tests: what follows `is`. */
export const predicates: Operations = {
  defined: { lenient: 'value', run: (value) => !(value instanceof Undefined) },
  undefined: { lenient: 'value', run: (value) => value instanceof Undefined },
  none: is((value) => value === null),
  true: is((value) => value === true),
  false: is((value) => value === false),
  truthy: is(isTruthy),
  falsy: is((value) => !isTruthy(value)),
  boolean: is((value) => typeof value === 'boolean'),
  string: is((value) => typeof value === 'string'),
  number: is((value) => typeof value === 'number'),
  integer: is(Number.isInteger),
  float: is((value) => typeof value === 'number' && !Number.isInteger(value)),
  mapping: is(isJsonObject),
  iterable,
  sequence: iterable,
  lower: is((value) => asText(value) === asText(value).toLowerCase()),
  upper: is((value) => asText(value) === asText(value).toUpperCase()),
  even: is((value) => asNumber(value) % 2 === 0),
  odd: is((value) => Math.abs(asNumber(value) % 2) === 1),
  divisibleby: takes('num', (value, divisor) => asNumber(value) % asNumber(divisor) === 0),
  ...Object.fromEntries(['==', 'eq', 'equalto', 'sameas'].map((name) => [name, equal])),
  '!=': unequal,
  ne: unequal,
  ...Object.fromEntries(
    orderings.flatMap(([names, holds]) =>
      names.map((name) => [name, takes('other', (value, other = null) => holds(compareValues(value, other)))]),
    ),
  ),
  in: takes('seq', (value, list = null) => contains(list, value)),
  contains: takes('item', contains),
  subset: takes('other', isSubset),
  superset: takes('other', (value, other) => isSubset(other, value)),
  any: is((value) => asList(value).some(isTruthy)),
  all: is((value) => asList(value).every(isTruthy)),
  match: finds(true),
  search: finds(false),
  regex: finds(false),
  version,
  version_compare: version,
};

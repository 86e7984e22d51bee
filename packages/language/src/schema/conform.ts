// This folder checks values against schemas. People write `mode: 644` or `enforce: no`, so a `Conformer` first converts a
// value to the form that its schema asks for, and then words each fault for the person who wrote it. Parsing uses that on
// the site's own keys (`site-schema.ts`) and on literal resources. Rendering uses it again on what templates give.
import { posix } from 'node:path';
import { messageOf } from '@trueup/shared/errors';
import { canonicalJson, isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { alternatives, describeValue, nearestName, quote, suggest } from '../site/wording.ts';

/** The part of JSON Schema that decides how a value is normalised and how its error is worded. */
export interface Schema {
  type?: string | string[];
  enum?: Json[];
  const?: Json;
  default?: Json;
  anyOf?: Schema[];
  oneOf?: Schema[];
  pattern?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: Record<string, Schema>;
  required?: string[];
  patternProperties?: Record<string, Schema>;
  propertyNames?: Schema;
  additionalProperties?: boolean | Schema;
  description?: string;
  'x-kind'?: string;
  'x-expected'?: string;
}

export interface Fault {
  /** The keys and list positions that lead to it. */
  path: string[];
  /** Goes after the name of the thing: `needs "target".` */
  sentence: string;
  /** The same without the value, for one that may be secret. */
  discreet: string;
}

const booleans = new Map([
  ...['true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', 'no', 'off'].map((word) => [word, false] as const),
]);

export function booleanOf(text: string): boolean | undefined {
  return booleans.get(text.toLowerCase());
}

const patterns = new WeakMap<Schema, RegExp>();

function fitsPattern(schema: Schema, text: string): boolean {
  if (schema.pattern === undefined) return true;
  const pattern = patterns.get(schema) ?? new RegExp(schema.pattern, 'u');
  patterns.set(schema, pattern);
  return pattern.test(text);
}

const defaults = new WeakMap<Schema, [string, Json][]>();

function defaultsOf(schema: Schema): [string, Json][] {
  const known =
    defaults.get(schema) ??
    Object.entries(schema.properties ?? {}).flatMap(([key, inner]): [string, Json][] =>
      inner.default === undefined ? [] : [[key, inner.default]],
    );
  defaults.set(schema, known);
  return known;
}

function branchesOf(schema: Schema): Schema[] | undefined {
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  return schema.type === undefined ? (schema.anyOf ?? schema.oneOf) : undefined;
}

function choicesOf(schema: Schema): Json[] | undefined {
  return schema.const === undefined ? schema.enum : [schema.const];
}

function bounds(least: number | undefined, most: number | undefined, unit = ''): string {
  if (least !== undefined && most !== undefined) return ` ${unit ? 'of' : 'from'} ${least} to ${most}${unit}`;
  if (least !== undefined) return ` of at least ${least}${least === 1 ? unit.slice(0, -1) : unit}`;
  return most === undefined ? '' : ` of at most ${most}${unit}`;
}

function expected(schema: Schema): string {
  if (schema['x-expected'] !== undefined) return schema['x-expected'];
  const options = choicesOf(schema)?.map(describeValue) ?? branchesOf(schema)?.map(expected);
  if (options) return alternatives(options);
  switch (schema.type) {
    case 'string':
      if (schema.pattern !== undefined) return `text that matches ${schema.pattern}`;
      return `text${bounds(schema.minLength, schema.maxLength, ' characters')}`;
    case 'integer':
    case 'number':
      return `${schema.type === 'integer' ? 'a whole number' : 'a number'}${bounds(schema.minimum, schema.maximum)}`;
    case 'boolean':
      return 'true or false';
    case 'array':
      return `a list${bounds(schema.minItems, schema.maxItems, ' items')}`;
    default:
      return schema.type === 'null' ? 'null' : 'a map';
  }
}

function within(number: number, least = Number.NEGATIVE_INFINITY, most = Number.POSITIVE_INFINITY): boolean {
  return number >= least && number <= most;
}

function normalisedText(kind: string | undefined, text: string): string {
  if (kind === 'path' && text.startsWith('/')) return posix.normalize(text).replace(/(?<=.)\/$/, '');
  if (kind !== 'mode') return text;
  const digits = /^(?:0o|0)?([0-7]{3,4}|0)$/.exec(text)?.[1];
  return digits?.padStart(4, '0') ?? text;
}

function scalarAs(schema: Schema, value: boolean | number | string): Json | undefined {
  if (schema.type === 'string') {
    const text = normalisedText(schema['x-kind'], String(value));
    return within(text.length, schema.minLength, schema.maxLength) && fitsPattern(schema, text) ? text : undefined;
  }
  if (schema.type === 'boolean') return booleanOf(String(value));
  if (schema.type !== 'integer' && schema.type !== 'number') return undefined;
  const number = typeof value === 'number' || /^[+-]?\d+(\.\d+)?$/.test(String(value)) ? Number(value) : Number.NaN;
  if (schema.type === 'integer' && !Number.isSafeInteger(number)) return undefined;
  return Number.isFinite(number) && within(number, schema.minimum, schema.maximum) ? number : undefined;
}

function hasType({ type }: Schema, value: Json): boolean {
  if (Array.isArray(value)) return type === 'array';
  if (value === null) return type === 'null';
  return type === typeof value || (type === 'integer' && typeof value === 'number');
}

/** Brings values to the form that their schema asks for, and notes those that can't be. */
export class Conformer {
  readonly faults: Fault[] = [];

  value(schema: Schema, value: Json, path: string[]): Json {
    const choices = choicesOf(schema);
    if (choices) return this.choice(schema, choices, value, path);
    const branches = branchesOf(schema);
    if (branches) return this.union(schema, branches, value, path);
    if (schema.type === undefined || (schema.type === 'null' && value === null)) return value;
    if (schema.type === 'array') return this.list(schema, value, path);
    if (schema.type === 'object' && isJsonObject(value)) return this.map(schema, value, path);
    const scalar = typeof value === 'object' ? undefined : scalarAs(schema, value);
    if (scalar === undefined) return this.mismatch(schema, value, path);
    if (schema['x-kind'] === 'regex') this.regularExpression(String(scalar), path);
    return scalar;
  }

  /** `deferred` names keys that are given, but whose values aren't known yet. */
  map(schema: Schema, given: JsonObject, path: string[], deferred: string[] = []): JsonObject {
    const entries: [string, Json][] = [];
    for (const key of [...Object.keys(given), ...deferred].sort()) {
      const inner = this.schemaOfKey(schema, key, path);
      const value = Object.hasOwn(given, key) ? given[key] : undefined;
      const isLeftOut = value === undefined || (value === null && Object.hasOwn(schema.properties ?? {}, key));
      if (inner && !isLeftOut) entries.push([key, this.value(inner, value, [...path, key])]);
    }
    const result = Object.fromEntries(entries);
    const isMissing = (key: string): boolean => !Object.hasOwn(result, key) && !deferred.includes(key);
    for (const [key, value] of defaultsOf(schema)) if (isMissing(key)) result[key] = value;
    for (const key of schema.required?.filter(isMissing) ?? []) {
      this.fault(path, `needs ${quote([...path, key].join('.'))}.`);
    }
    return result;
  }

  private schemaOfKey(schema: Schema, key: string, path: string[]): Schema | undefined {
    const { properties = {}, patternProperties = {}, additionalProperties = true, propertyNames } = schema;
    // A custom schema may forbid a key with `false`.
    if (Object.hasOwn(properties, key)) return properties[key] || {};
    if (propertyNames && !fitsPattern(propertyNames, key)) {
      this.mismatch(propertyNames, key, [...path, key]);
      return undefined;
    }
    const matching = Object.entries(patternProperties).find(([pattern]) => new RegExp(pattern, 'u').test(key));
    if (matching) return matching[1];
    if (additionalProperties !== false) return additionalProperties === true ? {} : additionalProperties;
    const field = [...path, key];
    this.fault(field, `has no field ${quote(field.join('.'))}.${suggest(key, Object.keys(properties))}`);
    return undefined;
  }

  private choice(schema: Schema, choices: Json[], value: Json, path: string[]): Json {
    if (choices.includes(value)) return value;
    const same = choices.find((choice) => canonicalJson(choice) === canonicalJson(value));
    if (same !== undefined) return same;
    if (typeof value === 'object') return this.mismatch(schema, value, path);
    const text = String(value);
    const alike = choices.find((each) => typeof each !== 'object' && (`${each}` === text || each === booleanOf(text)));
    if (alike !== undefined) return alike;
    const nearest = nearestName(text, choices.map(String));
    return this.mismatch(schema, value, path, nearest === undefined ? '' : ` Did you mean ${quote(nearest)}?`);
  }

  /** Branches of the value's own type go first, so that nothing is converted without need. */
  private union(schema: Schema, branches: Schema[], value: Json, path: string[]): Json {
    const own = branches.filter((branch) => hasType(branch, value));
    for (const branch of [...own, ...branches.filter((each) => !own.includes(each))]) {
      const trial = new Conformer();
      const result = trial.value(branch, value, path);
      if (trial.faults.length === 0) return result;
    }
    const [only] = own;
    const isInside = only && own.length === 1 && typeof value === 'object' && Object.keys(value ?? {}).length > 0;
    return isInside ? this.value(only, value, path) : this.mismatch(schema, value, path);
  }

  private list(schema: Schema, value: Json, path: string[]): Json {
    const item = schema.items ?? {};
    if (!Array.isArray(value)) {
      const takesOne = schema['x-kind'] === 'one-or-more' && value !== null;
      return takesOne ? [this.value(item, value, path)] : this.mismatch(schema, value, path);
    }
    if (!within(value.length, schema.minItems, schema.maxItems)) return this.mismatch(schema, value, path);
    const items = value.map((each, index) => this.value(item, each, [...path, String(index)]));
    if (schema.uniqueItems && new Set(items.map(canonicalJson)).size < items.length) {
      this.fault(path, `has an item twice in ${quote(path.join('.'))}. Keep one.`);
    }
    return items;
  }

  private regularExpression(source: string, path: string[]): void {
    try {
      new RegExp(source);
    } catch (error) {
      const cause = messageOf(error).split(': ').at(-1)?.toLowerCase();
      this.mismatch({ 'x-expected': 'a regular expression' }, source, path, ` The fault: ${cause}.`);
    }
  }

  private mismatch(schema: Schema, value: Json, path: string[], hint = ''): Json {
    const isLong = typeof value === 'string' && !within(value.length, 0, schema.maxLength);
    const wanted = isLong ? `at most ${schema.maxLength} characters` : expected(schema);
    const need = `needs ${wanted} for ${quote(path.join('.'))}`;
    this.faults.push({ path, sentence: `${need}, not ${describeValue(value)}.${hint}`, discreet: `${need}.` });
    return value;
  }

  private fault(path: string[], sentence: string): void {
    this.faults.push({ path, sentence, discreet: sentence });
  }
}

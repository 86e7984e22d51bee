// The values that exist only while a template runs. Filters, tests and printing see each as the JSON of `toData`.
import { isJsonObject, type Json } from '@trueup/shared/json';
import { inLoopOrder, isTruthy, kindOf, wholeNumber } from './data.ts';
import { type SizeAndDepth, sizeOf, slotBytes, withinValueLimits } from './size.ts';

/** A JSON list or map holds only JSON, so passing one to a filter costs nothing. */
export type Value = Json | RuntimeObject;
export type Entry = [key: Value, value: Value | undefined];

export abstract class RuntimeObject {
  /** The keys and values that it has as a map, in the order of a loop over it. */
  entries(): Entry[] {
    return [];
  }

  get(key: string): Value | undefined {
    return this.entries().find(([each]) => each === key)?.[1];
  }

  /** All that it keeps alive. */
  references(): (Value | undefined)[] {
    return this.entries().flat();
  }
}

/** What a double alone can't tell: a whole number past 2^53 as a bigint, or a float such as `2.0`. */
export class TypedNumber extends RuntimeObject {
  constructor(readonly value: number | bigint) {
    super();
  }
}

/** A list with an item that is not JSON. */
export class MixedList extends RuntimeObject {
  constructor(readonly items: Value[]) {
    super();
  }

  override references(): Value[] {
    return this.items;
  }
}

/** A map with a key that is not text, or a value that is not JSON. An imported template's names are one too. */
export class MixedMap extends RuntimeObject {
  private byKey: Map<Value, Value | undefined> | undefined;

  constructor(private readonly sorted: Entry[]) {
    super();
  }

  override get(key: string): Value | undefined {
    this.byKey ??= new Map(this.sorted);
    return this.byKey.get(key);
  }

  override entries(): Entry[] {
    return this.sorted;
  }
}

export class Namespace extends RuntimeObject {
  constructor(readonly names: Map<string, Value | undefined>) {
    super();
  }

  override entries(): Entry[] {
    return inLoopOrder([...this.names]);
  }

  override get(key: string): Value | undefined {
    return this.names.get(key);
  }
}

/** The copy that `set` made for a name which `append` or its kind changes. Whoever reads it gets a copy in turn. */
export class OwnCopy extends RuntimeObject {
  constructor(
    readonly data: Json,
    /** Unset for a name that only shows a part of another's copy. */
    readonly isMutable: boolean,
  ) {
    super();
  }
}

export interface CallArguments {
  positional: Value[];
  named: Map<string, Value>;
}

/** A macro, or a function. Only a macro has attributes, and so can be used as a map. */
export class Callable extends RuntimeObject {
  constructor(
    readonly call: (given: CallArguments) => Value,
    private readonly captured: Value = null,
    private readonly attributes?: Entry[],
  ) {
    super();
  }

  override entries(): Entry[] {
    if (this.attributes) return this.attributes;
    throw new Error('A function is no value. Call it with (…), or give the var of that name another name.');
  }

  override get(key: string): Value | undefined {
    return this.attributes && super.get(key);
  }

  override references(): Value[] {
    return [this.captured];
  }
}

const loopAttributes = new Map<string, (loop: Loop) => Value | undefined>([
  ['index0', ({ index }) => index],
  ['index', ({ index }) => index + 1],
  ['length', ({ length }) => length],
  ['revindex', ({ index, length }) => length && length - index],
  ['revindex0', ({ index, length }) => length && Math.max(0, length - index - 1)],
  ['first', ({ index }) => index === 0],
  ['last', ({ index, length }) => index + 1 === length],
  ['depth', ({ depth }) => depth + 1],
  ['depth0', ({ depth }) => depth],
  ['previtem', ({ index, items }) => items[index - 1]],
  ['nextitem', ({ index, items }) => items[index + 1]],
]);

export class Loop extends RuntimeObject {
  index = 0;
  /** The arguments of the last `loop.changed(…)`. */
  lastChanged: Value | undefined;

  constructor(
    readonly items: Value[],
    /** A loop over text doesn't know its length. */
    readonly length: number | undefined,
    readonly depth: number,
    /** Runs a `recursive` loop over another list. */
    readonly recurse: ((list: Value, isFirstOperand: boolean) => void) | undefined,
  ) {
    super();
  }

  override entries(): Entry[] {
    return [...loopAttributes].map(([key, read]) => [key, read(this)]);
  }

  override get(key: string): Value | undefined {
    return loopAttributes.get(key)?.(this);
  }

  override references(): (Value | undefined)[] {
    return [...this.items, this.lastChanged];
  }
}

export function isData(value: Value | undefined): value is Json {
  return value !== undefined && !(value instanceof RuntimeObject);
}

export function listOf(items: Value[]): Value {
  return items.every(isData) ? items : new MixedList(items);
}

export function itemsOfList(value: Value | undefined): Value[] | undefined {
  return value instanceof MixedList ? value.items : Array.isArray(value) ? value : undefined;
}

export function entriesOfMap(value: Value | undefined): Entry[] | undefined {
  if (isData(value)) {
    return isJsonObject(value) ? inLoopOrder(Object.entries(value)) : undefined;
  }
  return value instanceof MixedList || value instanceof TypedNumber ? undefined : value?.entries();
}

/** What a loop over the value sees. */
export function itemsOf(value: Value): Value[] {
  if (value === null || typeof value === 'string') return [...(value ?? '')];
  const items = itemsOfList(value) ?? entriesOfMap(value)?.map(([key]) => key);
  if (!items) throw new Error(`A loop needs a list, a map or text, not ${describe(value)}.`);
  return items;
}

/** Only a map has attributes, so `"0"` is no index of a list here. */
export function attribute(value: Value | undefined, key: string): Value | undefined {
  if (value instanceof RuntimeObject) return value.get(key);
  return isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

export function isTrue(value: Value): boolean {
  if (isData(value)) return isTruthy(value) || Number.isNaN(value);
  if (value instanceof TypedNumber) return Boolean(value.value);
  if (value instanceof Namespace) return value.names.size > 0;
  return value instanceof MixedList || value instanceof Callable || value.entries().length > 0;
}

export function describe(value: Value | undefined): string {
  if (!(value instanceof RuntimeObject)) return kindOf(value);
  return value instanceof TypedNumber ? 'a number' : value instanceof MixedList ? 'a list' : 'a map';
}

/** Unlike `structuredClone`, it doesn't let two places share one list. */
export function copyOf(value: Json): Json {
  return typeof value === 'string' ? value : JSON.parse(JSON.stringify(value));
}

/** It stops at the limits of a value, since a namespace can hold itself. */
export function toData(value: Value | undefined, depth = 0, total: SizeAndDepth = { bytes: 0, depth: 0 }): Json {
  if (depth === 0 && isData(value)) return value;
  total.bytes += slotBytes + (isData(value) ? sizeOf(value).bytes : 0);
  total.depth = depth;
  withinValueLimits(total);
  if (!(value instanceof RuntimeObject)) return value ?? null;
  if (value instanceof TypedNumber) return typeof value.value === 'bigint' ? wholeNumber(value.value) : value.value;
  if (value instanceof OwnCopy) return toData(copyOf(value.data), depth + 1, total);
  const convert = (inner: Value | undefined): Json => toData(inner, depth + 1, total);
  if (value instanceof MixedList) return value.items.map(convert);
  return Object.fromEntries(value.entries().map(([key, item]) => [String(convert(key) ?? undefined), convert(item)]));
}

import type { Json } from '@trueup/shared/json';
import type { Failure } from '../scope.ts';
import { noteWork } from '../values/size.ts';

/** Stands where a value is missing. Only an operation that says so is given one; to any other, it is an error. */
export class Undefined {
  constructor(readonly failure: Failure) {}
}

export type Maybe = Json | Undefined;

export interface Given<Value = Json> {
  positional: Value[];
  named: ReadonlyMap<string, Value>;
}

/** A filter, a test or a method. It throws an Error with a sentence when its input is wrong. */
export type Operation =
  | { lenient?: undefined; run(value: Json, given: Given): Maybe }
  /** `value`: its input and arguments may be undefined. `items`: the items of its input may be. */
  | { lenient: 'value' | 'items'; run(value: Maybe | Maybe[], given: Given<Maybe>): Maybe | Maybe[] };

export type Operations = Record<string, Operation>;

/** Arguments by position or by name, in the order of `names`. */
export function bind<Value>(names: readonly string[], { positional, named }: Given<Value>): (Value | undefined)[] {
  if (positional.length > names.length) throw new Error(`It takes at most ${names.length} arguments.`);
  for (const name of named.keys()) {
    if (!names.includes(name))
      throw new Error(`It has no argument "${name}". It takes: ${names.join(', ') || 'none'}.`);
  }
  return names.map((name, index) => (index < positional.length ? positional[index] : named.get(name)));
}

/** `names` has a space between each two. */
export function takes(names: string, run: (value: Json, ...args: (Json | undefined)[]) => Maybe): Operation {
  const list = names.split(' ').filter(Boolean);
  return { run: (value: Json, given: Given) => run(value, ...bind(list, given)) };
}

/** Any number of arguments by position, then those of `names` by name. */
export function takesMany(
  names: string,
  run: (value: Json, many: Json[], ...args: (Json | undefined)[]) => Maybe,
): Operation {
  const list = names.split(' ').filter(Boolean);
  return {
    run: (value: Json, { positional, named }: Given) =>
      run(value, positional, ...bind(list, { positional: [], named })),
  };
}

export function missing(message: string): Undefined {
  return new Undefined({ kind: 'undefined', message });
}

/** Carries an undefined value out of an operation that can't go on with it. */
export class UndefinedUse extends Error {
  constructor(readonly value: Undefined) {
    super(value.failure.message);
  }
}

export function defined(value: Maybe | Maybe[]): Json {
  if (Array.isArray(value)) noteWork(value.length * 2);
  const hole = Array.isArray(value) ? value.find((item) => item instanceof Undefined) : value;
  if (hole instanceof Undefined) throw new UndefinedUse(hole);
  return value as Json;
}

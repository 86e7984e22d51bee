// The operators that tell whole numbers from floats, and the equality and order of values.

import { compareCodePoints, sortedBy } from './data.ts';
import {
  describe,
  type Entry,
  entriesOfMap,
  isData,
  itemsOfList,
  listOf,
  MixedMap,
  TypedNumber,
  type Value,
} from './objects.ts';
import type { Powers } from './power.ts';
import { checkBytes, slotBytes } from './size.ts';

const wholeBits = 128;

export function float(value: number): Value {
  return Number.isSafeInteger(value) ? new TypedNumber(value) : value;
}

export function whole(value: bigint): Value {
  return Number.isSafeInteger(Number(value)) ? Number(value) : new TypedNumber(value);
}

/** A bigint for a whole number or a boolean, and a number for a float. */
function numberIn(value: Value | undefined): number | bigint | undefined {
  if (value instanceof TypedNumber) return value.value;
  if (typeof value === 'boolean' || Number.isSafeInteger(value)) return BigInt(value as boolean | number);
  return typeof value === 'number' ? value : undefined;
}

/** For a count or a bound, `2.0` is as good as `2`. */
export function asWhole(value: Value | undefined): number {
  const number = Number(numberIn(value));
  if (!Number.isSafeInteger(number)) throw new Error(`It needs a whole number, not ${describe(value)}.`);
  return number;
}

function tooLarge(): Error {
  return new Error(`A whole number has at most ${wholeBits} bits.`);
}

function wholePower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) throw new Error("A whole number's exponent can't be negative. Write the number as 2.0.");
  if (exponent > (base * base > 1n ? wholeBits : 2 ** 32)) throw tooLarge();
  return base ** exponent;
}

/** `//` leaves a remainder that is never negative, so `7 // -2` is -3. */
function wholeQuotient(a: bigint, b: bigint): bigint {
  if (b === 0n) throw new Error("It can't divide by zero.");
  return a / b - (a % b >= 0n ? 0n : b > 0n ? 1n : -1n);
}

const calculations: Record<
  string,
  { floats(a: number, b: number, powers: Powers): number; wholes?(a: bigint, b: bigint): bigint } | undefined
> = {
  '+': { floats: (a, b) => a + b, wholes: (a, b) => a + b },
  '-': { floats: (a, b) => a - b, wholes: (a, b) => a - b },
  '*': { floats: (a, b) => a * b, wholes: (a, b) => a * b },
  '/': { floats: (a, b) => a / b },
  '//': { floats: (a, b) => Math.trunc(a / b) - (a % b < 0 ? Math.sign(b) : 0), wholes: wholeQuotient },
  '**': { floats: (a, b, powers) => powers.of(a, b), wholes: wholePower },
};

function concatenate(left: Value, right: Value): Value | undefined {
  if (typeof left === 'string' && typeof right === 'string') {
    checkBytes(left.length + right.length);
    return left + right;
  }
  const [first, second] = [itemsOfList(left), itemsOfList(right)];
  if (!first || !second) return undefined;
  checkBytes((first.length + second.length) * slotBytes);
  return listOf(first.concat(second));
}

function repeat(value: Value, times: Value): Value | undefined {
  const items = typeof value === 'string' ? value : itemsOfList(value);
  if (items === undefined || numberIn(times) === undefined) return undefined;
  const count = asWhole(times);
  if (count < 0) throw new Error("It can't repeat something fewer than 0 times.");
  const length = items.length * count;
  checkBytes(typeof items === 'string' ? length : length * slotBytes);
  if (typeof items === 'string') return items.repeat(count);
  return listOf(Array.from({ length }, (_, index) => items[index % items.length] ?? null));
}

export function calculate(operator: string, left: Value, right: Value, powers: Powers): Value {
  const [a, b, calculation] = [numberIn(left), numberIn(right), calculations[operator]];
  if (a !== undefined && b !== undefined && calculation) {
    if (typeof a === 'number' || typeof b === 'number' || !calculation.wholes) {
      return float(calculation.floats(Number(a), Number(b), powers));
    }
    const result = calculation.wholes(a, b);
    if (BigInt.asIntN(wholeBits, result) !== result) throw tooLarge();
    return whole(result);
  }
  const result =
    operator === '+'
      ? concatenate(left, right)
      : operator === '*'
        ? (repeat(left, right) ?? repeat(right, left))
        : undefined;
  if (result !== undefined) return result;
  throw new Error(`"${operator}" got unsupported types: ${describe(left)} and ${describe(right)}.`);
}

export function negate(value: Value): Value {
  const number = typeof value === 'boolean' ? undefined : numberIn(value);
  if (number === undefined) throw new Error(`"-" needs a number, not ${describe(value)}.`);
  return typeof number === 'bigint' ? whole(-number) : float(-number);
}

/** As in Python, `true == 1` and `1 == 1.0`. */
export function equals(left: Value | undefined, right: Value | undefined): boolean {
  if (left === right) return true;
  const [a, b] = [numberIn(left), numberIn(right)];
  if (a !== undefined && b !== undefined) return a <= b && a >= b;
  if (typeof left !== 'object' || typeof right !== 'object') return false;
  const [first, second] = [itemsOfList(left), itemsOfList(right)];
  if (first && second) return first.length === second.length && first.every((item, at) => equals(item, second[at]));
  const [these, those] = [entriesOfMap(left), entriesOfMap(right)];
  if (!these || these.length !== those?.length) return false;
  return these.every(([key, item], at) => compare(key, those[at]?.[0]) === 0 && equals(item, those[at]?.[1]));
}

const kindOrder = ['none', 'a boolean', 'a number', 'text', 'a list', 'a map'];

/** Orders any two values: first by kind, and then within it. It is the order of a map's keys. */
export function compare(left: Value | undefined, right: Value | undefined): number {
  if (typeof left === 'string' && typeof right === 'string') return compareCodePoints(left, right);
  const byKind = kindOrder.indexOf(describe(left)) - kindOrder.indexOf(describe(right));
  if (byKind !== 0) return byKind;
  const [a, b] = [numberIn(left), numberIn(right)];
  if (a !== undefined && b !== undefined) return a < b ? -1 : a > b ? 1 : 0;
  const [first = [], second = []] = [left, right].map((each) => itemsOfList(each) ?? entriesOfMap(each)?.flat());
  for (let at = 0; at < Math.min(first.length, second.length); at++) {
    const order = compare(first[at], second[at]);
    if (order !== 0) return order;
  }
  return first.length - second.length;
}

/** Of equal keys, the first stays, with the last value. */
export function mapOf(entries: Entry[]): Value {
  const sorted: Entry[] = [];
  for (const [key, value] of sortedBy([...entries], ([a], [b]) => compare(a, b))) {
    const last = sorted.at(-1);
    if (last && compare(last[0], key) === 0) last[1] = value;
    else sorted.push([key, value]);
  }
  const isJson = sorted.every(([key, value]) => typeof key === 'string' && isData(value));
  return isJson ? Object.fromEntries(sorted) : new MixedMap(sorted);
}

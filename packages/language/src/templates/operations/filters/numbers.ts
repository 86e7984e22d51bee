import type { Json } from '@trueup/shared/json';
import { asNumber, asText, isTruthy, toText } from '../../values/data.ts';
import { type Operations, takes } from '../operation.ts';

function toNumber(value: Json): number | undefined {
  if (typeof value === 'number' || typeof value === 'boolean') return Number(value);
  return typeof value === 'string' && /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i.test(value)
    ? Number(value)
    : undefined;
}

function toInteger(value: Json, fallback: Json = 0, base: Json = 10): Json {
  const number =
    base === 10 || typeof value !== 'string'
      ? toNumber(value)
      : Number.parseInt(value.replace(base === 16 ? /^0x/i : /^0[ob]/i, ''), asNumber(base));
  if (number === undefined || Number.isNaN(number)) return fallback;
  if (Math.abs(number) > Number.MAX_SAFE_INTEGER) throw new Error('It would lose its last digits. Keep it as text.');
  return Math.trunc(number) + 0;
}

/** As in Python, a half goes to the even neighbour. */
function roundToEven(value: number): number {
  return Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

const roundings = new Map(Object.entries({ common: roundToEven, ceil: Math.ceil, floor: Math.floor }));
const unitPrefixes = 'BKMGTPE';

export const numberFilters: Operations = {
  int: takes('default base', toInteger),
  float: takes('default', (value, fallback = 0) => toNumber(value) ?? fallback),
  abs: takes('', (value) => Math.abs(asNumber(value))),
  pow: takes('exponent', (value, exponent) => asNumber(value) ** asNumber(exponent)),
  round: takes('precision method', (value, precision = 0, method = 'common') => {
    const round = roundings.get(asText(method));
    if (!round) throw new Error('Its method is common, ceil or floor.');
    const [number, digits] = [asNumber(value), asNumber(precision)];
    // Scaling can turn 2.675, which is a little less than that, into an exact half.
    const isExact = digits <= 0 || Number.isInteger(number * 2 ** (digits + 1));
    return method === 'common' && !isExact
      ? Number(number.toFixed(digits))
      : round(number * 10 ** digits) / 10 ** digits;
  }),
  human_to_bytes: takes('default_unit', (value, defaultUnit) => {
    const [, amount, unit] = /^\s*(\d+(?:\.\d+)?)\s*(?:([BKMGTPE])(?:i?B)?)?\s*$/i.exec(asText(value)) ?? [];
    if (amount === undefined) throw new Error(`"${value}" is not a size such as 512M or 2 GB.`);
    const prefix = unit ?? (isTruthy(defaultUnit) ? toText(defaultUnit).charAt(0) : 'B');
    return Math.round(Number(amount) * 1024 ** unitPrefixes.indexOf(prefix.toUpperCase()));
  }),
};

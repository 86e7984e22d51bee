import { isJsonObject, type Json } from '@trueup/shared/json';
import { asList, asNumber, asText, childOf, toText } from '../values/data.ts';
import { joinChecked } from '../values/size.ts';
import { formatPercent } from './format-text.ts';
import { type Operations, takes } from './operation.ts';

function slice(value: Json, start: Json = null, stop: Json = null, stride: Json = null): Json {
  const items = asList(value);
  const step = asNumber(stride ?? 1);
  if (!Number.isInteger(step) || step === 0) throw new Error('A step must be a whole number other than 0.');
  const [low, high] = step > 0 ? [0, items.length] : [-1, items.length - 1];
  const clamp = (bound: Json): number =>
    Math.min(high, Math.max(low, asNumber(bound) + (asNumber(bound) < 0 ? items.length : 0)));
  const end = stop === null ? (step > 0 ? high : low) : clamp(stop);
  const picked: Json[] = [];
  for (let at = start === null ? (step > 0 ? low : high) : clamp(start); (end - at) * step > 0; at += step) {
    picked.push(items[at] ?? null);
  }
  return typeof value === 'string' ? joinChecked(picked, '', String) : picked;
}

function remainder(value: Json, right: Json = null): Json {
  if (typeof value === 'string') return formatPercent(value, Array.isArray(right) ? right : [right]);
  const divisor = asNumber(right);
  if (divisor === 0) throw new Error("It can't divide by zero.");
  return asNumber(value) - Math.floor(asNumber(value) / divisor) * divisor;
}

/** A function that drops all of a value but what lies at or below one of the paths. */
function narrowing(paths: string[][]): (value: Json) => Json {
  if (paths.some((path) => path.length === 0)) return (value) => value;
  const children = [...new Set(paths.map(([key = '']) => key))].map((key) => {
    return { key, narrow: narrowing(paths.filter((path) => path[0] === key).map((path) => path.slice(1))) };
  });
  return (value) => {
    if (!isJsonObject(value)) return value;
    const kept = children.filter(({ key }) => Object.hasOwn(value, key));
    return Object.fromEntries(kept.map(({ key, narrow }) => [key, narrow(childOf(value, key) ?? null)]));
  };
}

/** The operators that work on JSON as filters do, and `only`, which narrows a loop's items. */
export const operators: Operations = {
  '~': takes('right', (value, right) => toText(value) + toText(right)),
  '%': takes('right', remainder),
  '[:]': takes('start stop step', slice),
  dict: takes('', (value) => (isJsonObject(value) ? value : Object.fromEntries(asList(value).map(asList)))),
  only: takes('paths', (value, paths) =>
    Array.isArray(value) ? value.map(narrowing(asList(paths).map((path) => asList(path).map(asText)))) : value,
  ),
};

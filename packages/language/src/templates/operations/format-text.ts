import type { Json } from '@trueup/shared/json';
import { asNumber, asSize, childOf, toText } from '../values/data.ts';
import { checkBytes } from '../values/size.ts';

const radixes: Record<string, number> = { d: 10, i: 10, x: 16, X: 16, o: 8, b: 2 };

function convert(value: Json, type: string, precision: string | undefined): string {
  const radix = radixes[type];
  if (radix) {
    const digits = Math.trunc(asNumber(value)).toString(radix);
    return type === 'X' ? digits.toUpperCase() : digits;
  }
  if (type === 'f') return asNumber(value).toFixed(Number(precision ?? 6));
  if (type === 's' || type === '')
    return toText(value).slice(0, precision === undefined ? undefined : Number(precision));
  throw new Error(`It has no format "${type}".`);
}

export function pad(text: string, width: number, align: string, fill = ' '): string {
  const room = asSize(width - [...text].length);
  checkBytes(room * fill.length);
  const left = align === '<' ? 0 : align === '^' ? Math.floor(room / 2) : room;
  const sign = align === '=' ? (/^[-+]/.exec(text)?.[0] ?? '') : '';
  return sign + fill.repeat(left) + text.slice(sign.length) + fill.repeat(room - left);
}

function required(value: Json | undefined, name: string): Json {
  if (value === undefined) throw new Error(`It has no value for ${name}.`);
  return value;
}

function replaceChecked(format: string, places: RegExp, fill: (whole: string, ...groups: unknown[]) => string): string {
  let length = 0;
  return format.replace(places, (whole, ...groups) => {
    const text = fill(whole, ...groups);
    length += text.length;
    checkBytes(length);
    return text;
  });
}

/** Python's `"%s:%05d" % values`. */
export function formatPercent(format: string, values: Json[]): string {
  let next = 0;
  const text = replaceChecked(format, /%(?:\((\w+)\))?([-0+]*)(\d*)(?:\.(\d+))?(.)/g, (whole, ...groups) => {
    const [key, flags = '', width, precision, type = ''] = groups as (string | undefined)[];
    if (type === '%') return '%';
    const value = required(key === undefined ? values[next++] : childOf(values[0], key), whole);
    const sign = flags.includes('+') && typeof value === 'number' && value >= 0 ? '+' : '';
    const align = flags.includes('-') ? '<' : flags.includes('0') && type !== 's' ? '=' : '>';
    return pad(sign + convert(value, type, precision), Number(width), align, align === '=' ? '0' : ' ');
  });
  if (next > 0 && next < values.length) throw new Error('It was given more values than it has places for.');
  return text;
}

/** Python's `"{}:{port:>5}".format(…)`. */
export function formatBraces(format: string, values: Json[], named: ReadonlyMap<string, Json>): string {
  let next = 0;
  return replaceChecked(
    format,
    /\{\{|\}\}|\{(\w*)(?::(?:(.)?([<>^]))?(0?)(\d*)(?:\.(\d+))?(\w?))?\}/g,
    (whole, ...groups) => {
      const [key, fill, align, zero, width, precision, type = ''] = groups as (string | undefined)[];
      if (key === undefined) return whole.charAt(0);
      const value = required(/^\d*$/.test(key) ? values[key === '' ? next++ : Number(key)] : named.get(key), whole);
      const side = align ?? (zero ? '=' : typeof value === 'number' ? '>' : '<');
      return pad(convert(value, type, precision), Number(width ?? 0), side, fill ?? (zero || ' '));
    },
  );
}

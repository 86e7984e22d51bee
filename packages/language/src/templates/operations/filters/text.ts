import path from 'node:path';
import type { Json } from '@trueup/shared/json';
import { asNumber, asSize, asText, isTruthy, toText, wellFormed } from '../../values/data.ts';
import { joinChecked, noteWork, shallowBytes, slotBytes } from '../../values/size.ts';
import { debugText, quotedText } from '../debug-text.ts';
import { formatPercent, pad } from '../format-text.ts';
import { type Given, type Operations, takes } from '../operation.ts';
import { allMatches } from './regex.ts';

export function linesOf(value: Json): string[] {
  const lines = asText(value).split(/\r\n|\r|\n/);
  return lines.at(-1) === '' ? lines.slice(0, -1) : lines;
}

export function strip(value: Json, chars: Json | undefined, side: 'start' | 'end' | 'both'): string {
  const text = toText(value);
  const drops = (at: number): boolean => (chars ? asText(chars).includes(text.charAt(at)) : /\s/.test(text.charAt(at)));
  let [start, end] = [0, text.length];
  while (side !== 'end' && start < end && drops(start)) start++;
  while (side !== 'start' && start < end && drops(end - 1)) end--;
  noteWork((text.length - (end - start)) * (slotBytes + shallowBytes(chars) / slotBytes));
  return text.slice(start, end);
}

export function split(value: Json, separator: Json = null, count: Json = -1): string[] {
  const most = asNumber(count) < 0 ? Number.POSITIVE_INFINITY : asNumber(count);
  if (separator === null) {
    const words = allMatches(asText(value), /\S+/g);
    return words.slice(0, most + 1).map((word, index) => (index < most ? word[0] : asText(value).slice(word.index)));
  }
  const parts = asText(value).split(asText(separator));
  return parts.length > most + 1 ? [...parts.slice(0, most), parts.slice(most).join(asText(separator))] : parts;
}

export function replace(value: Json, from?: Json, to?: Json, count: Json = -1): string {
  if (from === '') return joinChecked(['', ...toText(value), ''], asText(to), String);
  return joinChecked(split(toText(value), asText(from), count), asText(to), String);
}

export function capitalize(value: Json): string {
  const text = debugText(wellFormed(value));
  const [first = ''] = text;
  return first.toUpperCase() + text.slice(first.length).toLowerCase();
}

function indent(value: Json, width: Json = 4, first: Json = false, blank: Json = false): string {
  const margin = typeof width === 'string' ? width : ' '.repeat(asSize(width));
  const indents = (line: string, index: number): boolean =>
    index === 0 ? isTruthy(first) : line !== '' || isTruthy(blank);
  return joinChecked(toText(value).split('\n'), '\n', (line, index) => (indents(line, index) ? margin + line : line));
}

/** As in Python, an odd space goes to the left if the width is odd. */
function center(value: Json, width: Json = 80): string {
  const [text, size] = [toText(value), asNumber(width)];
  return pad(size % 2 === 1 && text.length % 2 === 0 && text.length < size ? ` ${text}` : text, size, '^');
}

const commentStyles = new Map<string, { decoration: string; beginning?: string; end?: string }>([
  ['plain', { decoration: '# ' }],
  ['erlang', { decoration: '% ' }],
  ['c', { decoration: '// ' }],
  ['cblock', { beginning: '/*', decoration: ' * ', end: ' */' }],
  ['xml', { beginning: '<!--', decoration: ' - ', end: '-->' }],
]);

const comment = takes(
  'style decoration prefix postfix beginning end prefix_count postfix_count',
  (value, styleName = 'plain', decoration, prefix, postfix, beginning, end, prefixes = 1, postfixes = 1) => {
    const style = commentStyles.get(asText(styleName));
    if (!style) throw new Error(`Its styles are ${[...commentStyles.keys()].join(', ')}.`);
    const margin = asText(decoration ?? style.decoration);
    const rule = (text: Json, count: Json): string[] => Array(asSize(count)).fill(asText(text));
    const lines = toText(value).split('\n');
    const all = [
      ...[toText(beginning ?? style.beginning)].filter(Boolean),
      ...rule(prefix ?? margin.trimEnd(), prefixes).filter(Boolean),
      ...lines.map((line, index) => (line === '' && index < lines.length - 1 ? margin.trimEnd() : margin + line)),
      ...rule(postfix ?? margin.trimEnd(), postfixes),
      ...[toText(end ?? style.end)].filter(Boolean),
    ];
    return joinChecked(all, '\n', String);
  },
);

function quote(value: Json): string {
  const text = toText(value);
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

function dirname(value: Json): string {
  const head = asText(value).slice(0, asText(value).lastIndexOf('/') + 1);
  return strip(head, '/', 'end') || head;
}

function truncate(
  value: Json,
  length: Json = 255,
  killWords: Json = false,
  end: Json = '...',
  leeway: Json = 5,
): string {
  const text = toText(value);
  if (text.length <= asNumber(length) + asNumber(leeway)) return text;
  const kept = text.slice(0, asNumber(length) - asText(end).length);
  return (isTruthy(killWords) ? kept : kept.replace(/ [^ ]*$/, '')) + asText(end);
}

const entities: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };
const escapeHtml = takes('', (value) =>
  toText(value).replace(/[&<>"']/g, (character) => entities[character] ?? `&#${character.charCodeAt(0)};`),
);

export const textFilters: Operations = {
  string: takes('', toText),
  safe: takes('', (value) => value),
  upper: takes('', (value) => toText(value).toUpperCase()),
  lower: takes('', (value) => toText(value).toLowerCase()),
  capitalize: takes('', capitalize),
  pprint: takes('', (value) => quotedText(wellFormed(value), '\n')),
  trim: takes('chars', (value, chars) => strip(value, chars, 'both')),
  split: takes('sep maxsplit', split),
  replace: takes('old new count', replace),
  indent: takes('width first blank', indent),
  center: takes('width', center),
  title: takes('', (value) =>
    toText(value)
      .toLowerCase()
      .replace(/(?<=^|[-\s({[<])./gu, (first) => first.toUpperCase()),
  ),
  truncate: takes('length killwords end leeway', truncate),
  format: {
    run: (value: Json, { positional, named }: Given) =>
      formatPercent(asText(value), named.size > 0 ? [Object.fromEntries(named)] : positional),
  },
  comment,
  quote: takes('', quote),
  escape: escapeHtml,
  e: escapeHtml,
  basename: takes('', (value) => asText(value).slice(asText(value).lastIndexOf('/') + 1)),
  dirname: takes('', dirname),
  splitext: takes('', (value) => {
    const extension = path.posix.extname(asText(value));
    return [asText(value).slice(0, asText(value).length - extension.length), extension];
  }),
  path_join: takes('', (value) =>
    (Array.isArray(value) ? value : [value]).map(asText).reduce((joined, part) => {
      noteWork((joined.length + part.length) * 8);
      return part.startsWith('/') ? part : path.posix.join(joined, part);
    }, ''),
  ),
};

import { isJsonObject, type Json } from '@trueup/shared/json';
import { distance } from 'fastest-levenshtein';

const longestShown = 120;
const mostListed = 24;

/** A user's text on one line, with nothing that a terminal would act on or hide. */
export function escaped(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\u00a0\u2028\u2029]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.codePointAt(0)?.toString(16).padStart(4, '0')}`,
  );
}

/** A user's text, escaped and short enough for a message. */
export function printable(text: string): string {
  return escaped(text.length > longestShown ? `${text.slice(0, longestShown)}…` : text);
}

export function quote(text: string): string {
  return `"${printable(text)}"`;
}

export function describeValue(value: Json): string {
  if (value === null) return 'an empty value';
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : 'a list';
  if (isJsonObject(value)) return 'a map';
  return typeof value === 'string' ? quote(value) : String(value);
}

/** `a`, `a or b`, `a, b or c`. */
export function alternatives(words: readonly string[]): string {
  return words.length < 2 ? words.join('') : `${words.slice(0, -1).join(', ')} or ${words.at(-1)}`;
}

function sortedLetters(text: string): string {
  return [...text].sort().join('');
}

export function nearestName(name: string, known: Iterable<string>): string | undefined {
  const wanted = name.normalize('NFKC').toLowerCase();
  let nearest: string | undefined;
  let least = Math.min(4, Math.max(1, Math.floor(name.length / 3))) + 1;
  for (const candidate of known) {
    if (Math.abs(candidate.length - name.length) >= least) continue;
    const lower = candidate.toLowerCase();
    const edits = distance(wanted, lower);
    // Two letters that changed places are one slip.
    const slips = edits === 2 && sortedLetters(wanted) === sortedLetters(lower) ? 1 : edits;
    if (slips < least) [nearest, least] = [candidate, slips];
  }
  return nearest;
}

/** What follows a sentence about an unknown name: the nearest known one, or else all of them if they are few. */
export function suggest(name: string, known: Iterable<string>): string {
  const names = [...known];
  const nearest = nearestName(name, names);
  if (nearest !== undefined) return ` Did you mean ${quote(nearest)}?`;
  return names.length > 0 && names.length <= mostListed ? ` Use ${alternatives(names.map(quote))}.` : '';
}

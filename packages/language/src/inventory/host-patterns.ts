import { TrueupError } from '@trueup/shared/errors';
import { matchesGlob } from '@trueup/shared/glob';
import { append } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { quote } from '../site/wording.ts';

const range = /\[(\d+|[a-z]|[A-Z]):(\d+|[a-z]|[A-Z])(?::(\d+))?\]/;
const globPart = /\[!?[A-Za-z0-9_.-]+\]|[A-Za-z0-9_.*?-]/g;
const longestPattern = 512;

function invalid(pattern: string, fault: string): TrueupError {
  return new TrueupError('invalid-target', `${quote(pattern)} ${fault}`);
}

export function isPlainName(pattern: string): boolean {
  return !/[*?[]/.test(pattern);
}

interface Range {
  count: number;
  nameAt(index: number): string;
}

function rangeOf(pattern: string, first: string, last: string, stride = '1'): Range {
  const isNumeric = /\d/.test(first);
  const ordinal = (end: string): number => (isNumeric ? Number(end) : end.charCodeAt(0));
  const kindOf = (end: string): string => end.replace(/[a-z]/, 'a').replace(/[A-Z]/, 'A').replace(/\d+/, '0');
  const [start, end, step] = [ordinal(first), ordinal(last), Number(stride)];
  if (kindOf(first) !== kindOf(last) || end < start || step < 1 || !Number.isSafeInteger(end + step)) {
    throw invalid(pattern, 'has a range that holds nothing. Write it from low to high, as [01:20] or [a:f].');
  }
  const width = first.startsWith('0') ? first.length : 0;
  return {
    count: Math.floor((end - start) / step) + 1,
    nameAt: (index) =>
      isNumeric ? String(start + index * step).padStart(width, '0') : String.fromCharCode(start + index * step),
  };
}

function checkCharacters(pattern: string, outsideRanges: string): void {
  if (/\[[^\]]*(\d\d-|-\d\d|\.\.)/.test(outsideRanges)) {
    throw invalid(pattern, 'is not a range. Write a range with a colon, as web-[01:20].');
  }
  if (outsideRanges.replace(globPart, '') === '') return;
  const fix = /[,:&! ]/.test(outsideRanges.replace(/\[.*\]/, ''))
    ? 'To combine several, use a list, or { any: […], all: […], except: […] }.'
    : 'Write one as web-01, web-* or web-[01:20].';
  throw invalid(pattern, `is not a name, a glob or a range. ${fix}`);
}

/** The text between a pattern's ranges, and the ranges. Throws when it is no pattern, or stands for too much. */
function split(pattern: string): { texts: string[]; ranges: Range[]; count: number } {
  if (pattern === '' || pattern.length > longestPattern) throw invalid(pattern, 'is too short or long for a name.');
  const parts = pattern.split(range);
  const texts = parts.filter((_, index) => index % 4 === 0);
  checkCharacters(pattern, texts.join('0'));
  const ranges = texts.slice(1).map((_, n) => {
    const [first = '', last = '', stride] = parts.slice(n * 4 + 1, n * 4 + 4);
    return rangeOf(pattern, first, last, stride);
  });
  const count = ranges.reduce((product, each) => product * each.count, 1);
  const most = texts.every(isPlainName) ? limits.rangeNames : limits.rangeGlobs;
  if (count > most) throw invalid(pattern, `stands for more than ${most} names. Use a glob or labels.`);
  return { texts, ranges, count };
}

/** How many names or globs a pattern stands for. Throws a TrueupError for a bad one. */
export function sizeOfPattern(pattern: string): number {
  return split(pattern).count;
}

export function expandRanges(pattern: string): string[] {
  const { texts, ranges } = split(pattern);
  return ranges.reduce(
    (heads, { count, nameAt }, n) =>
      heads.flatMap((head) => Array.from({ length: count }, (_, index) => head + nameAt(index) + texts[n + 1])),
    texts.slice(0, 1),
  );
}

/** Finds what was filed under the patterns that match a name, at a cost that names and ranges don't add to. */
export class PatternIndex<Value> {
  private readonly byName = new Map<string, Value[]>();
  private readonly globs: { parts: string[]; value: Value }[] = [];

  add(pattern: string, value: Value): void {
    for (const each of expandRanges(pattern)) {
      if (!isPlainName(each)) this.globs.push({ parts: each.match(globPart) ?? [], value });
      else append(this.byName, each, value);
    }
  }

  find(name: string): Value[] {
    const globbed = this.globs.filter(({ parts }) => matchesGlob(parts, name)).map(({ value }) => value);
    return [...(this.byName.get(name) ?? []), ...globbed];
  }

  /** The names that were spelt out or lie in a range. */
  names(): Iterable<string> {
    return this.byName.keys();
  }
}

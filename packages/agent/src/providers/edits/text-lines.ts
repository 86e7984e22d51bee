import { isUtf8 } from 'node:buffer';
import { appendOnce } from '@trueup/shared/group-by';

function trigramsOf(text: string): string[] {
  const trigrams: string[] = [];
  for (let at = 0; at + 3 <= text.length; at++) trigrams.push(text.slice(at, at + 3));
  return trigrams;
}

/** Finds lines by keys that are made from their text. */
class LineIndex {
  readonly #byKey = new Map<string, Line[]>();

  constructor(
    lines: readonly Line[],
    private readonly keysOf: (text: string) => string[],
  ) {
    this.add(lines);
  }

  add(lines: readonly Line[]): void {
    for (const line of lines) {
      for (const key of this.keysOf(line.text)) appendOnce(this.#byKey, key, line);
    }
  }

  /** The positions, in rising order, of the lines with the rarest of these keys. Undefined if no key is given. */
  candidates(keys: readonly string[]): number[] | undefined {
    let fewest: Line[] | undefined;
    for (const key of keys) {
      const lines = this.#byKey.get(key) ?? [];
      if (!fewest || lines.length < fewest.length) fewest = lines;
    }
    return fewest
      ?.map(({ at }) => at)
      .filter((at) => at >= 0)
      .sort((a, b) => a - b);
  }
}

export interface Line {
  text: string;
  /** Its position, or -1 once it is removed. */
  at: number;
  /** Empty for a last line that has no newline. */
  end: string;
  /** Set if it is not UTF-8, so that it is written back as it was. */
  bytes?: Buffer;
}

/** One change: from line `at` on (counted from 0), `removed` gave way to `added`. */
export interface Splice {
  at: number;
  removed: string[];
  added: string[];
}

const byteOrderMark = Buffer.from('\uFEFF');
/** Indexing trigrams costs about as much as this many scans, and many times the file's size in memory. */
const scansBeforeIndex = 32;
const largestIndexedBytes = 4 << 20;

function splitLines(text: string): Line[] {
  const pieces = text.split('\n');
  const last = pieces.pop();
  const lines = pieces.map((piece, at) =>
    piece.endsWith('\r') ? { text: piece.slice(0, -1), at, end: '\r\n' } : { text: piece, at, end: '\n' },
  );
  return last ? [...lines, { text: last, at: lines.length, end: '' }] : lines;
}

function parse(content: Buffer): Line[] {
  if (isUtf8(content)) return splitLines(content.toString());
  return splitLines(content.toString('latin1')).map(({ text, at, end }) => {
    const bytes = Buffer.from(text, 'latin1');
    return isUtf8(bytes) ? { text: bytes.toString(), at, end } : { text, at, end, bytes };
  });
}

/** A file's lines. Those that no edit touches keep their bytes and their ends. */
export class TextLines {
  #lines: Line[];
  readonly #marked: boolean;
  readonly #newline: string;
  /** Made on demand, so that thousands of edits of one file don't each read all of it. */
  #byText: LineIndex | undefined;
  #byTrigram: LineIndex | undefined;
  #scansLeft: number;

  constructor(content: Buffer) {
    this.#marked = content.subarray(0, byteOrderMark.length).equals(byteOrderMark);
    this.#lines = parse(content.subarray(this.#marked ? byteOrderMark.length : 0));
    this.#scansLeft = content.length > largestIndexedBytes ? Number.POSITIVE_INFINITY : scansBeforeIndex;
    const crlf = this.#lines.filter((line) => line.end === '\r\n').length;
    this.#newline = crlf > this.#lines.filter((line) => line.end === '\n').length ? '\r\n' : '\n';
  }

  get length(): number {
    return this.#lines.length;
  }

  textAt(index: number): string | undefined {
    return this.#lines[index]?.text;
  }

  isUtf8At(index: number): boolean {
    return this.#lines[index]?.bytes === undefined;
  }

  textsAt(indexes: readonly number[]): string[] {
    return indexes.map((index) => this.textAt(index) ?? '');
  }

  positionsOf(text: string): number[] {
    this.#byText ??= new LineIndex(this.#lines, (each) => [each]);
    return this.#byText.candidates([text]) ?? [];
  }

  /** `parts` are texts that every line which passes the test contains. They only make it faster. */
  positionsWhere(test: (text: string) => boolean, parts: readonly string[] = []): number[] {
    const trigrams = parts.flatMap(trigramsOf);
    if (trigrams.length > 0 && this.#scansLeft-- <= 0) this.#byTrigram ??= new LineIndex(this.#lines, trigramsOf);
    const candidates = this.#byTrigram?.candidates(trigrams);
    if (candidates) return candidates.filter((index) => test(this.textAt(index) ?? ''));
    const found: number[] = [];
    for (let index = 0; index < this.#lines.length; index++) if (test(this.textAt(index) ?? '')) found.push(index);
    return found;
  }

  splice(at: number, count: number, added: string[]): Splice {
    const removed = this.#lines.slice(at, at + count);
    const lines = added.map((text, offset) => ({ text, at: at + offset, end: removed[0]?.end || this.#newline }));
    const last = lines.at(-1);
    if (last?.text && removed.at(-1)?.end === '') last.end = '';
    if (at === this.#lines.length) {
      const before = this.#lines.at(-1);
      if (before) before.end ||= this.#newline;
    }
    if (lines.length === removed.length || at === this.#lines.length) {
      for (const line of lines) this.#lines[line.at] = line;
    } else {
      this.#lines = this.#lines.slice(0, at).concat(lines, this.#lines.slice(at + count));
      this.#renumber(at + lines.length);
    }
    for (const line of removed) line.at = -1;
    for (const index of [this.#byText, this.#byTrigram]) index?.add(lines);
    return { at, removed: removed.map((line) => line.text), added };
  }

  /** Removes these lines, given in rising order. Each run of neighbours is one splice. */
  remove(indexes: readonly number[]): Splice[] {
    const splices: Splice[] = [];
    for (const [gone, index] of indexes.entries()) {
      if (splices.at(-1)?.at !== index - gone) splices.push({ at: index - gone, removed: [], added: [] });
      splices.at(-1)?.removed.push(this.textAt(index) ?? '');
    }
    if (splices.length === 0) return [];
    for (const line of indexes.flatMap((index) => this.#lines[index] ?? [])) line.at = -1;
    this.#lines = this.#lines.filter(({ at }) => at >= 0);
    this.#renumber(indexes[0] ?? 0);
    return splices;
  }

  toBuffer(): Buffer {
    const parts = this.#lines.flatMap(({ text, end, bytes }) => [bytes ?? Buffer.from(text), Buffer.from(end)]);
    return Buffer.concat(this.#marked ? [byteOrderMark, ...parts] : parts);
  }

  #renumber(from: number): void {
    for (let at = from; at < this.#lines.length; at++) (this.#lines[at] as Line).at = at;
  }
}

import { isUtf8 } from 'node:buffer';

export interface Line {
  text: string;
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

function splitLines(text: string): Line[] {
  const pieces = text.split('\n');
  const last = pieces.pop();
  const lines = pieces.map((piece) =>
    piece.endsWith('\r') ? { text: piece.slice(0, -1), end: '\r\n' } : { text: piece, end: '\n' },
  );
  return last ? [...lines, { text: last, end: '' }] : lines;
}

function parse(content: Buffer): Line[] {
  if (isUtf8(content)) return splitLines(content.toString());
  return splitLines(content.toString('latin1')).map(({ text, end }) => {
    const bytes = Buffer.from(text, 'latin1');
    return isUtf8(bytes) ? { text: bytes.toString(), end } : { text, end, bytes };
  });
}

/** A file's lines. Those that no edit touches keep their bytes and their ends. */
export class TextLines {
  #lines: Line[];
  readonly #marked: boolean;
  readonly #newline: string;
  /** Where each text stands. It survives appending, so that thousands of lines in one file take linear time. */
  #positions: Map<string, number[]> | undefined;

  constructor(content: Buffer) {
    this.#marked = content.subarray(0, byteOrderMark.length).equals(byteOrderMark);
    this.#lines = parse(content.subarray(this.#marked ? byteOrderMark.length : 0));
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
    if (!this.#positions) {
      this.#positions = new Map();
      for (const [index, line] of this.#lines.entries()) this.#index(line.text, index);
    }
    return [...(this.#positions.get(text) ?? [])];
  }

  positionsWhere(test: (text: string) => boolean): number[] {
    const found: number[] = [];
    for (let index = 0; index < this.#lines.length; index++) if (test(this.textAt(index) ?? '')) found.push(index);
    return found;
  }

  splice(at: number, count: number, added: string[]): Splice {
    const removed = this.#lines.slice(at, at + count);
    const lines = added.map((text) => ({ text, end: removed[0]?.end || this.#newline }));
    const last = lines.at(-1);
    if (last?.text && removed.at(-1)?.end === '') last.end = '';
    if (at === this.#lines.length) {
      const before = this.#lines.at(-1);
      if (before) before.end ||= this.#newline;
      for (const line of lines) this.#index(line.text, this.#lines.push(line) - 1);
    } else {
      this.#lines = this.#lines.slice(0, at).concat(lines, this.#lines.slice(at + count));
      this.#positions = undefined;
    }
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
    const doomed = new Set(indexes);
    this.#lines = this.#lines.filter((_line, index) => !doomed.has(index));
    this.#positions = undefined;
    return splices;
  }

  toBuffer(): Buffer {
    const parts = this.#lines.flatMap(({ text, end, bytes }) => [bytes ?? Buffer.from(text), Buffer.from(end)]);
    return Buffer.concat(this.#marked ? [byteOrderMark, ...parts] : parts);
  }

  #index(text: string, index: number): void {
    const known = this.#positions?.get(text);
    if (known) known.push(index);
    else this.#positions?.set(text, [index]);
  }
}

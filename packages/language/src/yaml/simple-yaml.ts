// The library's parser takes a second for 10,000 resources. Most files use a small part of YAML, which this reads ten
// times faster, into the library's own nodes. It reports no errors: at anything else it gives up, and the library reads.

import { limits } from '@trueup/shared/limits';
import { Pair, type ParsedNode, Scalar, YAMLMap, YAMLSeq } from 'yaml';

/** Tabs, carriage returns, other controls and odd spaces; directives and document markers. */
const unusual = /[^\n -~\xa1-\ud7ff\ue000-\ufefe\uff00-\ufffd\u{10000}-\u{10ffff}]|^(?:---|\.\.\.|%)/mu;
const plainStart = String.raw`(?:[^\s\-?:,[\]{}#&*!|>'"%@\x60]|-(?=\w))`;
const plainInBlock = new RegExp(String.raw`${plainStart}(?:[^ \n:]|:(?=[^ \n])| +(?=[^ \n:#]))*`, 'y');
const plainInFlow = new RegExp(String.raw`${plainStart}(?:[^ \n:,[\]{}]|:(?=[^ \n,[\]{}])| +(?=[^ \n:#,[\]{}]))*`, 'y');
/** With the escapes that YAML shares with JSON. */
const doubleQuoted = /"[^"\\\n]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\n]*)*"/y;
const singleQuoted = /'[^'\n]*(?:''[^'\n]*)*'/y;
const spaces = / */y;
const restOfLine = /(?: +#[^\n]*| *)(?:\n|$)/y;
const emptyLines = /(?: *(?:#[^\n]*)?\n)* *(?:#[^\n]*$)?/y;
/** YAML allows no longer one without a "?". */
const longestKey = 1000;

class NotSimple extends Error {}

function placed<Node extends Scalar | YAMLMap | YAMLSeq>(node: Node, start: number): ParsedNode {
  node.range = [start, start, start];
  return node as ParsedNode;
}

function scalarOf(source: string, type: Scalar.Type, start: number): ParsedNode {
  const scalar = new Scalar(source);
  scalar.source = source;
  scalar.type = type;
  return placed(scalar, start);
}

class SimpleReader {
  private at: number;
  /** The indentation of the line that is being read, and -1 at the end. */
  private indent = 0;
  private values = 0;

  constructor(
    private readonly text: string,
    start: number,
  ) {
    this.at = start;
  }

  document(): ParsedNode {
    this.nextContent();
    this.require(this.indent === 0);
    const node = this.block(-1, 0);
    this.require(this.indent < 0);
    return node;
  }

  private require(holds: boolean): asserts holds {
    if (!holds) throw new NotSimple();
  }

  private skip(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    if (!pattern.test(this.text)) return false;
    this.at = pattern.lastIndex;
    return true;
  }

  private take(word: string): boolean {
    if (!this.text.startsWith(word, this.at)) return false;
    this.at += word.length;
    return true;
  }

  private column(): number {
    return this.at === 0 ? 0 : this.at - this.text.lastIndexOf('\n', this.at - 1) - 1;
  }

  private nextContent(): void {
    this.skip(emptyLines);
    this.indent = this.at < this.text.length ? this.column() : -1;
  }

  private endLine(): boolean {
    if (!this.skip(restOfLine)) return false;
    this.nextContent();
    return true;
  }

  /** What starts a line or follows a "- ", inside a collection with the indentation `outer`. */
  private block(outer: number, depth: number): ParsedNode {
    const start = this.at;
    if (this.text.startsWith('- ', start)) return this.list(depth);
    const isMap = !'{[|'.includes(this.text.charAt(start)) && this.key() !== undefined;
    this.at = start;
    return isMap ? this.map(depth) : this.value(outer, depth);
  }

  private list(depth: number): ParsedNode {
    const [list, start, indent] = [new YAMLSeq(), this.at, this.column()];
    this.require(depth < limits.siteDepth);
    for (this.indent = indent; this.indent === indent && this.take('- '); ) {
      this.skip(spaces);
      list.items.push(this.block(indent, depth + 1));
    }
    this.require(this.indent <= indent);
    return placed(list, start);
  }

  private map(depth: number): ParsedNode {
    const [map, start, indent] = [new YAMLMap(), this.at, this.column()];
    this.require(depth < limits.siteDepth);
    do {
      const key = this.key();
      this.require(key !== undefined);
      map.items.push(new Pair(key, this.afterKey(indent, depth + 1)));
    } while (this.indent === indent);
    this.require(this.indent < indent);
    return placed(map, start);
  }

  private key(): ParsedNode | undefined {
    const start = this.at;
    const key = this.scalar(plainInBlock);
    const isKey = this.at - start <= longestKey && this.take(':') && ' \n'.includes(this.text.charAt(this.at));
    return isKey ? key : undefined;
  }

  private afterKey(indent: number, depth: number): ParsedNode {
    if (!this.endLine()) {
      this.skip(spaces);
      return this.value(indent, depth);
    }
    if (this.indent === indent && this.text.startsWith('- ', this.at)) return this.list(depth);
    this.require(this.indent > indent);
    return this.block(indent, depth);
  }

  private value(outer: number, depth: number): ParsedNode {
    if (this.text[this.at] === '|') return this.literal(outer);
    const node = this.flow(outer, depth, plainInBlock);
    this.require(this.endLine());
    return node;
  }

  /** `|` or `|-`. */
  private literal(outer: number): ParsedNode {
    const start = this.at;
    const keepsNewline = this.take('|\n');
    this.require(outer >= 0 && (keepsNewline || this.take('|-\n')));
    const first = this.at;
    this.skip(spaces);
    const margin = this.text.slice(first, this.at);
    this.require(margin.length > outer && /[^\n]/.test(this.text.charAt(this.at)));
    const lines: string[] = [];
    for (this.at = first; this.text[this.at] === '\n' || this.take(margin); ) {
      const end = this.text.indexOf('\n', this.at);
      const line = this.text.slice(this.at, end);
      this.require(end >= 0 && !/^ +$/.test(line));
      lines.push(line);
      this.at = end + 1;
    }
    // Whether a shorter line of spaces or a comment belongs to the text is the library's to say.
    this.skip(spaces);
    this.require(!/[\n#]/.test(this.text.charAt(this.at)));
    this.nextContent();
    while (lines.at(-1) === '') lines.pop();
    return scalarOf(lines.join('\n') + (keepsNewline ? '\n' : ''), 'BLOCK_LITERAL', start);
  }

  private flow(outer: number, depth: number, plain = plainInFlow): ParsedNode {
    const start = this.at;
    const collection = this.take('{') ? new YAMLMap() : this.take('[') ? new YAMLSeq() : undefined;
    if (!collection) {
      const scalar = this.scalar(plain);
      this.require(scalar !== undefined);
      return scalar;
    }
    this.require(depth < limits.siteDepth && ++this.values <= limits.siteValues);
    const end = collection instanceof YAMLMap ? '}' : ']';
    for (this.gap(outer); !this.take(end); this.gap(outer)) {
      if (collection instanceof YAMLMap) collection.items.push(this.flowPair(outer, depth + 1));
      else collection.items.push(this.flow(outer, depth + 1));
      this.gap(outer);
      this.require(this.take(',') || this.text[this.at] === end);
    }
    return placed(collection, start);
  }

  private flowPair(outer: number, depth: number): Pair {
    const start = this.at;
    const key = this.scalar(plainInFlow);
    const separator = this.text[start] === '"' ? ':' : ': ';
    this.require(key !== undefined && this.at - start <= longestKey && this.take(separator));
    this.gap(outer);
    return new Pair(key, this.flow(outer, depth));
  }

  /** Spaces and line breaks inside brackets. */
  private gap(outer: number): void {
    while (this.text[this.at] === ' ') this.at++;
    if (this.text[this.at] !== '\n') return;
    while (this.take('\n')) this.skip(spaces);
    this.require(this.column() > outer);
  }

  /** One that ends on its line. */
  private scalar(plain: RegExp): ParsedNode | undefined {
    const start = this.at;
    const mark = this.text[start];
    this.require(++this.values <= limits.siteValues);
    if (!this.skip(mark === '"' ? doubleQuoted : mark === "'" ? singleQuoted : plain)) return undefined;
    const written = this.text.slice(start, this.at);
    if (mark === '"') return scalarOf(JSON.parse(written), 'QUOTE_DOUBLE', start);
    if (mark === "'") return scalarOf(written.slice(1, -1).replaceAll("''", "'"), 'QUOTE_SINGLE', start);
    return scalarOf(written, 'PLAIN', start);
  }
}

/** The content of the file's one document, or nothing if the file needs the library. */
export function readSimpleYaml(text: string): ParsedNode | undefined {
  const start = text.startsWith('---\n') ? '---\n'.length : 0;
  if (unusual.test(text.slice(start))) return undefined;
  try {
    return new SimpleReader(text, start).document();
  } catch (error) {
    // A regular expression can run out of stack on a line of many megabytes.
    if (error instanceof NotSimple || error instanceof RangeError) return undefined;
    throw error;
  }
}

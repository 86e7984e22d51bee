// Turns a site's YAML into a tree in which every key and value knows its file, line and column. The library reads all
// scalars as text, and `plainValue` decides which are numbers, booleans or null. Aliases and merge keys are resolved
// here, and count towards the site's limits as if they were written out.
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { isAlias, isMap, isPair, isScalar, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import type { ProblemList } from '../site/problem-list.ts';
import type { Place } from '../site/site-files.ts';
import { quote, suggest } from '../site/wording.ts';
import { lineAround, parseYaml, tooDeep, tooManyValues, unquotedTemplate, type YamlFile } from './yaml-syntax.ts';

export interface Entry {
  /** Of the key. */
  place: Place;
  node: Node;
  /** Whether the key had no quotes. */
  plain?: boolean;
}

export type ScalarValue = null | boolean | number | string;

/** YAML with its aliases and merge keys resolved, and a place for everything. */
export type Node = { place: Place; tag?: string } & (
  | { kind: 'scalar'; value: ScalarValue; text: string; plain: boolean }
  | { kind: 'list'; items: Node[] }
  | { kind: 'map'; entries: Map<string, Entry> }
  /** Its error has been reported. */
  | { kind: 'broken' }
);

const standardTag = /^tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge)$/;
const charactersPerValue = 64;

/** A number is one only if it prints as it was typed, so `1.10` and `007` stay text. */
export function plainValue(text: string): ScalarValue {
  if (/^(~|null|Null|NULL|)$/.test(text)) return null;
  if (/^(true|True|TRUE)$/.test(text)) return true;
  if (/^(false|False|FALSE)$/.test(text)) return false;
  const number = Number(text);
  return /^-?\d+(\.\d+)?$/.test(text) && Math.abs(number) <= Number.MAX_SAFE_INTEGER && String(number) === text
    ? number
    : text;
}

/** `asTyped` leaves `True` as text, for a field whose schema says what it is. */
export function jsonOf(node: Node, asTyped = false): Json {
  switch (node.kind) {
    case 'scalar':
      return asTyped && typeof node.value === 'boolean' && node.text !== String(node.value) ? node.text : node.value;
    case 'list':
      return node.items.map((item) => jsonOf(item, asTyped));
    case 'map':
      return Object.fromEntries([...node.entries].map(([key, entry]) => [key, jsonOf(entry.node, asTyped)]));
    case 'broken':
      return null;
  }
}

export function isEmpty(node: Node): boolean {
  return node.kind === 'scalar' && node.value === null;
}

/** Reads all the files of one site, because the limit on values holds for them together. */
export class TreeReader {
  private values = 0;
  private deepest = 0;
  private anchors = new Map<string, { node: Node; values: number; height: number }>();

  /** `foreign` is another tool's YAML, such as Ansible's: any tag is kept, and of a repeated key the last one wins. */
  constructor(
    private readonly problems: ProblemList,
    private readonly dialect: 'site' | 'foreign' = 'site',
  ) {}

  /** One tree for each document in the file. */
  read(file: string, text: string): Node[] {
    const source = {
      ...parseYaml(file, text, this.problems),
      text,
      isJson: this.dialect === 'site' && /\.json$/i.test(file),
    };
    return source.documents.map((document) => {
      this.anchors = new Map();
      return this.node(source, document, 0, source.placeAt(0));
    });
  }

  private spend(place: Place, values: number, depth: number): void {
    this.values += values;
    this.deepest = Math.max(this.deepest, depth);
    if (this.values > limits.siteValues) this.problems.stop(place, tooManyValues);
    if (depth > limits.siteDepth) this.problems.stop(place, tooDeep);
  }

  private broken(place: Place, message: string): Node {
    this.problems.error(place, message);
    return { kind: 'broken', place };
  }

  private node(source: Source, parsed: ParsedNode | null, depth: number, near: Place): Node {
    if (parsed === null) return { kind: 'scalar', value: null, text: '', plain: true, place: near };
    const place = source.placeAt(parsed.range[0]);
    if (isAlias(parsed)) return this.alias(parsed.source, place, depth);
    const before = { values: this.values, deepest: this.deepest };
    this.deepest = depth;
    this.spend(place, 1, depth);
    const node = this.tagged(this.content(source, parsed, depth, place), parsed.tag);
    if (parsed.anchor) {
      this.anchors.set(parsed.anchor, { node, values: this.values - before.values, height: this.deepest - depth });
    }
    this.deepest = Math.max(this.deepest, before.deepest);
    return node;
  }

  private alias(name: string, place: Place, depth: number): Node {
    const anchor = this.anchors.get(name);
    if (anchor === undefined) {
      const fix = suggest(name, this.anchors.keys()) || ' If it is text or a glob, put it in quotes.';
      return this.broken(place, `The alias ${quote(`*${name}`)} has no finished anchor above it in this file.${fix}`);
    }
    this.spend(place, anchor.values, depth + anchor.height);
    return { ...anchor.node, place };
  }

  private content(source: Source, parsed: Content, depth: number, place: Place): Node {
    if (isScalar(parsed)) return this.scalar(source, parsed, place);
    if (!isMap(parsed)) {
      const items = parsed.items.map((item) => this.node(source, isPair(item) ? null : item, depth + 1, place));
      return { kind: 'list', items, place };
    }
    const start = parsed.range[0];
    if (/^\{[{%]/.test(source.text.slice(start, start + 2))) {
      return this.broken(place, unquotedTemplate(lineAround(source.text, start)));
    }
    return { kind: 'map', entries: this.entries(source, parsed, depth + 1, place), place };
  }

  private scalar(source: Source, parsed: Scalar.Parsed, place: Place): Node {
    const text = parsed.source;
    const plain = parsed.type === 'PLAIN' && !/^(!|!raw|.*:str)$/.test(parsed.tag ?? '');
    const value = plain || /:(int|float|bool|null)$/.test(parsed.tag ?? '') ? plainValue(text) : text;
    this.spend(place, Math.floor(text.length / charactersPerValue), 0);
    if (plain && source.isJson && typeof value === 'string' && Number.isNaN(Number(text))) {
      return this.broken(place, `${quote(text)} is not JSON, which has no comments and needs text in double quotes.`);
    }
    if (plain && this.dialect === 'site' && /^[“”‘’„]/.test(text)) {
      return this.broken(place, `${quote(text)} starts with a curly quote. Use straight quotes.`);
    }
    if (plain && this.dialect === 'site' && /^[\w.-]+:\u00a0/.test(text)) {
      return this.broken(place, `${quote(text)} has a no-break space after its colon. Type a plain one.`);
    }
    // The text of a block starts on the line below its "|", and lines in its templates are counted from there.
    const start = parsed.type?.startsWith('BLOCK') ? { ...place, line: place.line + 1, column: 1 } : place;
    return { kind: 'scalar', value, text, plain, place: start };
  }

  private tagged(node: Node, tag: string | undefined): Node {
    if (tag === undefined || tag === '!' || standardTag.test(tag) || node.kind === 'broken') return node;
    if (tag === '!raw' || this.dialect === 'foreign' || (tag === '!replace' && node.kind === 'map'))
      return { ...node, tag };
    if (tag === '!replace') {
      return this.broken(node.place, '"!replace" goes on a map. Lists and scalars always replace, so remove it.');
    }
    const fix = tag === '!unsafe' ? ' Use "!raw".' : suggest(tag, ['!raw', '!replace']);
    return this.broken(node.place, `The tag ${quote(tag)} is unknown.${fix} Text that starts with "!" needs quotes.`);
  }

  private entries(source: Source, parsed: YAMLMap.Parsed, depth: number, near: Place): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    const merged: Node[] = [];
    for (const pair of parsed.items) {
      const key = this.node(source, pair.key, depth, near);
      const node = this.node(source, pair.value, depth, key.place);
      if (key.kind === 'scalar' && key.plain && key.text === '<<') {
        for (const each of node.kind === 'list' ? node.items : [node]) merged.push(each);
        continue;
      }
      const name = this.keyName(key);
      if (name === undefined) continue;
      const earlier = entries.get(name);
      if (earlier && this.dialect === 'site')
        this.problems.definedTwice(`The key ${quote(name)}`, earlier.place, key.place);
      else entries.set(name, { place: key.place, node, plain: key.kind === 'scalar' && key.plain });
    }
    for (const node of merged) this.merge(node, entries);
    return entries;
  }

  private keyName(key: Node): string | undefined {
    if (key.kind === 'broken') return undefined;
    if (key.kind !== 'scalar') return this.problems.error(key.place, 'A key must be text, not a list or a map.');
    if (key.text === '__proto__') return this.problems.error(key.place, 'The key "__proto__" is reserved. Rename it.');
    if (key.plain && /^[\u00a0\u200b\ufeff\u3000]|[\u00a0\u200b]$/.test(key.text)) {
      return this.problems.error(key.place, `The key ${quote(key.text)} holds an invisible space. Use plain spaces.`);
    }
    return key.text;
  }

  private merge(node: Node, into: Map<string, Entry>): void {
    if (node.kind === 'map') {
      for (const [name, entry] of node.entries) if (!into.has(name)) into.set(name, entry);
    } else if (node.kind !== 'broken') {
      this.problems.error(node.place, '"<<" merges a map, or a list of maps. Give it an alias such as *defaults.');
    }
  }
}

type Source = YamlFile & { text: string; isJson: boolean };
type Content = Exclude<ParsedNode, { source: string; resolve: unknown }>;

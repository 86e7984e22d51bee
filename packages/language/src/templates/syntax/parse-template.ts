import { limits } from '@trueup/shared/limits';
import type { Expression } from './expression.ts';
import { namesCapturedBy, pathsReadInLoop } from './names.ts';
import { ExpressionParser } from './parse-expression.ts';
import { type Body, type Tag, TagParser } from './parse-statement.ts';
import { countNewlines, scanTag, TemplateSyntaxError, TokenStream } from './tokens.ts';

export interface ParsedTemplate {
  body: Body;
  /** The tags of the tree and their ends, in the order written. */
  tags: Tag[];
  blocks: Map<string, Body>;
  /** The names that it defines anywhere. */
  binds: Set<string>;
  /** Set if the source is exactly one expression. */
  single: Expression | undefined;
  /** Set for text with nothing but `{{ name… }}` in it, where every argument is a literal and no tag trims. */
  onlyPrints?: boolean;
}

/** A tag, a comment or a raw block. */
interface Markup {
  content: string | Tag;
  end: number;
  /** What it removes from the start of the text that follows it. */
  trims: 'whitespace' | 'newline' | 'nothing';
}

const header = /^#jinja2:(.*)\n/;
const rawBlock = /\{%[-+]?\s*raw\s*([-+]?)%\}([\s\S]*?)(?:\{%([-+]?)\s*endraw\s*([-+]?)%\}|$)/y;
const whitespace = /\p{White_Space}/u;
const opensBody = new Set(['if', 'for', 'macro', 'call', 'filter', 'with', 'block', 'capture']);

export function emptyTemplate(): ParsedTemplate {
  return { body: [], tags: [], blocks: new Map(), binds: new Set(), single: undefined };
}

/** An expression without braces, as in `when`. */
export function parseCondition(source: string): ParsedTemplate {
  const tokens = new TokenStream(source, scanTag(source, 0, 1, ''));
  const tag = new TagParser(tokens, new ExpressionParser(tokens, new Set())).read('print', 1);
  return { ...emptyTemplate(), body: [tag], tags: [tag], single: tag.expressions[0] };
}

export function parseTemplate(source: string): ParsedTemplate {
  const [firstLine = '', options] = header.exec(source) ?? [];
  const { lstrip, trim } = options ? whitespaceOptions(options) : { lstrip: false, trim: true };
  const tree = new TreeBuilder();
  const opening = /\{[{%#][-+]?/g;
  let [at, line] = [firstLine.length, countNewlines(firstLine) + 1];
  let trims: Markup['trims'] = options === '' ? 'newline' : 'nothing';
  let onlyPrints = firstLine === '';
  opening.lastIndex = at;
  for (let match = opening.exec(source); match; match = opening.exec(source)) {
    const [opener] = match;
    let text = source.slice(at, match.index);
    line += countNewlines(text);
    const markup = readMarkup(source, match.index, opener, line, tree.imported, trim);
    if (lstrip && (opener === '{#' || (opener === '{%' && typeof markup.content !== 'string'))) {
      text = text.replace(at === firstLine.length ? /(^|\n)[ \t]+$/ : /(\n)[ \t]+$/, '$1');
    }
    tree.add(trimmed(text, trims, opener.endsWith('-')));
    tree.add(markup.content);
    onlyPrints &&= opener === '{{' && !/[-+]/.test(source.charAt(markup.end - 3)) && printsName(markup.content);
    if (match.index === 0 && markup.end === source.length && opener.startsWith('{{')) {
      tree.template.single = tree.template.tags[0]?.expressions[0];
    }
    line += countNewlines(source.slice(match.index, markup.end));
    opening.lastIndex = at = markup.end;
    trims = markup.trims;
  }
  tree.add(trimmed(source.slice(at), trims, false));
  tree.template.onlyPrints = onlyPrints;
  return tree.finish();
}

function printsName(piece: string | Tag): boolean {
  if (typeof piece === 'string' || piece.kind !== 'print') return false;
  const { base, steps } = piece.value.kind === 'chain' ? piece.value : { base: piece.value, steps: [] };
  return base.kind === 'name' && steps.every(({ args }) => args.every(({ kind }) => kind === 'literal'));
}

/** Ansible lets a template choose its whitespace rules on a first line that starts with `#jinja2:`. */
function whitespaceOptions(options: string): { lstrip: boolean; trim: boolean } {
  const unknown = options.match(/\w+(?=\s*:)/g)?.find((name) => !/^(lstrip|trim)_blocks$/.test(name));
  if (unknown) throw new TemplateSyntaxError(`#jinja2 takes lstrip_blocks and trim_blocks, not "${unknown}".`, 1);
  return { lstrip: /lstrip_blocks\W*true/i.test(options), trim: !/trim_blocks\W*false/i.test(options) };
}

function trimmed(text: string, trimsStart: Markup['trims'], trimsEnd: boolean): string {
  let [start, end] = [trimsStart === 'newline' ? (/^\r?\n?/.exec(text)?.[0].length ?? 0) : 0, text.length];
  while (trimsStart === 'whitespace' && whitespace.test(text.charAt(start))) start++;
  while (trimsEnd && end > start && whitespace.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

/** `sign` is the character before a closing `}}`, `%}` or `#}`. */
function trimsAfter(sign: string | undefined, dropsNewline: boolean): Markup['trims'] {
  return sign === '-' ? 'whitespace' : sign !== '+' && dropsNewline ? 'newline' : 'nothing';
}

function readMarkup(
  source: string,
  start: number,
  opener: string,
  line: number,
  imported: ReadonlySet<string>,
  trimBlocks: boolean,
): Markup {
  const inside = start + opener.length;
  if (opener[1] === '#') {
    const close = source.indexOf('#}', inside);
    if (close >= 0) return { content: '', end: close + 2, trims: trimsAfter(source.slice(inside, close).at(-1), true) };
    throw new TemplateSyntaxError('"{#" starts a comment that is never closed. Put such text in {% raw %}.', line);
  }
  rawBlock.lastIndex = start;
  const [raw, afterOpening, text = '', beforeEnd, afterEnd] = rawBlock.exec(source) ?? [];
  if (raw !== undefined) {
    if (afterEnd === undefined) throw new TemplateSyntaxError('This {% raw %} has no {% endraw %}.', line);
    const content = trimmed(text, trimsAfter(afterOpening, false), beforeEnd === '-');
    return { content, end: start + raw.length, trims: trimsAfter(afterEnd, true) };
  }
  const prints = opener[1] === '{';
  const tokens = new TokenStream(source, scanTag(source, inside, line, prints ? '}}' : '%}'));
  const tag = new TagParser(tokens, new ExpressionParser(tokens, imported)).read(prints ? 'print' : 'statement', line);
  const closer = tokens.peek();
  const trims = trimsAfter(closer.text[0], trimBlocks && !prints);
  return { content: tag, end: closer.start + closer.text.length, trims };
}

function keywordOf(tag: Tag): string {
  return tag.kind === 'capture' ? 'set' : tag.kind === 'end' ? `end${tag.of}` : tag.kind;
}

/** Nests tags and text as they come, and checks that the tags fit together. */
class TreeBuilder {
  readonly template = emptyTemplate();
  /** The names of imported templates. */
  readonly imported = new Set<string>();
  private readonly open: Tag[] = [];

  add(piece: string | Tag): void {
    const inside = this.open.at(-1);
    const { body } = inside?.clauses.at(-1) ?? inside ?? this.template;
    if (typeof piece === 'string') {
      if (piece !== '') body.push(piece);
      return;
    }
    this.template.tags.push(piece);
    for (const name of piece.binds) this.template.binds.add(name);
    if (piece.kind === 'end') this.close(piece, inside);
    else if (piece.kind === 'elif' || piece.kind === 'else') this.addClause(piece, inside);
    else body.push(piece);
    if (piece.kind === 'import') this.imported.add(piece.alias);
    if (piece.kind === 'extends') piece.isCaptured = this.open.some((tag) => 'macro' in tag || 'filters' in tag);
    if (piece.kind === 'block') this.addBlock(piece.name, piece);
    if (opensBody.has(piece.kind) && this.open.push(piece) > limits.templateStatementNesting) {
      throw new TemplateSyntaxError(`Statements nest more than ${limits.templateStatementNesting} deep.`, piece.line);
    }
  }

  finish(): ParsedTemplate {
    const last = this.open.at(-1);
    if (!last) return this.template;
    throw new TemplateSyntaxError(`This {% ${keywordOf(last)} %} has no {% end${keywordOf(last)} %}.`, last.line);
  }

  private addClause(clause: Tag, inside: Tag | undefined): void {
    const fits = inside?.kind === 'if' || (inside?.kind === 'for' && clause.kind === 'else');
    if (!fits || inside.clauses.at(-1)?.kind === 'else') throw outOfPlace(clause, inside);
    inside.clauses.push(clause);
  }

  private addBlock(name: string, { body, line }: Tag): void {
    if (this.open.some((tag) => 'macro' in tag)) throw new TemplateSyntaxError("A macro can't hold a block.", line);
    if (this.template.blocks.has(name)) throw new TemplateSyntaxError(`The block "${name}" is defined twice.`, line);
    this.template.blocks.set(name, body);
  }

  private close(end: Tag & { kind: 'end' }, inside: Tag | undefined): void {
    if (!inside || keywordOf(inside) !== end.of) throw outOfPlace(end, inside);
    if (inside.kind === 'block' && (end.name ?? inside.name) !== inside.name) {
      throw new TemplateSyntaxError(`This ends the block "${inside.name}", not "${end.name}".`, end.line);
    }
    const { tags } = this.template;
    if (inside.kind === 'for') inside.paths = pathsReadInLoop(inside.target, tags.slice(tags.lastIndexOf(inside)));
    if ('macro' in inside) inside.macro.captures = namesCapturedBy(inside.macro, inside.body);
    this.open.pop();
  }
}

function outOfPlace(tag: Tag, inside: Tag | undefined): TemplateSyntaxError {
  const expected = inside ? `Expected {% end${keywordOf(inside)} %}.` : 'Nothing is open here.';
  return new TemplateSyntaxError(`{% ${keywordOf(tag)} %} is out of place. ${expected}`, tag.line);
}

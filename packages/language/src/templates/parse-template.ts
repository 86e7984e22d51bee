import type { Expression } from './expression.ts';
import { ExpressionParser } from './parse-expression.ts';
import { type Part, parseStatement } from './parse-statement.ts';
import { countNewlines, scanTag, TemplateSyntaxError, TokenStream } from './tokens.ts';

export interface Tag {
  /** With its whitespace control, such as `{%-`. */
  opener: string;
  closer: string;
  /** Empty for `{{ … }}`. */
  keyword: string;
  parts: Part[];
  /** The names that it defines. */
  binds: string[];
  line: number;
  lastLine: number;
}

/** Text, comments and raw blocks stay as they were written. */
export type ParsedTemplate = (string | Tag)[];

const header = /^#jinja2:(.*)\n/;
const rawBlock = /\{%[-+]?\s*raw\s*[-+]?%\}[\s\S]*?(\{%[-+]?\s*endraw\s*[-+]?%\}|$)/y;
const blocks = ['if', 'for', 'macro', 'call', 'filter', 'with', 'block'];

export function isTag(piece: string | Tag): piece is Tag {
  return typeof piece !== 'string';
}

export function referencesFile({ parts: [first] }: Tag): boolean {
  return typeof first === 'object' && first.use === 'template';
}

export function expressionsOf({ parts }: Tag): Expression[] {
  return parts.flatMap((part) => (typeof part === 'string' ? [] : [part.expression]));
}

/** An expression without braces, as in `when`. */
export function parseCondition(source: string): ParsedTemplate {
  const tokens = new TokenStream(source, scanTag(source, 0, 1, ''));
  return [parseTag('{{', tokens, 1, new Set(), '}}')];
}

export function parseTemplate(written: string): ParsedTemplate {
  const source = written.replace(header, '{#\n#}');
  const pieces: ParsedTemplate = [];
  const imported = new Set<string>();
  const opening = /\{[{%][-+]?|\{#/g;
  let [at, line] = [0, 1];
  for (let match = opening.exec(source); match; match = opening.exec(source)) {
    const text = source.slice(at, match.index);
    line += countNewlines(text);
    const { piece, end } = readPiece(source, match.index, match[0], line, imported);
    if (isTag(piece) && piece.keyword === 'import') for (const name of piece.binds) imported.add(name);
    if (text !== '') pieces.push(text);
    pieces.push(piece);
    line += countNewlines(source.slice(match.index, end));
    opening.lastIndex = at = end;
  }
  if (at < source.length) pieces.push(source.slice(at));
  checkNesting(pieces.filter(isTag));
  return withOptions(pieces, header.exec(written)?.[1] ?? '');
}

function readPiece(
  source: string,
  start: number,
  opener: string,
  line: number,
  imported: ReadonlySet<string>,
): { piece: string | Tag; end: number } {
  if (opener === '{#') {
    const end = source.indexOf('#}', start + 2) + 2;
    if (end > 1) return { piece: source.slice(start, end), end };
    throw new TemplateSyntaxError('"{#" starts a comment that is never closed. Put such text in {% raw %}.', line);
  }
  rawBlock.lastIndex = start;
  const raw = rawBlock.exec(source);
  if (raw?.[1] === '') throw new TemplateSyntaxError('This {% raw %} has no {% endraw %}.', line);
  // Unlike the engine, Jinja keeps the newline after {% raw %}.
  if (raw) return { piece: raw[0].replace(/^(\{%[-+]?\s*raw\s*)%/, '$1 +%'), end: start + raw[0].length };
  const tokens = scanTag(source, start + opener.length, line, opener[1] === '{' ? '}}' : '%}');
  const piece = parseTag(opener, new TokenStream(source, tokens), line, imported);
  return { piece, end: (tokens.at(-1)?.start ?? start) + piece.closer.length };
}

function parseTag(opener: string, tokens: TokenStream, line: number, imported: ReadonlySet<string>, closer = ''): Tag {
  const parser = new ExpressionParser(tokens, imported);
  const statement =
    opener[1] === '%'
      ? parseStatement(tokens, parser)
      : { keyword: '', parts: [{ expression: parser.tuple(), use: 'text' as const }], binds: [] };
  const end = tokens.peek();
  if (end.kind !== 'end') throw tokens.unexpected('the end of the expression');
  return { opener, closer: closer || end.text, ...statement, line, lastLine: end.line };
}

function checkNesting(tags: Tag[]): void {
  const open: Tag[] = [];
  for (const tag of tags) {
    const { keyword, parts, line } = tag;
    const inside = open.at(-1)?.keyword;
    if (blocks.includes(keyword) || (keyword === 'set' && !parts.includes('='))) open.push(tag);
    else if (keyword === `end${inside}`) open.pop();
    else if (keyword.startsWith('end') || (keyword === 'elif' && inside !== 'if')) {
      const expected = inside ? `Expected {% end${inside} %}.` : 'Nothing is open here.';
      throw new TemplateSyntaxError(`{% ${keyword} %} is out of place. ${expected}`, line);
    }
  }
  const last = open.at(-1);
  if (last) throw new TemplateSyntaxError(`This {% ${last.keyword} %} has no {% end${last.keyword} %}.`, last.line);
}

/** Ansible lets a template choose its whitespace rules on a first line that starts with `#jinja2:`. */
function withOptions(pieces: ParsedTemplate, options: string): ParsedTemplate {
  if (options === '') return pieces;
  const unknown = options.match(/\w+(?=\s*:)/g)?.find((name) => !/^(lstrip|trim)_blocks$/.test(name));
  if (unknown) throw new TemplateSyntaxError(`#jinja2 takes lstrip_blocks and trim_blocks, not "${unknown}".`, 1);
  const lstrip = /lstrip_blocks\W*true/i.test(options);
  const trim = !/trim_blocks\W*false/i.test(options);
  return pieces.map((piece, index) => {
    if (isTag(piece)) return !trim && piece.closer === '%}' ? { ...piece, closer: '+%}' } : piece;
    // The header's stand-in is a comment, which must not swallow the newline that follows it.
    if (index === 0) return '{#\n+#}';
    const next = pieces[index + 1] ?? '';
    const beforeBlock = isTag(next) ? next.opener === '{%' : /^\{#(?!\+)/.test(next);
    return lstrip && beforeBlock ? piece.replace(index === 1 ? /(^|\n)[ \t]+$/ : /(\n)[ \t]+$/, '$1') : piece;
  });
}

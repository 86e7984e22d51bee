import { limits } from '@trueup/shared/limits';

export class TemplateSyntaxError extends Error {
  constructor(
    message: string,
    readonly line: number,
  ) {
    super(message);
  }
}

export interface Token {
  kind: 'name' | 'number' | 'string' | 'symbol' | 'end';
  text: string;
  start: number;
  line: number;
}

const tokenPattern =
  /([\p{L}_][\p{L}\p{N}_]*)|(0[xob][\da-f_]+|\d[\d_]*(?:\.\d+)?(?:e[+-]?\d+)?)|("(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*')|(\*\*|\/\/|[=!<>]=|[-+*/%~<>=|.,:()[\]{}])/iuy;
const indexPattern = /()(\d+)/y;
const spacePattern = /\s*/y;
const closers = { '}}': /[-+]?\}\}/y, '%}': /[-+]?%\}/y, '': /$/y };

const tooLong = `This tag has more than ${limits.templateTagTokens} words and signs. Move its values to data.`;

function matchAt(pattern: RegExp, source: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(source);
}

export function countNewlines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

/** The tokens of one tag. The last is its closer, of kind `end`. */
export function scanTag(source: string, start: number, firstLine: number, closer: keyof typeof closers): Token[] {
  const tokens: Token[] = [];
  let braces = 0;
  for (let at = start, line = firstLine; ; ) {
    const space = matchAt(spacePattern, source, at)?.[0] ?? '';
    at += space.length;
    line += countNewlines(space);
    const end = braces > 0 && closer === '}}' ? null : matchAt(closers[closer], source, at);
    if (end) return [...tokens, { kind: 'end', text: end[0], start: at, line }];
    if (at >= source.length) throw new TemplateSyntaxError(`This tag is never closed with "${closer}".`, firstLine);
    const match =
      (tokens.at(-1)?.text === '.' && matchAt(indexPattern, source, at)) || matchAt(tokenPattern, source, at);
    if (!match) throw new TemplateSyntaxError(strayCharacter(source.charAt(at)), line);
    const [text, name, number, string] = match;
    tokens.push({ kind: name ? 'name' : number ? 'number' : string ? 'string' : 'symbol', text, start: at, line });
    if (tokens.length > limits.templateTagTokens) throw new TemplateSyntaxError(tooLong, firstLine);
    braces += text === '{' ? 1 : text === '}' ? -1 : 0;
    at += text.length;
    line += countNewlines(text);
  }
}

function strayCharacter(character: string): string {
  if (`"'`.includes(character)) return 'This quote is never closed.';
  return `${JSON.stringify(character)} can't stand in an expression. Text that only looks like a tag goes in {% raw %} or !raw.`;
}

const escapes: Record<string, string> = { n: '\n', r: '\r', t: '\t', '\n': '' };

/** Unknown escapes keep their backslash, so `'\1'` and `'\\1'` both name a group of a regular expression. */
export function unquote(quoted: string): string {
  return quoted
    .slice(1, -1)
    .replace(/\\(u[\da-fA-F]{4}|x[\da-fA-F]{2}|[nrt\n\\'"])/g, (_whole, code: string) =>
      code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (escapes[code] ?? code),
    );
}

export class TokenStream {
  private at = 0;

  constructor(
    private readonly source: string,
    private readonly tokens: Token[],
  ) {}

  peek(ahead = 0): Token {
    return this.tokens[Math.min(this.at + ahead, this.tokens.length - 1)] as Token;
  }

  next(): Token {
    const token = this.peek();
    this.at++;
    return token;
  }

  /** Moves past the given words if they come next. */
  skip(word: string, second?: string): boolean {
    const found = this.peek().text === word && (second === undefined || this.peek(1).text === second);
    if (found) this.at += second === undefined ? 1 : 2;
    return found;
  }

  /** Removes the given words wherever they come, from here on. */
  drop(...words: string[]): void {
    for (let at = this.tokens.length - 1; at >= this.at; at--) {
      if (words.every((word, ahead) => this.tokens[at + ahead]?.text === word)) this.tokens.splice(at, words.length);
    }
  }

  expect(word: string): void {
    if (!this.skip(word)) throw this.unexpected(`"${word}"`);
  }

  name(): string {
    if (this.peek().kind !== 'name') throw this.unexpected('a name');
    return this.next().text;
  }

  /** What was written from `first` up to here. */
  textSince(first: Token): string {
    return this.source.slice(first.start, this.peek().start).trim();
  }

  unexpected(wanted: string): TemplateSyntaxError {
    const { kind, text, line } = this.peek();
    const found = kind === 'end' ? 'the end of the expression' : `"${text}"`;
    // As in docker's and Prometheus's {{ .Name }}.
    const fix = wanted === 'a value' && /^[.$]$/.test(text) ? ' If it is for another tool, use !raw or {% raw %}.' : '';
    return new TemplateSyntaxError(`Expected ${wanted}, but found ${found}.${fix}`, line);
  }
}

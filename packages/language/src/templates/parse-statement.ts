import type { Expression } from './expression.ts';
import type { ExpressionParser } from './parse-expression.ts';
import { TemplateSyntaxError, type TokenStream } from './tokens.ts';

/** What becomes of an expression's value. `piped` is a chain of filters for the text of a block. */
export type Use = 'value' | 'text' | 'template' | 'piped';

/** Words that the engine takes as they are, or an expression. */
export type Part = string | { expression: Expression; use: Use };

export interface Statement {
  keyword: string;
  parts: Part[];
  binds: string[];
}

/** Reads the inside of one `{% … %}`. */
export function parseStatement(tokens: TokenStream, parser: ExpressionParser): Statement {
  const { line } = tokens.peek();
  const keyword = tokens.name();
  const reader = new StatementReader(tokens, parser);
  if (!reader.read(keyword)) throw new TemplateSyntaxError(`There is no {% ${keyword} %} statement.`, line);
  return { keyword, parts: reader.parts, binds: reader.binds };
}

class StatementReader {
  readonly parts: Part[] = [];
  readonly binds: string[] = [];

  constructor(
    private readonly tokens: TokenStream,
    private readonly parser: ExpressionParser,
  ) {}

  read(keyword: string): boolean {
    if (['if', 'elif', 'do'].includes(keyword)) this.add(this.parser.expression());
    else if (keyword === 'for') this.loop();
    else if (keyword === 'set') this.assignment();
    else if (keyword === 'with') this.scope();
    else if (keyword === 'macro' || keyword === 'call') this.macro(keyword);
    else if (keyword === 'filter') this.pipe();
    else if (['include', 'extends', 'import', 'from'].includes(keyword)) this.reference(keyword);
    else if (/^(else|block|end(if|for|set|with|macro|call|filter|block))$/.test(keyword)) this.words();
    else return false;
    return true;
  }

  private loop(): void {
    this.targets();
    this.require('in');
    const args = [this.parser.withoutIf()];
    while (this.tokens.skip(',')) args.push(this.parser.withoutIf());
    this.add(args.length > 1 ? { kind: 'list', args } : (args[0] as Expression));
    if (this.keep('if')) this.add(this.parser.expression());
    this.keep('recursive');
    this.binds.push('loop');
  }

  private assignment(): void {
    if (this.tokens.peek(1).text === '.') {
      const owner = this.tokens.name();
      this.tokens.next();
      this.parts.push(`${owner}.${this.tokens.name()}`);
    } else this.targets();
    if (this.keep('=')) this.add(this.parser.tuple());
    else if (this.keep('|')) this.pipe();
  }

  private scope(): void {
    while (this.tokens.peek().kind !== 'end') {
      this.targets();
      this.require('=');
      this.add(this.parser.expression());
      this.keep(',');
    }
  }

  private macro(keyword: string): void {
    if (keyword === 'macro') this.parts.push(this.bind());
    this.binds.push('caller');
    if (this.keep('(')) {
      while (!this.keep(')')) {
        this.parts.push(this.bind());
        if (this.keep('=')) this.add(this.parser.expression());
        this.keep(',');
      }
    }
    if (keyword === 'call') this.add(this.parser.expression());
  }

  private pipe(): void {
    const first = this.tokens.peek();
    let chain: Expression = { kind: 'literal', value: '' };
    do chain = this.parser.filter(chain, first);
    while (this.tokens.skip('|'));
    this.add(chain, 'piped');
  }

  private reference(keyword: string): void {
    this.add(this.parser.expression(), 'template');
    const words = this.words();
    const bindsNames = keyword === 'import' || keyword === 'from';
    if (bindsNames) this.binds.push(...words.filter((word) => !['import', 'as', ','].includes(word)));
  }

  /** The rest of the tag. Every template sees the host, so `with context` changes nothing. */
  private words(): string[] {
    const words: string[] = [];
    while (this.tokens.peek().kind !== 'end') {
      if (this.tokens.skip('with', 'context') || this.tokens.skip('without', 'context')) continue;
      words.push(this.tokens.skip(',') ? ',' : this.tokens.name());
    }
    this.parts.push(...words);
    return words;
  }

  private targets(): void {
    this.parts.push(this.pattern());
  }

  private pattern(): string {
    const names: string[] = [];
    do {
      if (!this.tokens.skip('(')) names.push(this.bind());
      else {
        names.push(this.pattern());
        this.tokens.expect(')');
      }
    } while (this.tokens.skip(','));
    return names.length > 1 ? `(${names.join(', ')})` : names.join();
  }

  private bind(): string {
    const name = this.tokens.name();
    this.binds.push(name);
    return name;
  }

  private add(expression: Expression, use: Use = 'value'): void {
    this.parts.push({ expression, use });
  }

  private keep(word: string): boolean {
    const found = this.tokens.skip(word);
    if (found) this.parts.push(word);
    return found;
  }

  private require(word: string): void {
    if (!this.keep(word)) throw this.tokens.unexpected(`"${word}"`);
  }
}

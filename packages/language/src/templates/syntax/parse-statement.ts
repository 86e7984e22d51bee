import { type Call, type Chain, type Expression, markFirstOperands } from './expression.ts';
import type { ExpressionParser } from './parse-expression.ts';
import { TemplateSyntaxError, type TokenStream } from './tokens.ts';

/** A name, or the names that a list is unpacked into. */
export type Pattern = string | Pattern[];
export type Target = Pattern | { namespace: string; key: string };

/** Text, with its whitespace already trimmed, and statements. */
export type Body = (string | Tag)[];

export interface MacroDefinition {
  name: string;
  parameters: { name: string; fallback: Expression | undefined }[];
  /** The names that the macro takes from where it is defined. Unset if it reads no name at all. */
  captures?: ReadonlySet<string> | undefined;
}

type Statement =
  | { kind: 'print'; value: Expression }
  | { kind: 'if' | 'elif'; test: Expression }
  | { kind: 'else' }
  | {
      kind: 'for';
      target: Pattern;
      list: Expression;
      test: Expression | undefined;
      recursive: boolean;
      /** All that the loop reads in each item. Unset if it may read anything. */
      paths?: string[][] | undefined;
    }
  | { kind: 'set' | 'do'; target: Target; value: Expression }
  /** `{% set … %}…{% endset %}`. */
  | { kind: 'capture'; target: Target; filters: Chain | undefined }
  | { kind: 'filter'; filters: Chain }
  | { kind: 'with'; assignments: [Pattern, Expression][] }
  | { kind: 'macro'; macro: MacroDefinition }
  | { kind: 'call'; macro: MacroDefinition; call: Call }
  | { kind: 'block'; name: string }
  /** `isCaptured`: it stands in a body whose text becomes a value. */
  | { kind: 'extends'; template: Expression; isCaptured?: boolean }
  | { kind: 'include'; template: Expression; optional: boolean }
  | { kind: 'import'; template: Expression; alias: string }
  | { kind: 'from'; template: Expression; names: [name: string, alias: string][] }
  | { kind: 'end'; of: string; name: string | undefined };

/** One `{{ … }}` or `{% … %}`, and a node of the template's tree. */
export type Tag = Statement & {
  line: number;
  /** The names that it defines. */
  binds: string[];
  /** Every expression in the tag itself, in the order written. */
  expressions: Expression[];
  /** What follows it, up to its first clause or its end. */
  body: Body;
  /** Its `elif` and `else` tags. */
  clauses: Tag[];
};

export type TagOf<Kind extends Tag['kind']> = Tag & { kind: Kind };

const reservedNames = ['true', 'True', 'false', 'False', 'none', 'None', 'loop', 'self'];

/** Reads the inside of one tag. */
export class TagParser {
  private readonly binds: string[] = [];
  private readonly expressions: Expression[] = [];

  constructor(
    private readonly tokens: TokenStream,
    private readonly parser: ExpressionParser,
  ) {}

  read(form: 'print' | 'statement', line: number): Tag {
    const statement = form === 'print' ? { kind: form, value: this.noted(this.parser.tuple()) } : this.statement();
    if (this.tokens.peek().kind !== 'end') throw this.tokens.unexpected('the end of the expression');
    return { line, binds: this.binds, expressions: this.expressions, body: [], clauses: [], ...statement };
  }

  private statement(): Statement {
    const { line } = this.tokens.peek();
    const kind = this.tokens.name();
    if (/^(else|block|end)/.test(kind)) this.dropContext();
    switch (kind) {
      case 'if':
      case 'elif':
        return { kind, test: this.expression() };
      case 'else':
        return { kind };
      case 'for':
        return this.loop();
      case 'set':
        return this.assignment();
      case 'do':
        return { kind, target: '_', value: this.expression() };
      case 'filter':
        return { kind, filters: this.filters() };
      case 'with':
        return { kind, assignments: this.untilEnd(() => this.withAssignment()) };
      case 'macro':
        return { kind, macro: this.macro(this.bind(), true) };
      case 'call':
        return this.callBlock(line);
      case 'block':
        return { kind, name: this.tokens.name() };
      case 'extends':
      case 'include':
      case 'import':
      case 'from':
        return this.reference(kind);
    }
    const [, of] = /^end(if|for|set|with|macro|call|filter|block)$/.exec(kind) ?? [];
    if (of === undefined) throw new TemplateSyntaxError(`There is no {% ${kind} %} statement.`, line);
    const isNamed = of === 'block' && this.tokens.peek().kind === 'name';
    return { kind: 'end', of, name: isNamed ? this.tokens.name() : undefined };
  }

  private loop(): Statement {
    const target = this.pattern();
    this.tokens.expect('in');
    const args = [this.parser.withoutIf()];
    while (this.tokens.skip(',')) args.push(this.parser.withoutIf());
    const list = this.noted<Expression>(args.length > 1 ? { kind: 'list', args } : (args[0] as Expression));
    const test = this.tokens.skip('if') ? this.expression() : undefined;
    this.binds.push('loop');
    return { kind: 'for', target, list, test, recursive: this.tokens.skip('recursive') };
  }

  private assignment(): Statement {
    const target = this.tokens.peek(1).text === '.' ? this.namespaceKey() : this.pattern();
    if (!Array.isArray(target) && this.tokens.peek().text !== '=') {
      return { kind: 'capture', target, filters: this.tokens.skip('|') ? this.filters() : undefined };
    }
    this.tokens.expect('=');
    return { kind: 'set', target, value: this.noted(this.parser.tuple()) };
  }

  private namespaceKey(): Target {
    const namespace = this.tokens.name();
    this.tokens.next();
    return { namespace, key: this.tokens.name() };
  }

  private withAssignment(): [Pattern, Expression] {
    const target = this.pattern();
    this.tokens.expect('=');
    return [target, this.expression()];
  }

  private macro(name: string, hasParameters: boolean): MacroDefinition {
    this.binds.push('caller');
    if (!hasParameters) return { name, parameters: [] };
    this.tokens.expect('(');
    let needsDefault = false;
    const parameters = this.parser.commaSeparated(')', () => {
      const name = this.bind();
      needsDefault ||= this.tokens.peek().text === '=';
      if (needsDefault) this.tokens.expect('=');
      return { name, fallback: needsDefault ? this.expression() : undefined };
    });
    return { name, parameters };
  }

  private callBlock(line: number): Statement {
    const macro = this.macro('caller', this.tokens.peek().text === '(');
    const call = this.expression();
    if (call.kind !== 'call') throw new TemplateSyntaxError('{% call %} needs a call of a macro.', line);
    return { kind: 'call', macro, call };
  }

  private filters(): Chain {
    const first = this.tokens.peek();
    let chain = this.parser.filter({ kind: 'literal', value: '' }, first);
    while (this.tokens.skip('|')) chain = this.parser.filter(chain, first);
    return this.noted(chain);
  }

  private reference(kind: 'extends' | 'include' | 'import' | 'from'): Statement {
    const template = this.expression();
    this.dropContext();
    if (kind === 'extends') return { kind, template };
    if (kind === 'include') return { kind, template, optional: this.tokens.skip('ignore', 'missing') };
    this.tokens.expect(kind === 'import' ? 'as' : 'import');
    if (kind === 'import') return { kind, template, alias: this.bind() };
    const names = this.untilEnd((): [string, string] => {
      const name = this.bind();
      return [name, this.tokens.skip('as') ? this.bind() : name];
    });
    return { kind, template, names };
  }

  /** Every template sees the host, so these words change nothing, in any tag that ends in plain words. */
  private dropContext(): void {
    this.tokens.drop('with', 'context');
    this.tokens.drop('without', 'context');
  }

  private untilEnd<Item>(item: () => Item): Item[] {
    const items: Item[] = [];
    while (this.tokens.peek().kind !== 'end') {
      items.push(item());
      if (!this.tokens.skip(',')) break;
    }
    return items;
  }

  private pattern(): Pattern {
    const parts: Pattern[] = [];
    do {
      const isNested = this.tokens.skip('(');
      parts.push(isNested ? this.pattern() : this.bind());
      if (isNested) this.tokens.expect(')');
    } while (this.tokens.skip(','));
    return parts.length > 1 ? parts : (parts[0] as Pattern);
  }

  private bind(): string {
    const { line } = this.tokens.peek();
    const name = this.tokens.name();
    if (reservedNames.includes(name)) throw new TemplateSyntaxError(`"${name}" is reserved. Use another name.`, line);
    this.binds.push(name);
    return name;
  }

  private expression(): Expression {
    return this.noted(this.parser.expression());
  }

  private noted<Read extends Expression>(expression: Read): Read {
    markFirstOperands(expression);
    this.expressions.push(expression);
    return expression;
  }
}

import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { methods } from '../operations/methods.ts';
import { type Arguments, type Chain, type Expression, literal, type Step, writtenPath } from './expression.ts';
import { TemplateSyntaxError, type Token, type TokenStream, unquote } from './tokens.ts';

const constants = new Map<string, Json>(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);
/** Loosest first. */
const arithmetic = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];
const keywords = ['and', 'or', 'else', 'if', 'is', 'not', 'in', 'recursive'];

/** Reads Jinja expressions. `imported` are the names of imported templates, whose macros are not methods. */
export class ExpressionParser {
  private depth = 0;

  constructor(
    private readonly tokens: TokenStream,
    private readonly imported: ReadonlySet<string>,
  ) {}

  expression(): Expression {
    let value = this.withoutIf();
    while (this.tokens.skip('if')) {
      const test = this.withoutIf();
      value = { kind: 'if', args: [test, value, this.tokens.skip('else') ? this.expression() : literal('')] };
    }
    return value;
  }

  withoutIf(): Expression {
    if (++this.depth > limits.templateNesting) {
      const message = `This expression nests more than ${limits.templateNesting} deep.`;
      throw new TemplateSyntaxError(message, this.tokens.peek().line);
    }
    const value = this.joined('or', () => this.joined('and', () => this.negation()));
    this.depth--;
    return value;
  }

  /** One expression, or several with commas between them. */
  tuple(): Expression {
    const first = this.expression();
    if (this.tokens.peek().text !== ',') return first;
    const args = [first];
    while (this.tokens.skip(',') && this.tokens.peek().text !== ')') args.push(this.expression());
    return { kind: 'list', args };
  }

  /** Reads up to and with the closing parenthesis. */
  arguments(): Arguments {
    const named: string[] = [];
    const args = this.commaSeparated(')', () => {
      if (this.tokens.peek(1).text === '=' || named.length > 0) {
        named.push(this.tokens.name());
        this.tokens.expect('=');
      }
      return this.expression();
    });
    return { args, named };
  }

  filter(base: Expression, first: Token): Chain {
    let name = this.tokens.name();
    // Ansible's long names, such as ansible.builtin.combine, end in the short one.
    while (/^(ansible|builtin|utils|netcommon)$/.test(name) && this.tokens.skip('.')) name = this.tokens.name();
    return this.extend(base, first, 'filter', name, this.tokens.skip('(') ? this.arguments() : []);
  }

  private joined(name: string, operand: () => Expression): Expression {
    const args = [operand()];
    while (this.tokens.skip(name)) args.push(operand());
    return args.length === 1 ? (args[0] as Expression) : { kind: 'operator', name, args };
  }

  private negation(): Expression {
    let negations = 0;
    while (this.tokens.skip('not')) negations++;
    const value = this.comparison();
    return negations === 0 ? value : negations % 2 === 1 ? not(value) : not(not(value));
  }

  private comparison(): Expression {
    const first = this.tokens.peek();
    const parts: Expression[] = [];
    let left = this.arithmetic(0);
    for (;;) {
      const negated = this.tokens.skip('not', 'in');
      const name = negated ? 'in' : ['==', '!=', '<', '<=', '>', '>=', 'in'].find((each) => this.tokens.skip(each));
      if (name === undefined) break;
      const right = this.arithmetic(0);
      let part: Expression = { kind: 'operator', name, args: [left, right] };
      if (name === 'in' && isStore(right))
        part = this.extend(this.extend(right, first, 'key', '', [left]), first, 'test', 'defined', []);
      else if (name === 'in') part = this.extend(right, first, 'test', 'contains', [left]);
      else if (/^[<>]/.test(name)) part = this.extend(left, first, 'test', name, [right]);
      parts.push(negated ? not(part) : part);
      left = right;
    }
    return parts.length > 1 ? { kind: 'operator', name: 'and', args: parts } : (parts[0] ?? left);
  }

  private arithmetic(level: number): Expression {
    const operators = arithmetic[level];
    if (!operators) return this.filtered();
    const first = this.tokens.peek();
    let left = this.arithmetic(level + 1);
    while (operators.includes(this.tokens.peek().text)) {
      const name = this.tokens.next().text;
      const right = this.arithmetic(level + 1);
      if (name === '%' || name === '~') left = this.extend(left, first, 'operator', name, [right]);
      else if (left.kind === 'operator' && left.name === name && left.args.length > 1) left.args.push(right);
      else left = { kind: 'operator', name, args: [left, right] };
    }
    return left;
  }

  private filtered(): Expression {
    const first = this.tokens.peek();
    const negative = this.tokens.skip('-');
    if (!negative) this.tokens.skip('+');
    let value = this.postfix(this.primary(), first);
    if (negative) value = { kind: 'operator', name: '-', args: [value] };
    for (;;) {
      if (this.tokens.skip('|')) value = this.postfix(this.filter(value, first), first);
      else if (this.tokens.skip('is', 'not')) value = not(this.test(value, first));
      else if (this.tokens.skip('is')) value = this.test(value, first);
      else return value;
    }
  }

  private test(base: Expression, first: Token): Expression {
    const name = this.tokens.name();
    if (this.tokens.skip('(')) return this.extend(base, first, 'test', name, this.arguments());
    const next = this.tokens.peek();
    const bare =
      next.kind === 'symbol' ? '[{'.includes(next.text) : next.kind !== 'end' && !keywords.includes(next.text);
    return this.extend(base, first, 'test', name, bare ? [this.postfix(this.primary(), next)] : []);
  }

  private postfix(base: Expression, first: Token): Expression {
    for (let value = base; ; ) {
      if (this.tokens.skip('.')) value = this.attribute(value, first);
      else if (this.tokens.skip('[')) value = this.subscript(value, first);
      else return value;
    }
  }

  private attribute(base: Expression, first: Token): Expression {
    if (this.tokens.peek().kind === 'number') return this.extend(base, first, 'key', '', [this.primary()]);
    const name = this.tokens.name();
    if (!this.tokens.skip('(')) return this.extend(base, first, 'key', '', [literal(name)]);
    const owner = writtenPath(base)?.name ?? '';
    const isMacro = base.kind === 'name' && (this.imported.has(owner) || owner === 'loop' || owner === 'self');
    if (isMacro) return { kind: 'call', callee: `${owner}.${name}`, line: first.line, ...this.arguments() };
    if (!methods.has(name)) throw new TemplateSyntaxError(`There is no method "${name}".`, first.line);
    const given = this.arguments();
    if (name !== 'get' || !isStore(base)) return this.extend(base, first, 'method', name, given);
    const [key = literal(''), fallback = literal(null)] = given.args;
    return this.extend(this.extend(base, first, 'key', '', [key]), first, 'filter', 'default', [fallback]);
  }

  private subscript(base: Expression, first: Token): Expression {
    const bounds: Expression[] = [];
    if (this.tokens.peek().text === ']') throw this.tokens.unexpected('a key');
    do bounds.push([':', ']'].includes(this.tokens.peek().text) ? literal(null) : this.expression());
    while (bounds.length < 3 && this.tokens.skip(':'));
    this.tokens.expect(']');
    return this.extend(base, first, bounds.length === 1 ? 'key' : 'operator', '[:]', bounds);
  }

  private primary(): Expression {
    const first = this.tokens.peek();
    const { kind, text, line } = first;
    if (this.tokens.skip('[')) return { kind: 'list', args: this.commaSeparated(']', () => this.expression()) };
    if (this.tokens.skip('{')) return { kind: 'map', args: this.commaSeparated('}', () => this.entry()).flat() };
    if (this.tokens.skip('(', ')')) return { kind: 'list', args: [] };
    if (this.tokens.skip('(')) {
      const inner = this.tuple();
      this.tokens.expect(')');
      return inner;
    }
    if (kind === 'symbol' || kind === 'end' || keywords.includes(text)) throw this.tokens.unexpected('a value');
    this.tokens.next();
    if (kind === 'number') {
      const value = Number(text.replaceAll('_', ''));
      if (Number.isNaN(value)) throw new TemplateSyntaxError(`${text} is not a number.`, line);
      return { kind: 'literal', value, text };
    }
    if (kind === 'string') {
      let value = unquote(text);
      while (this.tokens.peek().kind === 'string') value += unquote(this.tokens.next().text);
      return literal(value);
    }
    if (constants.has(text)) return literal(constants.get(text) ?? null);
    return this.tokens.skip('(') ? this.call(first) : { kind: 'name', name: text, line };
  }

  private call(callee: Token): Expression {
    const { args, named } = this.arguments();
    // With one argument, which may be a list of pairs, dict() works on JSON as a filter does.
    const pairs = callee.text === 'dict' && args.length === 1 && named.length === 0 ? args[0] : undefined;
    if (pairs) return this.extend(pairs, callee, 'operator', 'dict', []);
    return { kind: 'call', callee: callee.text, line: callee.line, args, named };
  }

  private entry(): Expression[] {
    const key = this.expression();
    this.tokens.expect(':');
    return [key, this.expression()];
  }

  commaSeparated<Item>(closer: string, item: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.tokens.skip(closer)) {
      items.push(item());
      if (!this.tokens.skip(',') && this.tokens.peek().text !== closer) throw this.tokens.unexpected(`"${closer}"`);
    }
    return items;
  }

  private extend(
    base: Expression,
    first: Token,
    kind: Step['kind'],
    name: string,
    given: Arguments | Expression[],
  ): Chain {
    const { args, named } = Array.isArray(given) ? { args: given, named: [] } : given;
    const step = { kind, name, args, named, text: this.tokens.textSince(first) };
    if (base.kind === 'chain') return { kind: 'chain', base: base.base, steps: [...base.steps, step], line: base.line };
    return { kind: 'chain', base, steps: [step], line: first.line };
  }
}

/** `store.get(key)` and `key in store` must read that key alone: another may be sensitive, or set by the reader. */
function isStore(value: Expression): boolean {
  return value.kind === 'name' && value.name === 'store';
}

function not(value: Expression): Expression {
  return { kind: 'operator', name: 'not', args: [value] };
}

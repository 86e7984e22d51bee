// MiniJinja lets undefined values through, and copies its whole context into WASM for each render. So a template is
// rewritten before the engine sees it: the engine keeps statements, macros, operators and whitespace, and every name,
// key and filter becomes a call back to `_run`. That is where undefined values are refused and reads are seen.
import type { Json } from '@trueup/shared/json';
import { type Arguments, type Chain, type Expression, literal, type Step } from './expression.ts';
import { type HeldNames, pathsReadInLoop } from './narrowing.ts';
import type { Use } from './parse-statement.ts';
import { isTag, type ParsedTemplate, type Tag } from './parse-template.ts';

/** `lenient` may be undefined, `result` is the value of the whole template. For the others, see `HeldNames`. */
export type CallUse = Use | 'lenient' | 'result' | 'mutable' | 'held';

/** A step whose arguments are known, or `undefined` where the engine passes them in. */
export interface BoundStep extends Omit<Step, 'args'> {
  args: (Json | undefined)[];
}

/** One call of `_run` in a rewritten template. */
export interface CallSite {
  id: number;
  /** Unset in a template that is written inline. */
  file: string | undefined;
  line: number;
  use: CallUse;
  steps: BoundStep[];
  /** Where the chain starts. The engine passes a local name's value with `followed` steps already done. */
  base:
    | { kind: 'value' }
    | { kind: 'fleet' | 'secret'; written: boolean }
    | { kind: 'name'; name: string; followed: number };
}

export const engineFunctions = ['range', 'dict', 'namespace'];

export interface Rewritten {
  /** For the engine, with every tag still on its line. */
  source: string;
  /** Set for text with nothing but values in it, such as `/srv/{{ item | lower }}`, which can do without the engine. */
  plain?: (string | CallSite)[];
}

export function isSingleExpression(template: ParsedTemplate): boolean {
  const [first = ''] = template;
  return template.length === 1 && isTag(first) && first.keyword === '';
}

export class Instrumenter {
  private readonly bound: ReadonlySet<string>;
  private line = 1;

  constructor(
    private readonly template: ParsedTemplate,
    private readonly file: string | undefined,
    private readonly sites: CallSite[],
    private readonly held: HeldNames,
  ) {
    this.bound = new Set(template.filter(isTag).flatMap((tag) => tag.binds));
  }

  rewrite(): Rewritten {
    const sources: string[] = [];
    const plain: (string | CallSite)[] = [];
    for (const [index, piece] of this.template.entries()) {
      const firstSite = this.sites.length;
      sources.push(isTag(piece) ? this.tag(piece, index) : piece);
      const site = this.sites[firstSite];
      if (isTag(piece) ? site && sources.at(-1) === `{{  (_outer|_run(${site.id})) }}` : !/^\{[%#]/.test(piece)) {
        plain.push(site ?? String(piece));
      }
    }
    return { source: sources.join(''), ...(plain.length === sources.length ? { plain } : {}) };
  }

  private tag(tag: Tag, position: number): string {
    this.line = tag.line;
    const parts = tag.parts.map((part, index) => {
      if (typeof part === 'string') return part;
      const paths = tag.keyword === 'for' && index === 2 ? pathsReadInLoop(this.template, position) : undefined;
      return this.emit(paths ? this.narrowed(part.expression, paths) : part.expression, this.useIn(tag, part));
    });
    // The engine's `do` takes only a call.
    const inside = tag.keyword === 'do' ? `set _ = ${parts.join(' ')}` : `${tag.keyword} ${parts.join(' ')}`;
    return `${tag.opener} ${inside} ${'\n'.repeat(tag.lastLine - tag.line)}${tag.closer}`;
  }

  private useIn({ keyword, binds }: Tag, { use, expression }: { use: Use; expression: Expression }): CallUse {
    if (this.file === undefined && isSingleExpression(this.template)) return 'result';
    const isNamespace = expression.kind === 'call' && expression.callee === 'namespace';
    const assignsOne = keyword === 'set' && use === 'value' && binds.length === 1 && !isNamespace;
    return (assignsOne && this.held.get(binds.join())) || use;
  }

  private narrowed(list: Expression, paths: string[][]): Expression {
    const chain = this.asChain(list);
    const step: Step = { kind: 'operator', name: 'only', args: [literal(paths)], named: [], text: '' };
    return { ...chain, steps: [...chain.steps, step] };
  }

  private emit(expression: Expression, use: CallUse): string {
    const needsCall = use !== 'value' && use !== 'lenient';
    if (needsCall || expression.kind === 'chain' || expression.kind === 'name' || isLookUp(expression)) {
      return this.chain(this.asChain(expression), use);
    }
    if (expression.kind === 'literal') return expression.text ?? engineLiteral(expression.value);
    if (expression.kind === 'call') return `${expression.callee}(${this.arguments(expression)})`;
    if (expression.kind === 'if') {
      const [test, then, otherwise] = expression.args;
      return `(${this.emit(then, use)} if ${this.emit(test, 'value')} else ${this.emit(otherwise, use)})`;
    }
    const args = expression.args.map((arg) => this.emit(arg, 'value'));
    if (expression.kind === 'operator') {
      return args.length === 1 ? `(${expression.name} ${args[0]})` : `(${args.join(` ${expression.name} `)})`;
    }
    if (expression.kind === 'list') return `[${args.join(', ')}]`;
    return `{${args.map((arg, index) => `${arg}${index % 2 === 0 ? ':' : ','} `).join('')}}`;
  }

  private arguments({ args, named }: Arguments): string {
    const names = [...Array<string>(args.length - named.length).fill(''), ...named.map((name) => `${name}=`)];
    return args.map((arg, index) => names[index] + this.emit(arg, 'value')).join(', ');
  }

  private asChain(base: Expression): Chain {
    return base.kind === 'chain'
      ? base
      : { kind: 'chain', base, steps: [], line: 'line' in base ? base.line : this.line };
  }

  private chain({ base, steps, line }: Chain, use: CallUse): string {
    const passed = steps.flatMap((step) =>
      step.args.filter((arg) => arg.kind !== 'literal').map((arg) => this.emit(arg, 'lenient')),
    );
    const bound = steps.map((step) => ({
      ...step,
      args: step.args.map((arg) => (arg.kind === 'literal' ? arg.value : undefined)),
    }));
    const site: CallSite = { id: this.sites.length, file: this.file, line, use, steps: bound, base: { kind: 'value' } };
    this.sites.push(site);
    const call = `_run(${[site.id, ...passed].join(', ')})`;
    if (use === 'piped') return call;
    if (base.kind === 'name') return this.fromName(base.name, steps, site, call);
    if (base.kind === 'call' && isLookUp(base)) {
      site.base = { kind: base.callee === 'fleet' ? 'fleet' : 'secret', written: base.args[0]?.kind === 'literal' };
      return `(${this.emit(base.args[0] ?? literal(null), 'value')}|${call})`;
    }
    if (base.kind === 'list' && /^(select|reject|map)$/.test(steps[0]?.name ?? '')) {
      return `([${base.args.map((arg) => this.emit(arg, 'lenient')).join(', ')}]|${call})`;
    }
    return `(${this.emit(base, 'lenient')}|${call})`;
  }

  /** Only the engine knows whether a name is local, since an included template sees its includer's. */
  private fromName(name: string, steps: Step[], site: CallSite, call: string): string {
    const keys = this.held.has(name) ? [] : attributeNames(steps);
    site.base = { kind: 'name', name, followed: keys.length };
    const mayBeLocal = this.bound.has(name) || (this.file !== undefined && !engineFunctions.includes(name));
    if (!mayBeLocal) return `(_outer|${call})`;
    const local = name + keys.map((key) => `[${engineLiteral(key)}]`).join('');
    const absent = `(_missing if ${name} is defined else _outer)`;
    const next = steps[keys.length];
    // The next two forms spare a copy of the local value, which may be large.
    if (!next && !this.held.has(name) && (site.use === 'value' || site.use === 'lenient')) {
      return `(${local} if ${local} is defined else ${absent}|${call})`;
    }
    const value = next?.kind === 'test' && /^(un)?defined$/.test(next.name) ? 'true' : local;
    return `((${value} if ${local} is defined else ${absent})|${call})`;
  }
}

export function leadingKeys(steps: Pick<Step, 'kind'>[]): number {
  const other = steps.findIndex((step) => step.kind !== 'key');
  return other < 0 ? steps.length : other;
}

/** The engine follows these as we would. Other keys it may not: to it, 80 is not the key "80". */
function attributeNames(steps: Step[]): string[] {
  const names: string[] = [];
  for (const {
    kind,
    args: [key],
  } of steps) {
    if (kind !== 'key' || key?.kind !== 'literal' || typeof key.value !== 'string') break;
    names.push(key.value);
  }
  return names;
}

function isLookUp(expression: Expression): boolean {
  return expression.kind === 'call' && (expression.callee === 'fleet' || expression.callee === 'secret');
}

function engineLiteral(value: Json): string {
  return value === null ? 'none' : JSON.stringify(value);
}

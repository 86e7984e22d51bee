import type { Json } from '@trueup/shared/json';

/** The last `named.length` of `args` were given by name. */
export interface Arguments {
  args: Expression[];
  named: string[];
}

/** One thing done to a value. `~`, `%`, `in`, slices and orderings work on JSON as filters do, so they are steps too. */
export interface Step extends Arguments {
  kind: 'key' | 'filter' | 'test' | 'method' | 'operator';
  name: string;
  /** The chain as written, up to and with this step. */
  text: string;
}

export interface Chain {
  kind: 'chain';
  base: Expression;
  steps: Step[];
  line: number;
}

/** `callee` is a name, or `OWNER.NAME` for a macro of an imported template, a block of `self` and a method of `loop`. */
export interface Call extends Arguments {
  kind: 'call';
  callee: string;
  line: number;
  /** Set if no other value of its tag waits for its result. */
  isFirstOperand?: boolean;
}

export type Expression =
  | Chain
  /** `text` tells 1.0 from 1. */
  | { kind: 'literal'; value: Json; text?: string }
  | { kind: 'name'; name: string; line: number }
  | { kind: 'list' | 'map'; args: Expression[] }
  | { kind: 'operator'; name: string; args: Expression[] }
  | { kind: 'if'; args: [test: Expression, then: Expression, otherwise: Expression] }
  | Call;

export function literal(value: Json): Expression {
  return { kind: 'literal', value };
}

/** Calls `visit` for an expression and all inside it. A name at the base of a chain is part of that chain. */
export function walk(expression: Expression, visit: (each: Expression) => void): void {
  visit(expression);
  if (expression.kind === 'chain') {
    if (expression.base.kind !== 'name') walk(expression.base, visit);
    for (const step of expression.steps) for (const arg of step.args) walk(arg, visit);
  } else if ('args' in expression) for (const arg of expression.args) walk(arg, visit);
}

export function markFirstOperands(expression: Expression): void {
  if (expression.kind === 'call') expression.isFirstOperand = true;
  if (expression.kind === 'chain') markFirstOperands(expression.base);
  if (!('args' in expression)) return;
  const chooses = expression.kind === 'if' || (expression.kind === 'operator' && /^(and|or)$/.test(expression.name));
  for (const arg of chooses ? expression.args : expression.args.slice(0, 1)) markFirstOperands(arg);
}

/** The name that an expression starts from, and the keys that follow it as far as they are written out. */
export function writtenPath(expression: Expression): { name: string; path: string[]; line: number } | undefined {
  const base = expression.kind === 'chain' ? expression.base : expression;
  if (base.kind !== 'name') return undefined;
  const path: string[] = [];
  for (const { kind, args } of expression.kind === 'chain' ? expression.steps : []) {
    if (kind !== 'key' || args[0]?.kind !== 'literal') break;
    path.push(String(args[0].value));
  }
  return { name: base.name, path, line: base.line };
}

/** Which of the two functions that ask the scope an expression starts from, if any. */
export function lookUpOf(expression: Expression): 'fleet' | 'secret' | undefined {
  const base = expression.kind === 'chain' ? expression.base : expression;
  return base.kind === 'call' && (base.callee === 'fleet' || base.callee === 'secret') ? base.callee : undefined;
}

export function leadingKeys(steps: Pick<Step, 'kind'>[]): number {
  const other = steps.findIndex((step) => step.kind !== 'key');
  return other < 0 ? steps.length : other;
}

/** Literals, lists and maps of literals, and operators on those. */
export function isConstant(expression: Expression): boolean {
  if (expression.kind === 'operator') return expression.args.every(isConstant);
  const isCollection = expression.kind === 'list' || expression.kind === 'map';
  return (isCollection ? expression.args : [expression]).every(({ kind }) => kind === 'literal');
}

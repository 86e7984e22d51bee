import type { Json } from '@trueup/shared/json';
import type { Place } from '../../site/site-files.ts';
import { mutatingMethods } from '../operations/methods.ts';
import { defined, type Maybe, Undefined, UndefinedUse } from '../operations/operation.ts';
import { describeFailure, nameQuestion, type Question, RenderStopped, type Scope, type ScopeAnswer } from '../scope.ts';
import {
  type Call,
  type Chain,
  type Expression,
  isConstant,
  leadingKeys,
  lookUpOf,
  type Step,
  writtenPath,
} from '../syntax/expression.ts';
import type { DataNames } from '../syntax/names.ts';
import type { ParsedTemplate } from '../syntax/parse-template.ts';
import { calculate, equals, float, mapOf, negate, whole } from '../values/arithmetic.ts';
import { toText, wellFormed } from '../values/data.ts';
import {
  attribute,
  copyOf,
  type Entry,
  isData,
  isTrue,
  listOf,
  OwnCopy,
  toData,
  type Value,
} from '../values/objects.ts';
import type { Powers } from '../values/power.ts';
import { metered, sizeOf, slotBytes, withinValueLimits } from '../values/size.ts';
import { Budget } from './budget.ts';
import { Frame } from './frame.ts';
import { documentedFunctions } from './functions.ts';
import { mayShow } from './may-show.ts';
import { failureOf, keyOf, type ReadyStep, runSteps, undefinedName } from './steps.ts';

export interface Template extends ParsedTemplate {
  /** Unset for a template that is written inline. */
  file: string | undefined;
}

/** See `Budget.enter`. */
const levelsOf = { name: 1, if: 1, operator: 2, list: 2, map: 2, call: 3, chain: 3 };

/** Evaluates the expressions of one render. All that a template learns of the world goes through `ask`. */
export abstract class Evaluator {
  /** Whether it has read a secret. */
  sensitive = false;
  protected readonly budget = new Budget();
  protected frame = new Frame();
  /** With `template`, where the render is. A failure leaves both as they are, and so gets its place. */
  protected line = 1;
  /** The part of an `OwnCopy` that the last snapshot was taken of. */
  private lastCopied: Json = null;
  /** What the scope gave last. A filter such as `default` hands it on, and so makes nothing new. */
  private lastAnswer: Json | undefined;

  constructor(
    protected template: Template,
    private readonly scope: Scope,
    private readonly start: Place,
    private readonly dataNames: DataNames,
    private readonly powers: Powers,
  ) {
    this.budget.roots.push(this.frame);
  }

  protected abstract call(call: Call): Value;

  place(): Place {
    const { file } = this.template;
    return file === undefined
      ? { ...this.start, line: this.start.line + this.line - 1 }
      : { file, line: this.line, column: 1 };
  }

  protected value(expression: Expression, isResult = false): Value {
    const value = this.evaluate(expression, isResult);
    if (value instanceof Undefined) throw new UndefinedUse(value);
    return value;
  }

  protected data(expression: Expression): Json {
    return finite(this.converted(this.value(expression, true)));
  }

  /** What `{% set NAME = … %}` stores. */
  protected assignedTo(name: string, expression: Expression): Value {
    const use = expression.kind === 'call' && expression.callee === 'namespace' ? undefined : this.dataNames.get(name);
    if (use === undefined) return this.value(expression);
    const data = this.data(expression);
    if (use === 'mutable') return this.ownCopy(data);
    // A name for hosts is never copied, so it follows the changes to a list that it was taken from.
    const isPart =
      typeof data === 'object' && data && this.local(writtenPath(expression)?.name ?? '') instanceof OwnCopy;
    return isPart ? new OwnCopy(this.lastCopied, false) : data;
  }

  /**
   * The list of a loop that reads only `paths` in each item. Only `fleet()` gains by narrowing. But a block that the loop
   * calls sees the narrowed items, of any list.
   */
  protected narrowed(list: Expression, paths: string[][], hasBlocks: boolean): Json {
    if (lookUpOf(list) !== 'fleet' && !hasBlocks) return wellFormed(this.data(list), true);
    const only: Step = {
      kind: 'operator',
      name: 'only',
      args: [{ kind: 'literal', value: paths }],
      named: [],
      text: '',
    };
    const { base, steps } = list.kind === 'chain' ? list : { base: list, steps: [] };
    const line = 'line' in list ? list.line : this.line;
    return wellFormed(this.data({ kind: 'chain', base, steps: [...steps, only], line }), true);
  }

  /** Applies a block's filters to its text. */
  protected filtered(text: string, filters: Chain): Json {
    return wellFormed(this.data({ ...filters, base: { kind: 'literal', value: text } }));
  }

  protected areEqual(left: Value, right: Value): boolean {
    if (left === right && !isData(left)) return true;
    // Converting also refuses a namespace that holds itself.
    if (typeof left === typeof right)
      this.budget.work(Math.min(sizeOf(toData(left)).bytes, sizeOf(toData(right)).bytes));
    return equals(left, right);
  }

  protected converted(value: Value): Json {
    return isData(value) ? value : this.budget.made(toData(value));
  }

  /**
   * Only the base or an argument of a chain may be undefined. Every other use goes through `value`. What a chain gives
   * loses its halves of surrogate pairs, unless it `isResult` of its whole tag.
   */
  private evaluate(expression: Expression, isResult = false): Value | Undefined {
    this.budget.work(slotBytes);
    if (expression.kind === 'literal') return literalValue(expression);
    this.budget.enter(levelsOf[expression.kind]);
    let value: Value | Undefined;
    switch (expression.kind) {
      case 'chain':
        value = this.chain(expression.base, expression.steps, expression.line, isResult);
        break;
      case 'name':
        value = this.chain(expression, [], expression.line, isResult);
        break;
      case 'call':
        value = lookUpOf(expression) ? this.chain(expression, [], expression.line, isResult) : this.call(expression);
        break;
      case 'if':
        value = this.evaluate(expression.args[isTrue(this.value(expression.args[0])) ? 1 : 2]);
        break;
      case 'operator':
        value = this.operator(expression.name, expression.args);
        break;
      default:
        value = this.collection(expression.kind, expression.args);
    }
    this.budget.leave(levelsOf[expression.kind]);
    return value;
  }

  private collection(kind: 'list' | 'map', args: Expression[]): Value {
    const items: Value[] = [];
    for (let at = 0; at < args.length; at++) items.push(this.value(args[at] as Expression));
    if (kind === 'list') return this.budget.made(listOf(items));
    const entries = items.flatMap((key, at): Entry[] => (at % 2 === 0 ? [[key, items[at + 1]]] : []));
    // Keys are compared, so they must be within a value's limits.
    for (let at = 0; at < items.length; at += 2) this.converted(items[at] ?? null);
    return this.budget.made(mapOf(entries));
  }

  private operator(name: string, args: Expression[]): Value {
    if (name === 'and' || name === 'or') return this.logical(name, args);
    let result = this.value(args[0] as Expression);
    if (args.length === 1) return name === 'not' ? !isTrue(result) : negate(result);
    for (let at = 1; at < args.length; at++) {
      const right = this.value(args[at] as Expression);
      if (name === '==' || name === '!=') result = this.areEqual(result, right) === (name === '==');
      else result = this.budget.made(calculate(name, result, right, this.powers));
    }
    return result;
  }

  /** Gives the operand that decides, as Python does. But between constants, as in `0 and 1`, `and` gives false. */
  private logical(name: 'and' | 'or', args: Expression[]): Value {
    for (let at = 0; ; at++) {
      const operand = this.value(args[at] as Expression);
      const holds = isTrue(operand);
      if (name === 'and' && !holds) {
        if (operand === false || !args.slice(0, Math.max(2, at + 1)).every(isConstant)) return operand;
        // Both constants are worked out, so `0 and 1 // 0` fails.
        this.value(args[1] as Expression);
        return false;
      }
      if ((name === 'or' && holds) || at === args.length - 1) return operand;
    }
  }

  private chain(base: Expression, steps: Step[], line: number, isResult: boolean): Value | Undefined {
    this.budget.step();
    const local = base.kind === 'name' ? this.local(base.name) : undefined;
    const keys =
      local === undefined || this.dataNames.has((base as { name: string }).name) ? undefined : namedKeys(steps);
    const reached = keys ? keys.reduce(attribute, local) : local;
    // Only a local name that goes through no operation keeps what JSON can't hold, such as a macro or a number as key.
    if (reached !== undefined && keys?.length === steps.length && !(reached instanceof OwnCopy)) return reached;

    if (base.kind === 'name' && reached === undefined) this.refuseIfSet(local === undefined ? '_outer' : '_missing');

    const start = base.kind === 'name' ? null : this.baseOf(base, steps[0]);
    const ready = this.ready(steps);
    const outerLine = this.line;
    this.line = line;
    let result: Maybe;
    if (base.kind !== 'name') result = this.fromBase(base, start, ready);
    else if (local === undefined) result = this.fromScope(base.name, steps, ready);
    else result = this.fromLocal(reached, ready.slice(keys?.length), steps[(keys?.length ?? 0) - 1]?.text ?? base.name);
    if (result instanceof Undefined) result = new Undefined({ place: this.place(), ...result.failure });
    // What the site and the fleet give is there already, whatever its size.
    else if (leadingKeys(steps) === steps.length || lookUpOf(base) || result === this.lastAnswer) finite(result);
    else this.budget.made(finite(result));
    this.line = outerLine;
    if (isResult || result instanceof Undefined) return result;
    // A loop that adds to a long text would otherwise search all of it in each round.
    const isKnownWellFormed = keys && typeof reached === 'string' && ready.slice(keys.length).every(appendsWellFormed);
    return isKnownWellFormed ? result : wellFormed(result, true);
  }

  /** Release 0.1.0 kept these names for itself, and gave their value in place of a var or of a missing key. */
  private refuseIfSet(name: string): void {
    if (this.frame.get(name) !== undefined) throw new Error(`"${name}" is reserved. Use another name.`);
  }

  /** A file sees the names of the template that includes it. An inline template sees only those that it defines. */
  private local(name: string): Value | undefined {
    const { binds, file } = this.template;
    const mayBeLocal = binds.has(name) || (file !== undefined && !documentedFunctions.includes(name));
    return mayBeLocal ? this.frame.get(name) : undefined;
  }

  private operand(expression: Expression): Maybe {
    const value = this.evaluate(expression);
    return value instanceof Undefined ? value : this.converted(value);
  }

  private ready(steps: Step[]): ReadyStep[] {
    const ready: ReadyStep[] = [];
    for (let at = 0; at < steps.length; at++) {
      const step = steps[at] as Step;
      const args: Maybe[] = [];
      for (let index = 0; index < step.args.length; index++) {
        const arg = step.args[index] as Expression;
        args.push(arg.kind === 'literal' ? arg.value : this.operand(arg));
      }
      ready.push({ kind: step.kind, name: step.name, args, named: step.named, text: step.text });
    }
    return ready;
  }

  /** Of `secret(…)` and `fleet(…)`, it is the argument. */
  private baseOf(base: Expression, first: Step | undefined): Maybe | Maybe[] {
    if (base.kind === 'call' && lookUpOf(base)) return base.args[0] ? this.converted(this.value(base.args[0])) : null;
    // So that `[a, b] | select('defined')` works.
    const mayLackItems = base.kind === 'list' && /^(select|reject|map)$/.test(first?.name ?? '');
    return mayLackItems ? base.args.map((arg) => this.operand(arg)) : this.operand(base);
  }

  private fromBase(base: Expression, start: Maybe | Maybe[], steps: ReadyStep[]): Maybe {
    if (base.kind !== 'call' || !lookUpOf(base)) return runSteps(start, steps);
    const argument = start as Json;
    if (base.callee === 'fleet') {
      const key = `fleet(${JSON.stringify([argument, steps])})`;
      return this.ask({ kind: 'fleet', key, target: argument, ...viewOf(steps) }, 'fleet()', false);
    }
    const name = toText(argument);
    const secret = this.ask(
      { kind: 'secret', key: `secret(${name})`, name },
      'The secret',
      base.args[0]?.kind === 'literal',
    );
    return runSteps(secret, steps);
  }

  /** The scope is asked for the whole path, so that the template depends on nothing else under that name. */
  private fromScope(name: string, steps: Step[], ready: ReadyStep[]): Maybe {
    const keys = ready.slice(0, leadingKeys(steps));
    const written = keys.every((_key, index) => steps[index]?.args[0]?.kind === 'literal');
    const value = this.ask(nameQuestion(name, keys.map(keyOf)), keys.at(-1)?.text ?? name, written);
    return runSteps(value, ready.slice(keys.length));
  }

  private fromLocal(value: Value | undefined, steps: ReadyStep[], text: string): Maybe {
    if (!(value instanceof OwnCopy)) {
      // The test needs no JSON of the value, which a function or a namespace that holds itself doesn't have.
      if (value !== undefined && steps[0]?.kind === 'test' && /^(un)?defined$/.test(steps[0].name))
        return runSteps(true, steps);
      return runSteps(value === undefined ? undefinedName(text) : this.converted(value), steps);
    }
    const keys = leadingKeys(steps);
    const step = steps[keys];
    const change = step?.kind === 'method' && value.isMutable ? mutatingMethods.get(step.name) : undefined;
    if (!step || !change) return this.snapshot(runSteps(value.data, steps));
    const target = defined(runSteps(value.data, steps.slice(0, keys)));
    // What goes in is copied, so that a later change can't reach the host's data through it.
    const args = step.args.map((arg) => this.ownCopy(defined(arg)).data);
    return this.snapshot(runSteps(change(target, args), steps.slice(keys + 1)));
  }

  /** A part of an `OwnCopy` may change later, so its reader gets a copy. */
  private snapshot(part: Maybe): Maybe {
    if (part instanceof Undefined || typeof part !== 'object' || part === null) return part;
    this.budget.work(withinValueLimits(sizeOf(part, false)));
    this.lastCopied = part;
    return this.budget.made(copyOf(part));
  }

  private ownCopy(value: Json): OwnCopy {
    this.budget.work(withinValueLimits(sizeOf(value)));
    return this.budget.made(new OwnCopy(copyOf(value), true));
  }

  /** A question that is `written` out can't have been shaped by a secret, so its own failure may be told in full. */
  private ask(question: Question, text: string, written: boolean): Maybe {
    const { value, failure: found, sensitive } = this.scope.ask(question);
    const failure = found && written && !found.place ? { kind: found.kind, message: describeFailure(found) } : found;
    this.budget.work(question.key.length * 4);
    this.lastAnswer = value;
    if (sensitive) this.sensitive = true;
    if (failure?.kind === 'undefined' || failure?.kind === 'pending') return new Undefined(failure);
    if (failure) throw new RenderStopped(failure);
    return value === undefined ? undefinedName(text) : value;
  }
}

function literalValue({ value, text }: Expression & { kind: 'literal' }): Value {
  if (text === undefined) return value;
  if (/^[\d_]+[.e]/i.test(text)) return float(Number(value));
  return Number.isSafeInteger(value) ? value : whole(BigInt(text.replaceAll('_', '')));
}

function appendsWellFormed({ name, args: [added] }: ReadyStep): boolean {
  return name === '~' && (typeof added !== 'string' || added.isWellFormed());
}

function finite(value: Json): Json {
  if (typeof value === 'number' && !Number.isFinite(value))
    throw new Error('It divides by zero, or a number is too large.');
  return value;
}

/** The keys that a chain starts with, as far as they are text that is written out. */
function namedKeys(steps: Step[]): string[] {
  const keys: string[] = [];
  for (const { kind, args } of steps) {
    if (kind !== 'key' || args[0]?.kind !== 'literal' || typeof args[0].value !== 'string') break;
    keys.push(args[0].value);
  }
  return keys;
}

/** One view serves many renders, so it has a budget of its own. */
function viewOf(steps: ReadyStep[]): Pick<Question & { kind: 'fleet' }, 'view' | 'mayShow'> {
  const view = (hosts: Json[]): ScopeAnswer => {
    try {
      const value = metered(new Budget(), () => runSteps(hosts, steps));
      return value instanceof Undefined ? { failure: value.failure } : { value };
    } catch (error) {
      return { failure: { ...failureOf(error), kind: 'error' } };
    }
  };
  return { view, mayShow: (key) => mayShow(key, steps) };
}

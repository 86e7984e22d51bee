import {
  anyValueOf,
  canHaveKey,
  entryOf,
  fleetShape,
  itemOf,
  listOf,
  type Shape,
  shapeAt,
} from '@trueup/shared/facts/shape';
import type { Json } from '@trueup/shared/json';
import type { Expression, Step } from '../templates/syntax/expression.ts';
import { kindOf } from '../templates/values/data.ts';
import { kindOfShape, neverEqual, unknownKey, wronglyOrdered } from './fact-advice.ts';

/** One side of a comparison: what is known of it, and how it was written if it is not the result of a step. */
interface Operand {
  shape?: Shape | undefined;
  written?: Expression | undefined;
}

const equalities = ['==', '!=', 'eq', 'ne', 'equalto', 'sameas'];
/** Each test of order, as an operator and as the operator that says the same with its sides changed. */
const orderings = new Map(
  [
    ['<', '>', 'lt', 'lessthan'],
    ['<=', '>=', 'le'],
    ['>', '<', 'gt', 'greaterthan'],
    ['>=', '<=', 'ge'],
  ].flatMap(([operator = '', mirrored = '', ...names]) =>
    [operator, ...names].map((name) => [name, { operator, mirrored }] as const),
  ),
);
/** Where filters take `attribute` when it is not given by name. */
const attributePositions = new Map(
  Object.entries({ selectattr: 0, rejectattr: 0, groupby: 0, sum: 0, join: 1, min: 1, max: 1, unique: 1, sort: 2 }),
);
const keepingItems = ['list', 'sort', 'unique', 'reverse', 'select', 'reject', 'selectattr', 'rejectattr', '[:]'];
const pickingItem = ['first', 'last', 'min', 'max'];
const conversions = new Map(
  Object.entries({ int: 'number', float: 'number', length: 'number', string: 'string', lower: 'string' }),
);
/** A long sum nests as deep as it is long. Nothing below this is checked, so that the stack can't run out. */
const deepest = 200;

/** The value of a literal, and its text. Of a list or a map, only the kind is kept. */
function constantOf(written: Expression | undefined): [value: Json, typed: string] | undefined {
  if (written?.kind === 'literal') return [written.value, written.text ?? String(written.value)];
  if (written?.kind === 'list' || written?.kind === 'map') return [written.kind === 'list' ? [] : {}, '…'];
  return undefined;
}

function keyOf(written: Expression | undefined): string | undefined {
  return written?.kind === 'literal' ? String(written.value) : undefined;
}

function argumentOf({ args, named }: Step, name: string, position = Number.POSITIVE_INFINITY): Expression | undefined {
  const unnamed = args.length - named.length;
  if (named.includes(name)) return args[unnamed + named.indexOf(name)];
  return position < unnamed ? args[position] : undefined;
}

/** A value that may be replaced by a default keeps its shape only if the default fits that shape. */
function withDefault(shape: Shape | undefined, fallback: Expression | undefined): Shape | undefined {
  if (shape === undefined || fallback === undefined) return shape;
  const [value] = constantOf(fallback) ?? [];
  const hasItems = 'args' in fallback && fallback.args.length > 0;
  return value !== undefined && !hasItems && kindOf(value) === kindOfShape(shape) ? shape : undefined;
}

/** Follows facts and labels through expressions, and warns where one is misspelt or wrongly compared. */
export class ExpressionShapes {
  private line = 1;
  private depth = 0;

  constructor(
    private readonly shapeOfName: (name: string) => Shape | undefined,
    private readonly onWarning: (line: number, message: string) => void,
  ) {}

  check(expression: Expression): Shape | undefined {
    if (this.depth >= deepest) return undefined;
    this.depth++;
    const shape = this.shapeOf(expression);
    this.depth--;
    return shape;
  }

  private shapeOf(expression: Expression): Shape | undefined {
    if ('line' in expression) this.line = expression.line;
    if (expression.kind === 'literal') return undefined;
    if (expression.kind === 'name') return this.shapeOfName(expression.name);
    if (expression.kind === 'chain') {
      let subject = this.operand(expression.base);
      for (const step of expression.steps) subject = { shape: this.step(subject, step) };
      return subject.shape;
    }
    const [left = {}, right = {}] = expression.args.map((arg) => this.operand(arg));
    if (expression.kind === 'operator') this.compare(left, expression.name, right);
    return expression.kind === 'call' && expression.callee === 'fleet' ? fleetShape : undefined;
  }

  private operand(written: Expression): Operand {
    return { shape: this.check(written), written };
  }

  private warn(message: string | undefined): undefined {
    if (message !== undefined) this.onWarning(this.line, message);
  }

  private step(subject: Operand, step: Step): Shape | undefined {
    const args = step.args.map((arg) => this.operand(arg));
    const [{ shape }, { kind, name }, [first, second]] = [subject, step, step.args];
    if (kind === 'test') return this.compare(subject, name, args[0] ?? {});
    if (shape === undefined) return undefined;
    if (kind === 'key' || name === 'attr') return this.key(shape, keyOf(first));
    if (name === 'get') return withDefault(this.key(shape, keyOf(first)), second);
    if (name === 'default' || name === 'd') return withDefault(shape, first ?? { kind: 'literal', value: '' });
    if (name === 'mandatory') return shape;
    const type = conversions.get(name);
    if (type !== undefined) return { name: step.text, schema: { type } };
    if (shape.schema.type === 'array') return this.listStep(shape, step, args);
    if (name === 'values') return listOf(step.text, anyValueOf(shape));
    if (name === 'items' || name === 'dictsort') return listOf(step.text, entryOf(shape, '1'));
    return name === 'dict2items' && first === undefined ? listOf(step.text, entryOf(shape, 'value')) : undefined;
  }

  private listStep(list: Shape, step: Step, args: Operand[]): Shape | undefined {
    const { name, text } = step;
    const attribute = keyOf(argumentOf(step, 'attribute', attributePositions.get(name)));
    // `sort` takes several attributes, with commas between them.
    const [picked] = (attribute?.split(',') ?? []).map((path) =>
      path.split('.').reduce((parent, key) => parent && this.key(parent, key.trim()), itemOf(list)),
    );
    if (/^(select|reject)(attr)?$/.test(name)) {
      const [shape, [test, other = {}]] = name.endsWith('attr') ? [picked, args.slice(1)] : [itemOf(list), args];
      this.compare({ shape }, keyOf(test?.written) ?? '', other);
    }
    if (name === 'map') return listOf(text, withDefault(picked, argumentOf(step, 'default')));
    if (pickingItem.includes(name)) return itemOf(list);
    return keepingItems.includes(name) ? list : undefined;
  }

  /** `key` is left out where only rendering gives it. */
  private key(parent: Shape, key: string | undefined): Shape | undefined {
    if (key === undefined) return itemOf(parent) ?? anyValueOf(parent);
    return canHaveKey(parent, key) ? shapeAt(parent, key) : this.warn(unknownKey(parent, key));
  }

  private compare(left: Operand, test: string, right: Operand): undefined {
    const ordering = orderings.get(test);
    if (test === 'in') this.contains(right, left);
    else if (test === 'contains') this.contains(left, right);
    else if (equalities.includes(test)) {
      this.equal(left.shape, right.written);
      this.equal(right.shape, left.written);
    } else if (ordering) {
      this.order(left.shape, ordering.operator, right.written);
      this.order(right.shape, ordering.mirrored, left.written);
    }
  }

  private equal(shape: Shape | undefined, other: Expression | undefined): void {
    const constant = constantOf(other);
    if (shape && constant) this.warn(neverEqual(shape, ...constant));
  }

  private order(shape: Shape | undefined, operator: string, other: Expression | undefined): void {
    const [value, typed] = constantOf(other) ?? [];
    if (shape) this.warn(wronglyOrdered(shape, operator, value, typed));
  }

  private contains({ shape, written }: Operand, item: Operand): void {
    if (written?.kind === 'list') for (const choice of written.args) this.equal(item.shape, choice);
    else if (shape?.schema.type === 'object') this.key(shape, keyOf(item.written));
    else this.equal(itemOf(shape), item.written);
  }
}

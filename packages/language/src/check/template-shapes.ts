import { itemOf, type Shape, shapeAt } from '@trueup/shared/facts/shape';
import { dataNames } from '../templates/syntax/names.ts';
import type { Tag, TagOf } from '../templates/syntax/parse-statement.ts';
import type { ParsedTemplate } from '../templates/syntax/parse-template.ts';
import { ExpressionShapes } from './expression-shapes.ts';

/** A name that is there with an unknown value has an entry all the same. */
export type Names = ReadonlyMap<string, Shape | undefined>;

export interface TemplateShapes {
  warnings: { line: number; message: string }[];
  /** Set where the template is one expression, and so keeps its value's type. */
  result: Shape | undefined;
}

/** The names whose value depends on the way taken through the template: those that it sets twice, or changes in place. */
function unsteadyNames(tags: Tag[], given: Names): Set<string> {
  const unsteady = new Set([...dataNames(tags)].flatMap(([name, how]) => (how === 'mutable' ? name : [])));
  const seen = new Set([...given.keys(), ...tags.flatMap(({ kind, binds }) => (kind === 'for' ? binds : []))]);
  for (const name of tags.flatMap(({ kind, binds }) => (kind === 'for' ? [] : binds))) {
    (seen.has(name) ? unsteady : seen).add(name);
  }
  return unsteady;
}

/** The names that a `for` gives to each item of `list`, or to the parts of each. */
function loopNames({ binds, recursive }: TagOf<'for'>, list: Shape | undefined): Names {
  const item = recursive ? undefined : itemOf(list);
  const names = binds.filter((name) => name !== 'loop');
  if (names.length === 1) return new Map(names.map((name) => [name, item]));
  const isPair = names.length === 2 && item?.schema.type === 'object';
  return new Map(names.map((name, index) => [name, isPair ? shapeAt(item, String(index)) : undefined]));
}

/** Checks each expression of one template, and follows facts into the names that its `for` and `set` give them. */
export function templateShapes(template: ParsedTemplate, given: Names): TemplateShapes {
  const { tags } = template;
  const unsteady = unsteadyNames(tags, given);
  const names = new Map(given);
  /** For each open loop, what its names meant outside it. */
  const hidden: Names[] = [];
  const found: TemplateShapes = { warnings: [], result: undefined };
  const expressions = new ExpressionShapes(
    (name) => (unsteady.has(name) ? undefined : names.get(name)),
    (line, message) => found.warnings.push({ line, message }),
  );
  const define = (more: Names = new Map()): void => {
    for (const [name, shape] of more) names.set(name, shape);
  };
  for (const tag of tags) {
    const { kind, binds } = tag;
    const [first, ...rest] = tag.expressions;
    const shape = first && expressions.check(first);
    if (kind === 'for') {
      hidden.push(new Map(binds.map((name) => [name, names.get(name)])));
      define(loopNames(tag, shape));
    } else if (kind === 'end' && tag.of === 'for') define(hidden.pop());
    else if (binds.length === 1 && (kind === 'set' || kind === 'with')) names.set(binds.join(), shape);
    else if (template.single) found.result = shape;
    for (const expression of rest) expressions.check(expression);
  }
  return found;
}

import type { Json } from '@trueup/shared/json';
import { nearestName } from '../site/wording.ts';
import { operationNames } from './operations/operations.ts';
import { documentedFunctions } from './run/functions.ts';
import { type Chain, type Expression, leadingKeys, walk, writtenPath } from './syntax/expression.ts';
import type { Tag } from './syntax/parse-statement.ts';
import { emptyTemplate, type ParsedTemplate } from './syntax/parse-template.ts';
import { TemplateSyntaxError } from './syntax/tokens.ts';
import { parse } from './template-set.ts';

/** Lines count from 1 at the start of the source. */
export interface Inspection {
  /** Bad syntax, and filters, tests and functions that don't exist. */
  problems: { line: number; message: string }[];
  /** Names that the template doesn't define itself. `guarded`: it asks somewhere whether this one is defined. */
  reads: { name: string; path: string[]; line: number; guarded: boolean }[];
  /** The names that it defines, which the templates that it includes can see. */
  binds: string[];
  /** The templates that it includes, imports or extends, where the name is written out. */
  includes: { name: string; line: number; optional: boolean }[];
  /** The arguments of `secret()` and `fleet()`, where they are written out. */
  lookUps: { kind: 'secret' | 'fleet'; argument: Json; line: number }[];
  /** Empty if it has bad syntax. */
  template: ParsedTemplate;
}

/** Ansible's filters that could give another catalog for the same inputs. */
const unrepeatable = ['random', 'shuffle', 'password_hash'];
export const repeatableAdvice =
  'The same inputs must give the same catalog, so make the value once, in the store or as a secret.';

const guards = ['default', 'd', 'defined', 'undefined'];

/** What can be known of a template without a host. An `expression` has no braces, as in `when`. */
export function inspect(source: string, form: 'template' | 'expression'): Inspection {
  const parsed = parse(form, source);
  const template = parsed instanceof TemplateSyntaxError ? emptyTemplate() : parsed;
  const problems = parsed instanceof TemplateSyntaxError ? [{ line: parsed.line, message: parsed.message }] : [];
  const found: Inspection = { problems, reads: [], binds: [...template.binds], includes: [], lookUps: [], template };
  for (const tag of template.tags) {
    noteInclude(tag, found);
    for (const expression of tag.expressions) walk(expression, (each) => note(each, found));
  }
  const guarded = new Set(found.reads.filter((read) => read.guarded).map((read) => read.name));
  for (const read of found.reads) read.guarded ||= guarded.has(read.name);
  return found;
}

function noteInclude(tag: Tag, found: Inspection): void {
  if (!('template' in tag) || tag.template.kind !== 'literal') return;
  found.includes.push({
    name: String(tag.template.value),
    line: tag.line,
    optional: 'optional' in tag && tag.optional,
  });
}

function note(expression: Expression, found: Inspection): void {
  const read = writtenPath(expression);
  const steps = expression.kind === 'chain' ? expression.steps : [];
  if (read && !found.binds.includes(read.name)) {
    found.reads.push({ guarded: guards.includes(steps[leadingKeys(steps)]?.name ?? ''), ...read });
  }
  if (expression.kind === 'chain') found.problems.push(...unknownOperations(expression));
  if (expression.kind !== 'call') return;
  const { callee, args, line } = expression;
  if (callee === 'secret' || callee === 'fleet') {
    if (args.length !== 1) found.problems.push({ line, message: `${callee}() takes one argument.` });
    if (args[0]?.kind === 'literal') found.lookUps.push({ kind: callee, argument: args[0].value, line });
  } else if (![...documentedFunctions, ...found.binds, 'super', 'self'].includes(callee.split('.', 1).join())) {
    found.reads.push({ name: callee, path: [], line, guarded: false });
  }
}

function unknownOperations({ steps, line }: Chain): Inspection['problems'] {
  return steps.flatMap(({ kind, name }) => {
    if ((kind !== 'filter' && kind !== 'test') || operationNames(kind).includes(name)) return [];
    return [{ line, message: `There is no ${kind} "${name}". ${adviceFor(name, operationNames(kind))}` }];
  });
}

function adviceFor(name: string, known: string[]): string {
  if (unrepeatable.includes(name)) return repeatableAdvice;
  const nearest = nearestName(name, known);
  return nearest === undefined ? 'docs/templates.md lists those that there are.' : `Did you mean "${nearest}"?`;
}

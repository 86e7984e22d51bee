import { messageOf } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { nearestName } from '../site/wording.ts';
import { isTrap, readEngineError } from './engine-failure.ts';
import { type Chain, type Expression, walk, writtenPath } from './expression.ts';
import { engineFunctions, Instrumenter, leadingKeys } from './instrument.ts';
import { createEnvironment, discardEngine } from './minijinja.ts';
import { operationNames } from './operations.ts';
import {
  expressionsOf,
  isTag,
  type ParsedTemplate,
  parseCondition,
  parseTemplate,
  type Tag,
} from './parse-template.ts';
import { TemplateSyntaxError } from './tokens.ts';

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
  const found: Inspection = { problems: [], reads: [], binds: [], includes: [], lookUps: [], template: [] };
  let template: ParsedTemplate;
  try {
    template = form === 'template' ? parseTemplate(source) : parseCondition(source);
  } catch (error) {
    const line = error instanceof TemplateSyntaxError ? error.line : 1;
    return { ...found, problems: [{ line, message: messageOf(error) }] };
  }
  found.template = template;
  const tags = template.filter(isTag);
  found.binds = [...new Set(tags.flatMap((tag) => tag.binds))];
  for (const tag of tags) {
    noteInclude(tag, found);
    for (const expression of expressionsOf(tag)) walk(expression, (each) => note(each, found));
  }
  const guarded = new Set(found.reads.filter((read) => read.guarded).map((read) => read.name));
  for (const read of found.reads) read.guarded ||= guarded.has(read.name);
  if (tags.some((tag) => tag.keyword !== '')) found.problems.push(...engineProblems(template));
  return found;
}

function noteInclude({ parts, line }: Tag, found: Inspection): void {
  const [first] = parts;
  if (typeof first !== 'object' || first.use !== 'template' || first.expression.kind !== 'literal') return;
  found.includes.push({ name: String(first.expression.value), line, optional: parts.includes('missing') });
}

function note(expression: Expression, found: Inspection): void {
  const read = writtenPath(expression);
  const steps = expression.kind === 'chain' ? expression.steps : [];
  if (read && !found.binds.includes(read.name)) {
    found.reads.push({ ...read, guarded: guards.includes(steps[leadingKeys(steps)]?.name ?? '') });
  }
  if (expression.kind === 'chain') found.problems.push(...unknownOperations(expression));
  if (expression.kind !== 'call') return;
  const { callee, args, line } = expression;
  if (callee === 'secret' || callee === 'fleet') {
    if (args.length !== 1) found.problems.push({ line, message: `${callee}() takes one argument.` });
    if (args[0]?.kind === 'literal') found.lookUps.push({ kind: callee, argument: args[0].value, line });
  } else if (![...engineFunctions, ...found.binds, 'super', 'self'].includes(callee.split('.', 1).join())) {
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

/** The engine has the last word on how statements fit together. */
function engineProblems(template: ParsedTemplate): Inspection['problems'] {
  const environment = createEnvironment();
  try {
    environment.addTemplate('inspected', new Instrumenter(template, undefined, [], new Map()).rewrite().source);
    environment.free();
    return [];
  } catch (error) {
    if (isTrap(error)) discardEngine();
    else environment.free();
    const { cause, line } = readEngineError(error);
    return [{ line, message: isTrap(error) ? 'This template nests too deeply.' : cause }];
  }
}

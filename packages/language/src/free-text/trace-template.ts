// Works out what a template may give, without running it. It follows printing, `if`, `for`, a `set` outside those, keys,
// `~` and `quote`. Whatever else is done to free text gives free text, so what can't be followed is never taken as safe.
import type { Site, Templated } from '../site/site.ts';
import { mutatingMethods } from '../templates/operations/methods.ts';
import { type Chain, type Expression, type Step, walk, writtenPath } from '../templates/syntax/expression.ts';
import type { Body, Pattern, Tag } from '../templates/syntax/parse-statement.ts';
import { emptyTemplate, type ParsedTemplate } from '../templates/syntax/parse-template.ts';
import { TemplateSyntaxError } from '../templates/syntax/tokens.ts';
import { findTemplate, parse } from '../templates/template-set.ts';
import {
  either,
  joined,
  listOf,
  madeFrom,
  mapOf,
  marks,
  partAt,
  sourceOf,
  type Traced,
  trusted,
  written,
} from './traced-text.ts';

/** A name that it lacks, such as `data`, is trusted. */
export type Names = ReadonlyMap<string, Traced>;

/** They give a number or a boolean, unless it is their argument. */
const numeric = ['int', 'float', 'bool', 'length', 'count'];
const nothing = written('');

const isLiteral = (expression: Expression | undefined, pattern: RegExp): boolean =>
  expression?.kind === 'literal' && pattern.test(String(expression.value));

function quoted({ from }: Traced): Traced {
  return from === undefined ? trusted : { kind: 'text', spellings: [marks.quoted], from };
}

/** `map('quote') | join(' ')`, perhaps with `list` between the two. Gives the number of its steps. */
function quotedWordsAt(steps: Step[]): number {
  const [map, ...rest] = steps;
  const join = rest[rest[0]?.name === 'list' ? 1 : 0];
  const takes = (step: Step | undefined, name: string, argument: RegExp): boolean =>
    step?.kind === 'filter' &&
    step.name === name &&
    step.args.length === 1 &&
    step.named.length === 0 &&
    isLiteral(step.args[0], argument);
  return join && takes(map, 'map', /^quote$/) && takes(join, 'join', /^ +$/) ? steps.indexOf(join) + 1 : 0;
}

function afterStep(value: Traced, { kind, name, args }: Step, given: Traced[]): Traced {
  if (kind === 'test') return trusted;
  if (kind === 'key' && args[0]?.kind === 'literal') return partAt(value, String(args[0].value));
  if (kind === 'operator' && name === '~') return joined([value, ...given]);
  if (kind === 'filter' && name === 'quote' && given.length === 0) return quoted(value);
  if (kind === 'filter' && numeric.includes(name)) return madeFrom(...given);
  if (kind === 'filter' && (name === 'default' || name === 'd'))
    return either(value, ...(given.length > 0 ? given : [nothing]));
  return madeFrom(value, ...given);
}

function traceChain({ base, steps }: Chain, names: Names): Traced {
  let value = traceExpression(base, names);
  let skipped = 0;
  for (const [index, step] of steps.entries()) {
    if (skipped-- > 0) continue;
    skipped = quotedWordsAt(steps.slice(index, index + 3)) - 1;
    const given = step.args.map((arg) => traceExpression(arg, names));
    value = skipped > 0 ? joined([quoted(value), written(' '), quoted(value)]) : afterStep(value, step, given);
  }
  return value;
}

function traceOperator(name: string, args: Traced[]): Traced {
  if (['==', '!=', 'not'].includes(name)) return trusted;
  if (name === 'and' || name === 'or') return either(...args);
  if (name !== '+') return madeFrom(...args);
  if (!args.some(({ kind }) => kind === 'list')) return sourceOf(args) === undefined ? trusted : joined(args);
  const items = args.flatMap((arg) => (arg.kind === 'list' ? arg.items : [madeFrom(arg)]));
  return listOf(items, true);
}

function traceExpression(expression: Expression, names: Names): Traced {
  if (expression.kind === 'literal') return written(expression.value);
  if (expression.kind === 'name') return names.get(expression.name) ?? trusted;
  if (expression.kind === 'chain') return traceChain(expression, names);
  const args = expression.args.map((arg) => traceExpression(arg, names));
  if (expression.kind === 'list') return listOf(args);
  if (expression.kind === 'if') return either(...args.slice(1));
  if (expression.kind === 'operator') return traceOperator(expression.name, args);
  return madeFrom(
    ...args,
    (expression.kind === 'call' && names.get(expression.callee.split('.', 1).join())) || trusted,
  );
}

const namesIn = (pattern: Pattern): string[] => (Array.isArray(pattern) ? pattern.flatMap(namesIn) : [pattern]);

function traceLoop(tag: Tag & { kind: 'for' }, names: Names): Traced {
  const item = madeFrom(traceExpression(tag.list, names));
  const inner = new Map([...names, ...[...namesIn(tag.target), 'loop'].map((name) => [name, item] as const)]);
  const round = traceBody(tag.body, inner);
  // Two rounds show how the end of one meets the start of the next.
  return either(traceBody(tag.clauses[0]?.body ?? [], names), round, joined([round, round]));
}

function traceBody(body: Body, outer: Names): Traced {
  let names = outer;
  return joined(
    body.map((piece) => {
      if (typeof piece === 'string') return written(piece);
      if (piece.kind === 'print') return traceExpression(piece.value, names);
      if (piece.kind === 'for') return traceLoop(piece, names);
      if (piece.kind === 'set') {
        names = new Map([...names, [String(piece.target), traceExpression(piece.value, names)]]);
        return nothing;
      }
      const branches = [piece, ...piece.clauses].map((clause) => traceBody(clause.body, names));
      return either(...branches, ...(piece.clauses.at(-1)?.kind === 'else' ? [] : [nothing]));
    }),
  );
}

function expressionsOf(templates: ParsedTemplate[]): Expression[] {
  const all: Expression[] = [];
  for (const tag of templates.flatMap(({ tags }) => tags)) {
    for (const expression of tag.expressions) walk(expression, (each) => all.push(each));
  }
  return all;
}

function isFollowed(template: ParsedTemplate): boolean {
  const isPlain = (tag: Tag): boolean =>
    ['print', 'if', 'elif', 'else', 'end'].includes(tag.kind) ||
    (tag.kind === 'for' && !tag.recursive) ||
    (tag.kind === 'set' && typeof tag.target === 'string' && template.body.includes(tag));
  const mutates = (each: Expression): boolean =>
    each.kind === 'chain' && each.steps.some(({ kind, name }) => kind === 'method' && mutatingMethods.has(name));
  return template.tags.every(isPlain) && !expressionsOf([template]).some(mutates);
}

/** Whatever the templates read, also under a name that they define, since that may be read before it is defined. */
function readBy(templates: ParsedTemplate[], names: Names): Traced {
  const bound = new Set(templates.flatMap(({ binds }) => [...binds]));
  const reads = expressionsOf(templates).map((each) => {
    const { name = each.kind === 'call' ? each.callee.split('.', 1).join() : '', path = [] } = writtenPath(each) ?? {};
    return (bound.has(name) ? [] : path).reduce(partAt, names.get(name) ?? trusted);
  });
  return madeFrom(listOf(reads.filter(({ from }) => from).slice(0, 1)));
}

/** Traces the templates of one site. */
export class TemplateTracer {
  private readonly parsed = new Map<string, ParsedTemplate>();

  /** `onChoice` hears of each template in which free text may choose the secret or the template that is read. */
  constructor(
    private readonly files: Site['templates'],
    private readonly onChoice: (place: Templated['place'], from: string, of: 'secret' | 'template') => void,
  ) {}

  value(templated: Templated, names: Names): Traced {
    if (templated.kind === 'literal') return written(templated.value);
    if (templated.kind === 'list') return listOf(templated.items.map((item) => this.value(item, names)));
    if (templated.kind === 'map') return mapOf(templated.entries.map(([key, each]) => [key, this.value(each, names)]));
    const template = this.parse(templated.source);
    const all = this.withIncludes(template, undefined);
    this.checkChoices(all, names, templated.place);
    if (!isFollowed(template)) return readBy(all, names);
    return template.single ? traceExpression(template.single, names) : traceBody(template.body, names);
  }

  /** A condition gives no text, but it can still tell of a secret. */
  condition(source: string, names: Names, place: Templated['place']): void {
    const parsed = parse('expression', source);
    if (!(parsed instanceof TemplateSyntaxError)) this.checkChoices([parsed], names, place);
  }

  /** What one of these files under templates/ gives. */
  file(paths: string[], names: Names, place: Templated['place']): Traced {
    const all = paths.flatMap((path) => {
      const found = this.files.get(path);
      return found ? this.withIncludes(this.parse(found.source), found.file) : [];
    });
    this.checkChoices(all, names, place);
    return readBy(all, names);
  }

  private parse(source: string): ParsedTemplate {
    const parsed = this.parsed.get(source) ?? parse('template', source);
    const template = parsed instanceof TemplateSyntaxError ? emptyTemplate() : parsed;
    this.parsed.set(source, template);
    return template;
  }

  /** A name that is not written out may be that of any file. */
  private withIncludes(root: ParsedTemplate, rootFile: string | undefined): ParsedTemplate[] {
    const reached = new Map<string | undefined, ParsedTemplate>([[rootFile, root]]);
    for (const [from, { tags }] of reached) {
      for (const { template } of tags.filter((tag) => 'template' in tag)) {
        const paths =
          template.kind === 'literal' ? [findTemplate(this.files, String(template.value), from)] : this.files.keys();
        for (const { file, source } of [...paths].flatMap((path) => this.files.get(path ?? '') ?? [])) {
          if (!reached.has(file)) reached.set(file, this.parse(source));
        }
      }
    }
    return [...reached.values()];
  }

  private checkChoices(templates: ParsedTemplate[], names: Names, place: Templated['place']): void {
    const chosen = {
      secret: expressionsOf(templates).flatMap((each) =>
        each.kind === 'call' && each.callee === 'secret' ? each.args : [],
      ),
      template: templates.flatMap(({ tags }) => tags).flatMap((tag) => ('template' in tag ? tag.template : [])),
    };
    if (chosen.secret.length + chosen.template.length === 0) return;
    // A name that a template defines may hold anything that it reads.
    const bound = templates.flatMap(({ binds }) => [...binds, 'loop']);
    const anything = readBy(templates, names);
    const inner = new Map([...names, ...bound.map((name) => [name, anything] as const)]);
    for (const of of ['secret', 'template'] as const) {
      const from = sourceOf(chosen[of].map((name) => traceExpression(name, inner)));
      if (from !== undefined) this.onChoice(place, from, of);
    }
  }
}

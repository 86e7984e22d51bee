// What the source alone tells about a template's names.
import { mutatingMethods } from '../operations/methods.ts';
import { type Expression, lookUpOf, walk, writtenPath } from './expression.ts';
import type { Body, MacroDefinition, Pattern, Tag, Target } from './parse-statement.ts';

/** Names that `set` gives plain data: a copy to change in place (`mutable`), or what `fleet()` gave. */
export type DataNames = ReadonlyMap<string, 'mutable' | 'fleet'>;

export function dataNames(tags: Tag[]): DataNames {
  const names = new Map<string, 'mutable' | 'fleet'>();
  for (const { kind, binds, expressions } of tags) {
    for (const expression of expressions) {
      const name = binds.join();
      if (kind === 'set' && lookUpOf(expression) === 'fleet' && !names.has(name)) names.set(name, 'fleet');
      walk(expression, (each) => {
        const step = each.kind === 'chain' ? each.steps.find(({ kind }) => kind !== 'key') : undefined;
        if (step?.kind === 'method' && mutatingMethods.has(step.name))
          names.set(writtenPath(each)?.name ?? '', 'mutable');
      });
    }
  }
  return names;
}

/**
 * The paths that a loop's tags read in each item, or nothing if they may read any. A loop over `fleet()` depends only on
 * those, and not on every fact of every host.
 */
export function pathsReadInLoop(item: Pattern, tags: Tag[]): string[][] | undefined {
  if (Array.isArray(item) || tags.some((tag) => 'template' in tag || tag.kind === 'block')) return undefined;
  const paths: string[][] = [];
  for (const expression of tags.flatMap((tag) => tag.expressions)) {
    walk(expression, (each) => {
      const read = writtenPath(each);
      const showsItems = read?.name === 'loop' && !/^(rev)?index|^(first|last|length)$/.test(read.path[0] ?? '');
      if (read?.name === item) paths.push(read.path);
      else if (showsItems) paths.push([]);
    });
  }
  return paths.some((path) => path.length === 0) ? undefined : paths;
}

function namesIn(target: Target): string[] {
  return typeof target === 'string' ? [target] : Array.isArray(target) ? target.flatMap(namesIn) : [];
}

/**
 * The names that a macro reads before it defines them. A `set` or `with` defines its name before its value is read, and
 * a filter block's arguments and a template's name don't count.
 */
export function namesCapturedBy(macro: MacroDefinition, body: Body): ReadonlySet<string> | undefined {
  let captured: Set<string> | undefined;
  const read = (expression: Expression | undefined, own: Set<string>): void => {
    if (!expression) return;
    walk(expression, (each) => {
      const name = each.kind === 'call' && !lookUpOf(each) ? each.callee.split('.', 1).join() : writtenPath(each)?.name;
      if (name === undefined) return;
      if (each.kind !== 'call' || !own.has(name)) captured ??= new Set();
      if (!own.has(name)) captured?.add(name);
    });
  };
  const define = (target: Target, own: Set<string>): Set<string> => {
    for (const name of namesIn(target)) own.add(name);
    return own;
  };
  const visitMacro = ({ parameters }: MacroDefinition, inside: Body, own: Set<string>): void => {
    for (const { name } of parameters) own.add(name);
    for (const { fallback } of parameters) read(fallback, own);
    visit(inside, own);
  };
  const visit = (pieces: Body, own: Set<string>): void => {
    for (const tag of pieces) if (typeof tag !== 'string') visitTag(tag, own);
  };
  const visitTag = (tag: Tag, own: Set<string>): void => {
    if ('target' in tag && tag.kind !== 'for') define(tag.target, own);
    else if (tag.kind === 'macro') own.add(tag.macro.name);
    else if (tag.kind === 'import') own.add(tag.alias);
    else if (tag.kind === 'from') for (const [, alias] of tag.names) own.add(alias);
    else if (tag.kind === 'call') read(tag.call, own);
    if ('value' in tag) read(tag.value, own);
    if ('value' in tag || 'template' in tag) return;
    const inner = new Set(own);
    if (tag.kind === 'for') {
      read(tag.list, inner.add('loop'));
      define(tag.target, inner);
    }
    if ('test' in tag) read(tag.test, inner);
    if (tag.kind === 'with') for (const [target, value] of tag.assignments) read(value, define(target, inner));
    if ('macro' in tag) visitMacro(tag.macro, tag.body, inner.add('caller'));
    else visit(tag.body, inner);
    visit(tag.clauses, own);
  };
  visitMacro(macro, body, new Set());
  return captured;
}

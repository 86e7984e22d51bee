// A copy of a fleet's facts into the engine is costly, and makes a template depend on every one of them. These
// functions find where a template can do without that copy.
import { type Expression, walk, writtenPath } from './expression.ts';
import { mutatingMethods } from './methods.ts';
import { expressionsOf, isTag, type ParsedTemplate, referencesFile, type Tag } from './parse-template.ts';

/** Local names whose values stay outside the engine: a `mutable` one is changed in place, a `held` one is large. */
export type HeldNames = ReadonlyMap<string, 'mutable' | 'held'>;

function isFleetChain(expression: Expression): boolean {
  const base = expression.kind === 'chain' ? expression.base : expression;
  return base.kind === 'call' && base.callee === 'fleet';
}

export function heldNames(templates: ParsedTemplate[]): HeldNames {
  const names = new Map<string, 'mutable' | 'held'>();
  for (const tag of templates.flat().filter(isTag)) {
    for (const expression of expressionsOf(tag)) {
      const name = tag.binds.join();
      if (tag.keyword === 'set' && isFleetChain(expression) && !names.has(name)) names.set(name, 'held');
      walk(expression, (each) => {
        const step = each.kind === 'chain' ? each.steps.find(({ kind }) => kind !== 'key') : undefined;
        if (step?.kind === 'method' && mutatingMethods.has(step.name))
          names.set(writtenPath(each)?.name ?? '', 'mutable');
      });
    }
  }
  return names;
}

/** The `for` tag at `start`, and the tags up to its `endfor`. */
function loopAt(template: ParsedTemplate, start: number): Tag[] {
  const tags: Tag[] = [];
  for (let at = start, depth = 0; at < template.length && (at === start || depth > 0); at++) {
    const piece = template[at] ?? '';
    if (!isTag(piece)) continue;
    depth += piece.keyword === 'for' ? 1 : piece.keyword === 'endfor' ? -1 : 0;
    tags.push(piece);
  }
  return tags;
}

/** The paths that the loop at `start` reads in each item, or nothing if it may read any. */
export function pathsReadInLoop(template: ParsedTemplate, start: number): string[][] | undefined {
  const tags = loopAt(template, start);
  const [name, second] = tags[0]?.binds ?? [];
  if (second !== 'loop' || tags.some((tag) => referencesFile(tag) || tag.keyword === 'block')) return undefined;
  const paths: string[][] = [];
  for (const expression of tags.flatMap(expressionsOf)) {
    walk(expression, (each) => {
      const read = writtenPath(each);
      const showsItems = read?.name === 'loop' && !/^(rev)?index|^(first|last|length)$/.test(read.path[0] ?? '');
      if (read && read.name === name) paths.push(read.path);
      else if (showsItems) paths.push([]);
    });
  }
  return paths.some((path) => path.length === 0) ? undefined : paths;
}

import { isAtLevel } from '@trueup/shared/level';
import { splitFields } from '../parse/parse-resources.ts';
import type { ResourceDeclaration, Site, Templated } from '../site/site.ts';
import { printable } from '../site/wording.ts';
import type { Evaluator } from './evaluator.ts';
import type { RenderedResource } from './piece.ts';
import { CompileError, type TracedScope } from './traced.ts';

type Template = Templated & { kind: 'template' };

/** Which pieces of a template must not be empty. */
const pieces = {
  expression: /\{\{.*?\}\}/gs,
  /** Expressions that are all there is between two slashes, or after the last. Without them, a path leads higher up. */
  pathPart: /(?<=\/)(?:\{\{(?:(?!\}\}).)*\}\})+(?=\/|$)/gs,
};

/** The same objects for every host, since the evaluator remembers by them. */
const knownPieces = new WeakMap<Template, Template[]>();

/** A template with a statement has none, since its expressions can't be rendered alone. */
function piecesOf(template: Template, pattern: RegExp): Template[] {
  const { source, place } = template;
  const found =
    knownPieces.get(template) ??
    ((!source.includes('{%') && source.match(pattern)) || []).map(
      (text): Template => ({ kind: 'template', source: text, place }),
    );
  knownPieces.set(template, found);
  return found;
}

/** Refuses a rendered resource that an empty variable has aimed at more than its author meant. */
export function refuseEmptyValues(
  { site, evaluator }: { site: Site; evaluator: Evaluator },
  { name, fields }: ResourceDeclaration,
  rendered: RenderedResource,
  scope: TracedScope,
): void {
  const type = site.types.get(rendered.type);
  const refuse = (sentence: string): never => {
    throw new CompileError(rendered.place, `${printable(rendered.id)} ${sentence}`);
  };
  // A stored site of the first level may have one written out. Its policy still renders, and the agent refuses it.
  const [hazard] = type?.hazards?.(rendered.spec) ?? [];
  if (hazard && type?.hazards?.(splitFields(fields).fields).length === 0) refuse(hazard);
  if (!isAtLevel(site, 2)) return;

  for (const { field, effect, isPath } of type?.emptyRisks?.(rendered.spec) ?? []) {
    const templated = field === 'name' ? name : fields[field];
    const pattern = isPath ? pieces.pathPart : pieces.expression;
    for (const expression of templated?.kind === 'template' ? piecesOf(templated, pattern) : []) {
      const { value, failure } = evaluator.value(expression, scope);
      if (failure || (value ?? '') !== '') continue;
      refuse(`would ${effect}, because ${printable(expression.source)} is empty. Give it a value, or add a "when".`);
    }
  }
}

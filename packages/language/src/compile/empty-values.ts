import { isAtLevel } from '@trueup/shared/level';
import type { LineSpec } from '@trueup/shared/resources/line';
import { lineHazards, matchesAnyLine } from '@trueup/shared/resources/line-hazards';
import { splitFields } from '../parse/parse-resources.ts';
import type { ResourceDeclaration, Templated } from '../site/site.ts';
import { printable } from '../site/wording.ts';
import { CompileError, type TracedScope } from './answer.ts';
import type { Evaluator } from './evaluator.ts';
import type { Parts } from './piece.ts';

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

const removesByPath = ({ type, spec }: Parts): boolean =>
  ['file', 'symlink', 'directory', 'archive', 'git'].includes(type) && (spec.state === 'absent' || spec.purge === true);

/** Refuses a rendered resource that an empty variable has aimed at more than its author meant. */
export function refuseEmptyValues(
  { site, evaluator }: { site: { level: number }; evaluator: Evaluator },
  { name, fields }: ResourceDeclaration,
  parts: Parts,
  scope: TracedScope,
): void {
  const { type, spec } = parts;
  const refuse = (sentence: string): never => {
    throw new CompileError(parts.place, `${printable(parts.id)} ${sentence}`);
  };
  const line = type === 'line' ? (spec as LineSpec) : undefined;
  // A stored site of the first level may have one written out. Its policy still renders, and the agent refuses the line.
  const [hazard] = line ? lineHazards(line) : [];
  if (hazard && lineHazards(splitFields(fields).fields as LineSpec).length === 0) refuse(hazard);
  if (!isAtLevel(site, 2)) return;

  const refuseIfEmpty = (templated: Templated | undefined, effect: string, pattern = pieces.expression): void => {
    for (const expression of templated?.kind === 'template' ? piecesOf(templated, pattern) : []) {
      const { value, failure } = evaluator.value(expression, scope);
      if (failure || (value ?? '') !== '') continue;
      refuse(`would ${effect}, because ${printable(expression.source)} is empty. Give it a value, or add a "when".`);
    }
  };
  if (removesByPath(parts)) refuseIfEmpty(name, 'remove from a folder above the one that is meant', pieces.pathPart);
  if (type === 'directory' && spec.state !== 'absent') {
    refuseIfEmpty(fields.source, 'copy a folder above the one that is meant', pieces.pathPart);
  }
  if (line?.match !== undefined && matchesAnyLine(line.match)) refuseIfEmpty(fields.match, 'take every line');
  if (line?.match !== undefined && line.line === '') refuseIfEmpty(fields.line, 'blank the lines that match');
  for (const anchor of ['insert_after', 'insert_before'] as const) {
    if (line?.[anchor] === '') refuseIfEmpty(fields[anchor], 'take any line as its anchor');
  }
}

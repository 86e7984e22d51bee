import type { Json, JsonObject } from '@trueup/shared/json';
import { isAtLevel } from '@trueup/shared/level';
import { fieldIn, type ResourceType } from '@trueup/shared/resources/resource-type';
import { checkResource, normaliseName } from '../schema/check-resource.ts';
import { contentPath } from '../schema/references.ts';
import type { ResourceDeclaration, Site, Templated } from '../site/site.ts';
import { noSuch, withSource } from './content.ts';
import { refuseEmptyValues } from './empty-values.ts';
import type { Evaluator } from './evaluator.ts';
import { type RenderedResource, type ResourceOptions, whileWaiting } from './piece.ts';
import { CompileError, errorFrom, inheritedFrom, isWaiting, type TracedAnswer, type TracedScope } from './traced.ts';

export interface RenderContext {
  site: Site;
  evaluator: Evaluator;
}

/** Their values show in reports, outlines and errors, whatever `sensitive` says. */
const isPublicField = ({ sourceField, text, remembers }: ResourceType, field: string): boolean =>
  field === sourceField || field === text?.templateField || field === remembers?.keyField;

/** For what anyone who sees the host's status can read. It may still be waiting for a store key. */
export function publicValue(key: string, templated: Templated, answer: TracedAnswer): TracedAnswer {
  if (answer.failure && !isWaiting(answer.failure)) throw errorFrom(answer.failure, templated.place);
  if (!answer.sensitive) return answer;
  const fix = 'Read the secret only in the fields that need it.';
  throw new CompileError(templated.place, `"${key}" is shown openly, so it can't be made from a secret. ${fix}`);
}

/** What stands for a name that can't be rendered yet. */
export function writtenName({ name }: Pick<ResourceDeclaration, 'name'>): string {
  return name.kind === 'template' ? name.source.replace(/[\s\0]+/g, ' ').slice(0, 512) : '…';
}

function valuesOf(fields: [string, TracedAnswer][], keep: (answer: TracedAnswer) => boolean): JsonObject {
  return Object.fromEntries(fields.filter(([, answer]) => keep(answer)).map(([key, { value = null }]) => [key, value]));
}

function idOf(type: ResourceType, name: string, fields: JsonObject): string {
  return `${type.type}:${type.identity?.(name, fields) ?? name}`;
}

/** One resource that isn't a module instance. A folder with a `source` gives its entries too. */
export function renderResource(
  context: RenderContext,
  declaration: ResourceDeclaration,
  scope: TracedScope,
  options: ResourceOptions,
): RenderedResource[] {
  const { checked, type, place } = declaration;
  // The spread comes last: V8 is several times slower at adding keys to a copy.
  const resource: RenderedResource =
    checked && !options.waiting
      ? {
          type,
          place,
          storeWrite: storeWriteOf(context.site.types.get(type), checked.spec, []),
          ...checked,
          ...options,
        }
      : renderFields(context, declaration, scope, options);
  if (!resource.waiting) refuseEmptyValues(context, declaration, resource, scope);
  const whole = resource.waiting ? resource : withTemplate(context, resource, scope);
  return whole.waiting ? [whole] : withSource(whole, context.site);
}

function renderFields(
  { site, evaluator }: RenderContext,
  declaration: ResourceDeclaration,
  scope: TracedScope,
  options: ResourceOptions,
): RenderedResource {
  const { type: typeName, place } = declaration;
  const type = site.types.get(typeName) as ResourceType;
  const rendered = evaluator.value(declaration.name, scope);
  const fields = Object.entries(declaration.fields).map(([key, templated]): [string, TracedAnswer] => {
    const answer = evaluator.value(templated, scope);
    const isPublic = isPublicField(type, key) && !options.waiting;
    return [key, isPublic ? publicValue(key, templated, answer) : answer];
  });
  // While its `when` can't be told, it may not be meant for this host at all, so nothing in it is an error.
  const name = options.waiting && rendered.failure ? rendered : publicValue('name', declaration.name, rendered);
  const { failure, sensitive = false } = inheritedFrom([name, ...fields.map(([, answer]) => answer)]);
  if (failure && !isWaiting(failure) && !options.waiting) throw errorFrom(failure, place);
  const open = valuesOf(fields, (answer) => !answer.failure && !answer.sensitive);
  const from = inheritedFrom([name, fields.find(([key]) => key === type.remembers?.madeBy)?.[1] ?? {}]);
  const storeWrite = storeWriteOf(type, open, from.storeKeys ?? []);
  const own = { sensitive: options.sensitive || sensitive, waiting: options.waiting ?? failure };
  const common = { type: typeName, place, storeWrite, ...options, ...own };
  if (common.waiting) {
    const known = (name.failure ? undefined : normaliseName(type, name.value ?? null)) ?? writtenName(declaration);
    // How a path starts tells the agent which folders it must not purge meanwhile.
    const { path } = declaration.fields;
    const written: JsonObject = path && isAtLevel(site, 2) ? { path: writtenName({ name: path }) } : {};
    return {
      ...common,
      id: idOf(type, known, open),
      name: known,
      spec: { ...written, ...whileWaiting(typeName, open) },
    };
  }
  const result = checkResource(type, name.value as Json, valuesOf(fields, Boolean), common.sensitive);
  if ('problems' in result) {
    const { field = '', message = '' } = result.problems[0] ?? {};
    throw new CompileError((field === 'name' ? declaration.name : declaration.fields[field])?.place ?? place, message);
  }
  const { id, name: checkedName, spec } = result.resource;
  if (sensitive) {
    const openSpec = Object.fromEntries(Object.entries(spec).filter(([key]) => Object.hasOwn(open, key)));
    if (idOf(type, checkedName, openSpec) !== id) publicValue('id', declaration.name, { sensitive });
  }
  return { id, name: checkedName, spec, ...common };
}

function storeWriteOf(
  type: ResourceType | undefined,
  spec: JsonObject,
  from: string[],
): RenderedResource['storeWrite'] {
  const key = fieldIn(spec, type?.remembers?.keyField);
  return typeof key === 'string' ? { key, from } : undefined;
}

function withTemplate(
  { site, evaluator }: RenderContext,
  resource: RenderedResource,
  scope: TracedScope,
): RenderedResource {
  const text = site.types.get(resource.type)?.text;
  if (!text || typeof resource.spec[text.templateField] !== 'string') return resource;
  const { [text.templateField]: template, ...spec } = resource.spec;
  if (spec.state === 'absent') return { ...resource, spec };
  const path = contentPath('templates', String(template));
  const file = site.templates.get(path);
  if (!file) throw noSuch('template', path, resource);
  const { value = '', failure, sensitive } = evaluator.file(path, file, { file: file.file, line: 1, column: 1 }, scope);
  if (failure && !isWaiting(failure)) throw errorFrom(failure, resource.place);
  const isSensitive = resource.sensitive || sensitive === true;
  return { ...resource, spec: { ...spec, [text.field]: value }, sensitive: isSensitive, waiting: failure };
}

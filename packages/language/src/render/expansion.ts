// Rendering turns one written resource into plain ones, for one host. This file unrolls `for_each`, `when` and modules.
// `render-resource.ts` renders and checks the fields of each result, and `content.ts` fills in what `source` names. No
// template sees the host directly: it asks a scope, and each answer says whether it is secret or still waits for a value
// (`traced.ts`). The `Memo` records those questions, so another host that gives the same answers reuses the result.
import { isJsonObject, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { checkParameters } from '../schema/parameters.ts';
import { normaliseReference } from '../schema/references.ts';
import type { Module, ResourceDeclaration, Templated } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import type { Failure } from '../templates/scope.ts';
import { asList, kindOf } from '../templates/values/data.ts';
import { type Binding, composed, withName } from './evaluator.ts';
import { type Piece, pieceOf, type ResourceOptions, union } from './piece.ts';
import { publicValue, type RenderContext, renderResource, writtenName } from './render-resource.ts';
import { CompileError, errorFrom, isWaiting, partOf, type TracedAnswer, type TracedScope } from './traced.ts';

/** Refuses a policy as soon as it has grown too large, not after it has filled the memory. */
export function checkSize(resources: number, bytes: number, place: Place): void {
  const refuse = (limit: string): CompileError =>
    new CompileError(place, `With this, the policy passes its limit of ${limit}.`);
  if (resources > limits.policyResources) throw refuse(`${limits.policyResources} resources`);
  if (bytes > limits.renderedPolicyBytes) throw refuse(`${limits.renderedPolicyBytes} bytes when rendered`);
}

/** Turns one written resource into plain ones, through `for_each`, `when` and modules. */
export class Expansion {
  readonly pieces: Piece[] = [];
  /** What was left out for some item or for all. A reference to it is no mistake. */
  readonly omitted = new Set<ResourceDeclaration>();
  bytes = 0;
  private visits = 0;

  /** A module sees only `hostScope`, its parameters and its own vars. */
  constructor(
    private readonly context: RenderContext,
    private readonly hostScope: TracedScope,
  ) {}

  add(declaration: ResourceDeclaration, scope: TracedScope, options: ResourceOptions, depth = 0): void {
    const { forEach } = declaration;
    if (!forEach) {
      this.addOne(declaration, scope, options, depth);
      return;
    }
    const all = this.context.evaluator.bind(forEach, scope);
    const { value, failure } = all([]);
    if (failure && !isWaiting(failure) && !options.waiting) throw errorFrom(failure, forEach.place);
    // A key that no list or map has tells whether the container itself, and not just an item, is made from a secret.
    const container = all(['\0']);
    const inner = { ...options, sensitive: options.sensitive || container.sensitive === true };
    if (failure && (value === undefined || container.failure)) {
      const waiting = options.waiting ?? failure;
      const unknown = withName(scope, 'item', () => ({ failure: waiting }));
      this.addOne(declaration, unknown, { ...inner, waiting }, depth);
      return;
    }
    const items = itemsOf(all, container, forEach);
    if (items.length === 0) this.omitted.add(declaration);
    for (const item of items) this.addOne(declaration, withName(scope, 'item', item), inner, depth);
  }

  private addOne(
    declaration: ResourceDeclaration,
    outer: TracedScope,
    inherited: ResourceOptions,
    depth: number,
  ): void {
    const { evaluator } = this.context;
    checkSize(++this.visits, this.bytes, declaration.place);
    const scope = evaluator.withVars(outer, declaration.vars);
    const isPlain = declaration.when.length === 0 || inherited.waiting;
    const when: TracedAnswer = isPlain ? {} : evaluator.conditions(declaration.when, scope);
    const options = when.value === false ? undefined : this.optionsOf(declaration, scope, inherited, when);
    if (!options || options.waiting) this.omitted.add(declaration);
    if (!options) return;
    if (declaration.use !== undefined) {
      this.addInstance(declaration, scope, options, depth);
      return;
    }
    for (const rendered of renderResource(this.context, declaration, scope, options)) {
      const piece = pieceOf(rendered);
      if (piece.waiting) this.omitted.add(declaration);
      this.bytes += piece.json.length;
      checkSize(this.pieces.push(piece), this.bytes, declaration.place);
    }
  }

  private optionsOf(
    declaration: ResourceDeclaration,
    scope: TracedScope,
    inherited: ResourceOptions,
    when: TracedAnswer,
  ): ResourceOptions {
    let waiting = inherited.waiting ?? when.failure;
    const names = (key: 'after' | 'notify' | 'tag'): string[] => {
      const templated = declaration[key];
      if (!templated) return [];
      const answer = this.context.evaluator.value(templated, scope);
      const { value = null, failure } = waiting && answer.failure ? answer : publicValue(key, templated, answer);
      waiting ??= failure;
      const texts = (failure ? [] : [value].flat(2)).filter((each) => each !== null && each !== '');
      const wrong = texts.find((each) => typeof each === 'object' || typeof each === 'boolean');
      if (wrong !== undefined) throw new CompileError(templated.place, `"${key}" needs text, not ${kindOf(wrong)}.`);
      return texts.map((each) => normaliseReference(String(each), this.context.site.types));
    };
    return {
      after: union(inherited.after, names('after')),
      notify: union(inherited.notify, names('notify')),
      tags: union(inherited.tags, names('tag')),
      sensitive: inherited.sensitive || declaration.sensitive === true || when.sensitive === true,
      revert: declaration.onRemove === undefined ? inherited.revert : declaration.onRemove === 'revert',
      waiting,
    };
  }

  private addInstance(
    instance: ResourceDeclaration,
    scope: TracedScope,
    options: ResourceOptions,
    depth: number,
  ): void {
    const { site, evaluator } = this.context;
    const module = site.modules.get(instance.use ?? '') as Module;
    if (depth >= limits.moduleNesting) {
      throw new CompileError(instance.place, `Modules nest more than ${limits.moduleNesting} deep, the limit.`);
    }
    const rendered = evaluator.value(instance.name, scope);
    const name = options.waiting && rendered.failure ? rendered : publicValue('name', instance.name, rendered);
    if (!name.failure && (typeof name.value === 'object' || name.value === '')) {
      throw new CompileError(instance.name.place, `A module instance needs a name, not ${kindOf(name.value || null)}.`);
    }
    const tags = union(options.tags, [`module:${name.failure ? writtenName(instance) : name.value}`]);
    const inner = { ...options, tags, waiting: options.waiting ?? name.failure };
    const params = this.parametersOf(instance, module, scope, inner.waiting);
    const moduleScope = evaluator.withVars(withName(this.hostScope, 'params', params), module.vars);
    const before = this.pieces.length;
    for (const member of module.resources) this.add(member, moduleScope, inner, depth + 1);
    if (this.pieces.length === before || name.failure) this.omitted.add(instance);
  }

  private parametersOf(instance: ResourceDeclaration, module: Module, scope: TracedScope, waiting?: Failure): Binding {
    const given = Object.entries(instance.fields).map(([key, templated]) => {
      const binding = this.context.evaluator.bind(templated, scope);
      const answer = binding([]);
      if (answer.failure && !isWaiting(answer.failure) && !waiting) throw errorFrom(answer.failure, templated.place);
      return { key, binding, answer };
    });
    const values: JsonObject = Object.fromEntries(
      given.flatMap(({ key, answer }) => (answer.failure ? [] : [[key, answer.value ?? null]])),
    );
    const deferred = given.filter(({ answer }) => answer.failure).map(({ key }) => key);
    const result = checkParameters(module, values, {
      deferred,
      sensitive: given.some(({ answer }) => answer.sensitive),
    });
    if ('problems' in result) {
      const { field = '', message = '' } = result.problems[0] ?? {};
      throw new CompileError(instance.fields[field]?.place ?? instance.place, message);
    }
    const params = [...module.params.keys()].map((key): [string, Binding] => {
      const { binding, answer = {} } = given.find((each) => each.key === key) ?? {};
      // A list with an item that waits has not been matched yet, so none of its items may be read.
      if (answer.failure && module.params.get(key)?.pattern !== undefined)
        return [key, () => ({ ...answer, value: undefined })];
      // Checking converts only scalars. A list or map stays lazy, so a secret in it marks only what reads that part.
      const isContainer = typeof answer.value === 'object' && answer.value !== null;
      if (binding && (answer.failure || (isContainer && !isUniform(answer)))) return [key, binding];
      const converted = { ...answer, value: result.params[key] ?? null };
      return [key, (path) => partOf(converted, path)];
    });
    return composed(new Map(params), 'map');
  }
}

/** Whether its parts can be taken from the whole, which spares a question for each. */
function isUniform({ sensitive, failure, storeKeys }: TracedAnswer): boolean {
  return !sensitive && !failure && !storeKeys;
}

function itemsOf(all: Binding, container: TracedAnswer, { place }: Templated): Binding[] {
  const whole = all([]);
  const { value } = whole;
  if (typeof value !== 'object' || value === null) {
    throw new CompileError(place, `"for_each" needs a list or a map, not ${kindOf(value)}.`);
  }
  const keys = isJsonObject(value) ? asList(value).map(String) : value.map((_, index) => String(index));
  if (keys.length > limits.forEachItems) {
    throw new CompileError(place, `"for_each" has ${keys.length} items, and the limit is ${limits.forEachItems}.`);
  }
  const valueAt: Binding = isUniform(whole) ? (path) => partOf(whole, path) : all;
  return keys.map((key) => {
    const item: Binding = (path) => valueAt([key, ...path]);
    const itemKey: Binding = (path) => partOf({ ...container, value: key }, path);
    return Array.isArray(value) ? item : composed(new Map(Object.entries({ key: itemKey, value: item })), 'map');
  });
}

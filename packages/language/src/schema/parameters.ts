import type { JsonObject } from '@trueup/shared/json';
import type { Module, Parameter, ParameterType } from '../site/site.ts';
import { quote, suggest } from '../site/wording.ts';
import type { ResourceProblem } from './check-resource.ts';
import { Conformer, type Schema } from './conform.ts';

const schemas: Record<ParameterType, Schema> = {
  any: {},
  string: { type: 'string' },
  integer: { type: 'integer' },
  number: { type: 'number' },
  boolean: { type: 'boolean' },
  list: { type: 'array' },
  map: { type: 'object' },
};

export const parameterTypes = Object.keys(schemas) as ParameterType[];

export function schemaOfParameter({ type, choices }: Pick<Parameter, 'type' | 'choices'>): Schema {
  return choices ? { enum: choices } : schemas[type];
}

/**
 * Fills in defaults and converts each value to its parameter's type. A value that is null counts as left out.
 * `deferred` names parameters that are given, but not rendered yet.
 */
export function checkParameters(
  module: Module,
  given: JsonObject,
  { deferred = [], sensitive = false }: { deferred?: string[]; sensitive?: boolean } = {},
): { params: JsonObject } | { problems: ResourceProblem[] } {
  const subject = `The module ${quote(module.name)}`;
  const conformer = new Conformer();
  const params: JsonObject = {};
  const problems: ResourceProblem[] = [...Object.keys(given), ...deferred]
    .filter((field) => !module.params.has(field))
    .map((field) => ({
      field,
      message: `${subject} has no parameter ${quote(field)}.${suggest(field, module.params.keys())}`,
    }));
  for (const [name, parameter] of module.params) {
    if (deferred.includes(name)) continue;
    const value = Object.hasOwn(given, name) ? (given[name] ?? null) : null;
    if (value !== null) params[name] = conformer.value(schemaOfParameter(parameter), value, [name]);
    else if (parameter.default !== undefined) params[name] = parameter.default;
    else problems.push({ message: `${subject} needs the parameter ${quote(name)}. Add it under "params".` });
  }
  for (const { path, sentence, discreet } of conformer.faults) {
    problems.push({ field: path[0] ?? '', message: `${subject} ${sensitive ? discreet : sentence}` });
  }
  return problems.length > 0 ? { problems } : { params };
}

import type { Json, JsonObject } from '@trueup/shared/json';
import type { Parameter, ParameterType } from '../site/site.ts';
import { describeValue, printable, quote, suggest } from '../site/wording.ts';
import type { ResourceProblem } from './check-resource.ts';
import { Conformer, type Schema } from './conform.ts';
import { fitsWhole } from './patterns.ts';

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

export function schemaOfParameter({ type, choices, pattern }: Omit<Parameter, 'place'>): Schema {
  if (choices) return { enum: choices };
  return type === 'list' && pattern !== undefined ? { type: 'array', items: schemas.string } : schemas[type];
}

/** Converts a value to the parameter's type, and notes in the conformer what is wrong with it. */
export function conformParameter(
  name: string,
  parameter: Omit<Parameter, 'place'>,
  given: Json,
  conformer: Conformer,
): Json {
  const before = conformer.faults.length;
  const value = conformer.value(schemaOfParameter(parameter), given, [name]);
  const { pattern } = parameter;
  if (pattern === undefined || conformer.faults.length > before) return value;
  const misfit = (Array.isArray(value) ? value : [value]).find((each) => !fitsWhole(pattern, String(each)));
  if (misfit !== undefined) {
    const need = `needs text that matches ${printable(pattern)} for ${quote(name)}`;
    conformer.faults.push({ path: [name], sentence: `${need}, not ${describeValue(misfit)}.`, discreet: `${need}.` });
  }
  return value;
}

/** A module or a task. */
export interface WithParameters {
  name: string;
  params: ReadonlyMap<string, Omit<Parameter, 'place'>>;
}

interface ParameterOptions {
  /** Parameters that are given, but not rendered yet. */
  deferred?: string[];
  sensitive?: boolean;
  noun?: 'module' | 'task';
  /** How to give a parameter that is missing. */
  advice?(name: string): string;
}

/**
 * Fills in defaults and converts each value to its parameter's type. A value that is null counts as left out.
 */
export function checkParameters(
  owner: WithParameters,
  given: JsonObject,
  { deferred = [], sensitive = false, noun = 'module', advice = () => 'Add it under "params".' }: ParameterOptions = {},
): { params: JsonObject } | { problems: ResourceProblem[] } {
  const subject = `The ${noun} ${quote(owner.name)}`;
  const conformer = new Conformer();
  const params: JsonObject = {};
  const problems: ResourceProblem[] = [...Object.keys(given), ...deferred]
    .filter((field) => !owner.params.has(field))
    .map((field) => ({
      field,
      message: `${subject} has no parameter ${quote(field)}.${suggest(field, owner.params.keys())}`,
    }));
  for (const [name, parameter] of owner.params) {
    if (deferred.includes(name)) continue;
    const value = Object.hasOwn(given, name) ? (given[name] ?? null) : null;
    if (value !== null) params[name] = conformParameter(name, parameter, value, conformer);
    else if (parameter.default !== undefined) params[name] = parameter.default;
    else problems.push({ message: `${subject} needs the parameter ${quote(name)}. ${advice(name)}` });
  }
  for (const { path, sentence, discreet } of conformer.faults) {
    problems.push({ field: path[0] ?? '', message: `${subject} ${sensitive ? discreet : sentence}` });
  }
  return problems.length > 0 ? { problems } : { params };
}

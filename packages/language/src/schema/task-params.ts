import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Parameter } from '../site/site.ts';
import { quote } from '../site/wording.ts';
import type { ResourceProblem } from './check-resource.ts';
import { checkParameters, type WithParameters } from './parameters.ts';

function parsedJson(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A command line has only text. There, a list is written `a,b` or as JSON, and a map as JSON. */
function fromText(value: Json, type: Parameter['type'] | undefined): Json {
  if (typeof value !== 'string' || (type !== 'list' && type !== 'map')) return value;
  if (type === 'map' || /^\s*[[{]/.test(value)) return parsedJson(value);
  return value.trim() === '' ? [] : value.split(',').map((item) => item.trim());
}

/** What no template, store or argument of a command could take. */
function faultOf(value: Json, depth = 0): string | undefined {
  if (typeof value === 'string')
    return /[\0\p{Surrogate}]/u.test(value) ? 'has a NUL or a broken character' : undefined;
  if (typeof value !== 'object' || value === null) return undefined;
  if (depth >= limits.taskParamNesting) return `nests more than ${limits.taskParamNesting} deep`;
  for (const part of isJsonObject(value) ? Object.entries(value).flat() : value) {
    const fault = faultOf(part, depth + 1);
    if (fault !== undefined) return fault;
  }
  return undefined;
}

/** Converts the values that a run was given to their types, and fills in the defaults. `advice` is for one that is missing. */
export function checkTaskParams(
  task: WithParameters,
  given: JsonObject,
  advice = (name: string): string => `Give it as --param ${name}=VALUE.`,
): { params: JsonObject } | { problems: ResourceProblem[] } {
  const entries = Object.entries(given).map(
    ([key, value]) => [key, fromText(value, task.params.get(key)?.type)] as const,
  );
  for (const [field, value] of entries) {
    const fault = faultOf(value);
    if (fault !== undefined) return { problems: [{ field, message: `The parameter ${quote(field)} ${fault}.` }] };
  }
  const values = Object.fromEntries(entries);
  if (JSON.stringify(values).length > limits.taskParamsChars) {
    return {
      problems: [{ message: `The parameters have more than ${limits.taskParamsChars} characters, the limit.` }],
    };
  }
  return checkParameters(task, values, { noun: 'task', advice });
}

import { messageOf } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { BoundStep } from './instrument.ts';
import { defined, type Given, type Maybe, missing, Undefined, UndefinedUse } from './operation.ts';
import { operationFor, runOperation } from './operations.ts';
import type { Failure } from './scope.ts';
import { childOf, toText } from './values.ts';

export interface ReadyStep extends Omit<BoundStep, 'args'> {
  args: Maybe[];
}

/** Ends a render. Unlike an undefined value, no `default` makes up for it. */
export class RenderStopped extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

export function undefinedName(text: string): Undefined {
  return missing(`${text} is undefined. Define it, or give it a "| default(…)".`);
}

/** A key of something undefined is undefined too, so that one `default` covers a whole path. */
export function runSteps(start: Maybe | Maybe[], steps: readonly ReadyStep[]): Maybe {
  let value = start;
  try {
    for (const step of steps) value = runStep(withinLimits(value), step);
    return value instanceof Undefined ? value : defined(value);
  } catch (error) {
    throw error instanceof UndefinedUse ? new RenderStopped(error.value.failure) : error;
  }
}

/** One allocation far past the heap's limit ends the whole process, not just a worker, so no step starts from that much. */
function withinLimits(value: Maybe | Maybe[]): Maybe | Maybe[] {
  const length = typeof value === 'string' || Array.isArray(value) ? value.length : 0;
  if (length <= limits.templateOutputChars) return value;
  const message = `A value in this template is longer than ${limits.templateOutputChars} characters, the limit.`;
  throw new RenderStopped({ kind: 'error', message });
}

export function keyOf({ args: [key = null] }: ReadyStep): string {
  return toText(defined(key));
}

function runStep(value: Maybe | Maybe[], step: ReadyStep): Maybe | Maybe[] {
  if (step.kind === 'key') {
    if (value instanceof Undefined) return value;
    const child = childOf(value as Json, keyOf(step));
    return child === undefined ? undefinedName(step.text) : child;
  }
  try {
    return runOperation(operationFor(step.kind, step.name), value, givenTo(step));
  } catch (error) {
    if (error instanceof UndefinedUse) throw error;
    throw new RenderStopped({ kind: 'error', message: `${step.text} failed.`, detail: messageOf(error) });
  }
}

export function givenTo({ args, named }: ReadyStep): Given<Maybe> {
  const count = args.length - named.length;
  return {
    positional: args.slice(0, count),
    named: new Map(named.map((name, index) => [name, args[count + index] ?? null])),
  };
}

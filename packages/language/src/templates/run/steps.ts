import { messageOf } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { defined, type Maybe, missing, Undefined, UndefinedUse } from '../operations/operation.ts';
import { operationFor } from '../operations/operations.ts';
import { type Failure, RenderStopped } from '../scope.ts';
import type { Step } from '../syntax/expression.ts';
import { childOf, toText } from '../values/data.ts';
import { checkLength, startKeeping } from '../values/size.ts';

/** A step with the values of its arguments. */
export interface ReadyStep extends Omit<Step, 'args'> {
  args: Maybe[];
}

export function undefinedName(text: string): Undefined {
  return missing(`${text} is undefined. Define it, or give it a "| default(…)".`);
}

export function failureOf(error: unknown): Failure {
  if (error instanceof RenderStopped) return error.failure;
  if (error instanceof UndefinedUse) return error.value.failure;
  // Each render has its own depth, so a long chain of vars that read each other can still reach the stack's end.
  if (error instanceof RangeError && error.message.includes('call stack')) {
    return { kind: 'error', message: 'This template, with the vars that it reads, nests too deeply.' };
  }
  return { kind: 'error', message: 'This template failed.', detail: messageOf(error) };
}

/** A key of something undefined is undefined too, so that one `default` covers a whole path. */
export function runSteps(start: Maybe | Maybe[], steps: readonly ReadyStep[]): Maybe {
  let value = start;
  startKeeping();
  for (const step of steps) {
    if (typeof value !== 'object') startKeeping();
    value = step.kind === 'key' ? childAt(value, step) : runStep(value, step.kind, step);
  }
  return value instanceof Undefined ? value : defined(value);
}

export function keyOf({ args: [key = null] }: ReadyStep): string {
  return toText(defined(key));
}

function childAt(value: Maybe | Maybe[], step: ReadyStep): Maybe {
  if (value instanceof Undefined) return value;
  checkLength(value);
  const child = childOf(value as Json, keyOf(step));
  return child === undefined ? undefinedName(step.text) : child;
}

function runStep(
  value: Maybe | Maybe[],
  kind: Exclude<Step['kind'], 'key'>,
  { name, args, named, text }: ReadyStep,
): Maybe | Maybe[] {
  const count = args.length - named.length;
  const byName = new Map(named.map((each, index) => [each, args[count + index] ?? null]));
  try {
    return operationFor(kind, name)(value, { positional: args.slice(0, count), named: byName });
  } catch (error) {
    if (error instanceof UndefinedUse || error instanceof RenderStopped) throw error;
    throw new RenderStopped({ kind: 'error', message: `${text} failed.`, detail: messageOf(error) });
  }
}

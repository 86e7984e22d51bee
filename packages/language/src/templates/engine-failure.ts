import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Failure } from './scope.ts';

export interface EngineError {
  cause: string;
  /** The template that it names, without the mark that `engineName` adds. */
  name: string;
  line: number;
}

/** The engine escapes HTML or JSON when a name ends as such a file's does, so no name that it sees may. */
export function engineName(name: string): string {
  return `${name}!`;
}

export function readEngineError(error: unknown): EngineError {
  const first = messageOf(error).split('\n', 1).join().replace('!"', '"');
  const [, cause = first, name = '', line = '1'] = /^(.*) \(in (.*?)!?:(\d+)\)$/.exec(first) ?? [];
  return { cause: `${cause.charAt(0).toUpperCase()}${cause.slice(1)}.`, name, line: Number(line) };
}

/** A trap leaves the engine's memory in no known state. */
export function isTrap(error: unknown): boolean {
  return error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
}

/** Words what the engine threw. `at` is left out where the engine doesn't know the line. */
export function engineFailure(error: unknown): { failure: Failure; at?: EngineError } {
  const kind = 'error';
  if (isTrap(error)) {
    return { failure: { kind, message: 'This template ran out of memory, or nests too deeply.', runaway: true } };
  }
  // Of a failure inside another template, the engine tells neither cause nor line.
  if (/^could not render (include|block)/.test(messageOf(error))) {
    const causes = 'an operator got values of the wrong type, or it loops or includes without end';
    return { failure: { kind, message: `This template failed at or after this line: ${causes}.` } };
  }
  const at = readEngineError(error);
  if (!at.cause.includes('out of fuel'))
    return { failure: { kind, message: 'This template failed.', detail: at.cause }, at };
  const message = `This template takes more than ${limits.templateFuel} steps, the limit.`;
  return { failure: { kind, message, runaway: true }, at };
}

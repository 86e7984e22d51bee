import { limits } from '@trueup/shared/limits';
import type { CommandResult } from './run-command.ts';

export function succeeded(result: CommandResult): boolean {
  return result.status === 0 && !result.timedOut;
}

/** What a command printed, short enough for one message with both its head and its tail. */
export function outputOf({ stdout, stderr }: CommandResult): string {
  const text = [stdout.trimEnd(), stderr.trimEnd()].filter(Boolean).join('\n');
  const half = limits.messageChars / 2 - 512;
  if (text.length <= 2 * half) return text;
  // Whole lines only: the part of a secret that a cut leaves could not be recognised and hidden.
  const head = text.slice(0, text.lastIndexOf('\n', half) + 1);
  const tailStart = text.indexOf('\n', text.length - half);
  return `${head}[output left out]${tailStart < 0 ? '' : text.slice(tailStart)}`;
}

function ending({ timedOut, signal, status }: CommandResult): string {
  if (timedOut) return 'passed its timeout and was killed';
  return signal ? `was ended by ${signal}` : `exited with status ${status}`;
}

/** `The validator exited with status 1:`, and then its output. */
export function describeFailure(subject: string, result: CommandResult): string {
  const output = outputOf(result);
  return `${subject} ${ending(result)}${output ? `:\n${output}` : '.'}`;
}

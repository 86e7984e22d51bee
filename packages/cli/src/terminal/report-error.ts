import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { printJson, stderr } from './output.ts';
import { hanging, linesOf, red } from './text.ts';

/** A failure with more for programs to read, such as the plan that stopped an apply. */
export class DetailedError extends TrueupError {
  constructor(
    code: string,
    message: string,
    readonly details: object,
  ) {
    super(code, message);
  }
}

/** One sentence on stderr. With --json, stdout gets a document too, so that a program always has one to parse. */
export function reportError(error: unknown, json: boolean): void {
  const message = messageOf(error);
  stderr.print(hanging(red('error: '), message));
  if (process.env.TRUEUP_DEBUG && error instanceof Error) stderr.print(linesOf(error.stack ?? ''));
  if (!json) return;
  printJson({
    ...(error instanceof DetailedError && error.details),
    error: { code: codeOf(error) ?? 'failed', message },
  });
}

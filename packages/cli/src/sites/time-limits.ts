// No timer fires while a regular expression backtracks, but a script's timeout interrupts it, with no worker to start.
import { runInNewContext } from 'node:vm';
import { describeRunaway } from '@trueup/language/compile/runaways';
import { formatDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';

function within<Result>(ms: number, work: () => Result, describe: (fate: string) => string): Result {
  try {
    return runInNewContext('work()', { work }, { timeout: ms });
  } catch (error) {
    // It comes from the new context, so it is no instance of this one's Error.
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new TrueupError('render-timeout', describe(`took more than ${formatDuration(ms)}`));
  }
}

export function renderWithin<Result>(ms: number, render: () => Result): Result {
  return within(ms, render, (fate) => describeRunaway('the site', fate));
}

/** Checking a site tries the `match` of each `line`. */
export function readWithin<Result>(ms: number, read: () => Result): Result {
  return within(ms, read, (fate) => `Reading the site ${fate}. Look for a regular expression that backtracks.`);
}

import { runInNewContext } from 'node:vm';
import { formatDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';

/** No timer fires while a regular expression backtracks, but a script's timeout interrupts it, with no worker to start. */
export function renderWithin<Result>(ms: number, render: () => Result): Result {
  try {
    return runInNewContext('render()', { render }, { timeout: ms });
  } catch (error) {
    // It comes from the new context, so it is no instance of this one's Error.
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    const advice = 'Look for a large loop, or a regular expression that backtracks.';
    throw new TrueupError('render-timeout', `Rendering the site took more than ${formatDuration(ms)}. ${advice}`);
  }
}

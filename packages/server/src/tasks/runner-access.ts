// A runner is a token that may start the tasks that it names, as they were reviewed, and nothing else. It chooses the
// hosts and the parameters. Validation has made sure that no parameter can become a command.

import { quote } from '@trueup/language/site/wording';
import type { RunRequest } from '@trueup/shared/api/runs';
import { TrueupError } from '@trueup/shared/errors';
import { isTask, type RunTerms } from '../model/run.ts';
import type { Reads } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';
import { taskIn } from './find-task.ts';

/** Whatever a request may gain in future is refused until it is listed here. */
const runnerFields: (keyof RunRequest)[] = ['target', 'task', 'params', 'waitOffline', 'previewed', 'key'];

export function authoriseRun({ tasks }: Pick<Caller, 'tasks'>, request: RunRequest): void {
  if (!tasks) return;
  if (request.task === undefined || request.command !== undefined || !tasks.includes(request.task)) {
    const noun = tasks.length === 1 ? 'task' : 'tasks';
    throw new TrueupError('forbidden', `The token may start only the ${noun} ${tasks.map(quote).join(', ')}.`);
  }
  const other = Object.keys(request).find((field) => !runnerFields.some((allowed) => allowed === field));
  if (other !== undefined) {
    throw new TrueupError(
      'forbidden',
      `A runner starts a task on the task's own terms, and can't set ${quote(other)}.`,
    );
  }
}

/** Runs side by side would each have a batch of their own, and so take more hosts at a time than the task allows. */
export async function refuseSecondBatch(
  store: Reads<'runs' | 'revisions'>,
  { namespace, work }: RunTerms,
): Promise<void> {
  if (!isTask(work)) return;
  const [open] = await store.runs.open({ namespace, task: work.task });
  const task = open && taskIn(await store.revisions.get(namespace, work.revision), work.task);
  if (!task || ('percent' in task.batch && task.batch.percent === 100 && task.spread === undefined)) return;
  const why = `The task ${quote(task.name)} goes in batches, and run ${open.id} of it is still open.`;
  throw new TrueupError('run-in-progress', `${why} Wait for that, or cancel it. Nothing was started.`);
}

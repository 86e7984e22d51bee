// A runner is a token that may start the tasks that it names, as they were reviewed, and nothing else. It chooses the
// hosts and the parameters. Validation has made sure that no parameter can become a command.

import { quote } from '@trueup/language/site/wording';
import type { RunRequest } from '@trueup/shared/api/runs';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isTask } from '../model/run.ts';
import type { Proposal } from '../runs/propose.ts';
import { leftDrained } from '../runs/start.ts';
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

/** Keys are shared within a namespace. A runner's are its own, so that it can't find or use up those of others. */
export function withOwnKey({ id, tasks }: Pick<Caller, 'id' | 'tasks'>, request: RunRequest): RunRequest {
  return tasks && request.key !== undefined ? { ...request, key: `${id}/${request.key}` } : request;
}

/** A task's batch holds within one run. This keeps a runner from getting round it with several. */
export async function refusePastPace(
  store: Reads<'runs' | 'revisions' | 'drains'>,
  { terms, hosts }: Proposal,
): Promise<void> {
  const { namespace, work } = terms;
  if (!isTask(work)) return;
  const refuse = (code: 'run-in-progress' | 'too-many' | 'left-drained', sentences: string): never => {
    throw new TrueupError(code, `The task ${quote(work.task)} ${sentences} Nothing was started.`);
  };
  const open = await store.runs.open({ namespace, task: work.task });
  const task = open[0] && taskIn(await store.revisions.get(namespace, work.revision), work.task);
  if (task && !('percent' in task.batch && task.batch.percent === 100 && task.spread === undefined))
    refuse(
      'run-in-progress',
      `goes in batches, and run ${open[0]?.id} of it is still open. Wait for that, or cancel it.`,
    );
  if (open.length >= limits.openRunsForRunners)
    refuse('too-many', `has ${open.length} open runs, the limit for a runner. Wait for some, or cancel them.`);

  if (terms.drainTimeoutMs === undefined) return;
  const targeted = new Set(hosts.map(({ name }) => name));
  const others = await store.runs.standings((await store.drains.draining()).filter((name) => !targeted.has(name)));
  const left = [...(await leftDrained(store, terms, [...others.values()])).keys()].sort();
  if (left.length < terms.batch) return;
  const which = left.length === 1 ? left[0] : `${left[0]} and ${left.length - 1} more`;
  refuse(
    'left-drained',
    `has left ${which} drained, which fills its batch. Include those hosts, or have them undrained.`,
  );
}

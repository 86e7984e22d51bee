// Tasks are read from a namespace's current revision: the last whose rollout completed. One that a rollout is still
// trying has not been proven, and may yet be rolled back.

import type { TaskSummary } from '@trueup/language/compile/compiler';
import { quote } from '@trueup/language/site/wording';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { isOpen } from '../model/rollout.ts';
import { taskEntryOf } from '../model/task-view.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';

export const taskIn = (revision: Revision | undefined, name: string): TaskSummary | undefined =>
  revision?.summary.tasks?.find((task) => task.name === name);

/** `only` limits the list to those names. */
export async function listTasks(
  store: Reads<'namespaces' | 'revisions'>,
  namespace: string,
  only: string[] | undefined,
): Promise<ReplyOf<'GET /namespaces/:namespace/tasks'>> {
  const { revision, timetable } = await store.namespaces.get(namespace);
  const tasks = (await store.revisions.orEmpty(namespace, revision))?.summary.tasks ?? [];
  const shown = tasks.filter(({ name }) => only?.includes(name) ?? true);
  return { revision, tasks: shown.map((task) => taskEntryOf(task, timetable)) };
}

/** For an error about a task, which may be explained by an apply that has not taken effect yet. Empty if there is none. */
export async function unprovenNote(store: Reads<'rollouts'>, namespace: string, task: string): Promise<string> {
  const latest = await store.rollouts.latest(namespace);
  if (!latest || !isOpen(latest) || !latest.tasks?.some(({ name }) => name === task)) return '';
  const rule = `Runs use revision ${latest.before.revision} until that completes.`;
  return ` Revision ${latest.revision} adds or changes this task, and its rollout is still open. ${rule}`;
}

/** The error suggests no other name, since the caller may be a token that sees only its own tasks. */
export async function findTask(
  store: Reads<'rollouts'>,
  namespace: string,
  revision: Revision | undefined,
  name: string,
): Promise<TaskSummary> {
  const task = taskIn(revision, name);
  if (task) return task;
  const site = revision ? `Revision ${revision.number} of ${quote(namespace)}` : `The namespace ${quote(namespace)}`;
  const advice = (await unprovenNote(store, namespace, name)) || ' See "trueup tasks".';
  throw new TrueupError('not-found', `${site} has no task ${quote(name)}.${advice}`);
}

import type { Plan } from '@trueup/shared/api/changes';
import { taskChanges } from '../model/task-changes.ts';
import { taskEntryOf } from '../model/task-view.ts';
import { timetableFor } from '../model/timetable.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';

/** No host is asked about a task, since applying one runs nothing. So a plan compares it with the current revision's. */
export async function plannedTasks(
  store: Reads<'revisions'>,
  namespace: Namespace,
  candidate: Revision,
  now: number,
): Promise<Plan['tasks']> {
  const changes = taskChanges(await store.revisions.orEmpty(namespace.name, namespace.revision), candidate);
  if (changes.length === 0) return undefined;
  const { tasks = [] } = candidate.summary;
  const timetable = timetableFor(tasks, namespace.timetable ?? [], now);
  const byName = new Map(tasks.map((task) => [task.name, task]));
  return changes.map((change) => {
    const task = byName.get(change.name);
    if (!task) return change;
    const missing =
      task.secrets === 'any' ? [] : task.secrets.filter((name) => !Object.hasOwn(candidate.secrets, name));
    return { ...change, task: taskEntryOf(task, timetable), missingSecrets: missing[0] ? missing : undefined };
  });
}

// How the server, the command line and the dashboard write what an apply does to tasks.
import type { PlannedTask, TaskChange } from './tasks.ts';
import { localTime } from './wording.ts';

const verbs = { create: 'adds', update: 'changes', delete: 'removes' } as const;
const namedTasks = 5;

/** `It adds the task a. It removes the tasks b, c.` Empty if there are none. */
export function describeTaskChanges(changes: TaskChange[] = []): string {
  const sentences = Object.entries(verbs).flatMap(([action, verb]) => {
    const names = changes.filter((change) => change.action === action).map(({ name }) => name);
    const more = names.length > namedTasks ? ` and ${names.length - namedTasks} more` : '';
    const noun = names.length === 1 ? 'task' : 'tasks';
    return names.length === 0 ? [] : `It ${verb} the ${noun} ${names.slice(0, namedTasks).join(', ')}${more}.`;
  });
  return sentences.join(' ');
}

/** What a plan says under a task's name. */
export function plannedTaskLines({ parts, task, missingSecrets }: PlannedTask): string[] {
  const { target, cron, timezone, next } = task?.schedule ?? {};
  return [
    parts && `changed: ${parts.join(', ')}`,
    task && (parts?.includes('steps') ?? true) && `steps: ${task.steps.join(', ')}`,
    cron && `runs on ${target} at "${cron}" in ${timezone}${next ? `, next at ${localTime(next)} your time` : ''}`,
    task && !cron && parts?.includes('schedule') && 'no longer runs by itself',
    missingSecrets &&
      `fails where it reads a secret that is not set: ${missingSecrets.join(', ')}. Set it, and apply again.`,
  ].flatMap((line) => line || []);
}

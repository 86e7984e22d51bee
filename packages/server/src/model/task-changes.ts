import type { TaskSummary } from '@trueup/language/compile/compiler';
import type { TaskChange } from '@trueup/shared/api/tasks';
import { canonicalJson, compareText, type Json } from '@trueup/shared/json';

/** As much of a revision as decides what its tasks do. */
export interface WithTasks {
  summary: { tasks?: TaskSummary[] };
  secrets: Record<string, number>;
}

type Part = NonNullable<TaskChange['parts']>[number];

function partsOf(task: TaskSummary, versions: WithTasks['secrets']): Record<Part, unknown> {
  const { name: _name, steps: _steps, digest, params, schedule, description, secrets, ...pace } = task;
  const read = Object.entries(versions).filter(([name]) => secrets === 'any' || secrets.includes(name));
  return { steps: digest, params, pace, schedule, secrets: Object.fromEntries(read), description };
}

const textOf = (value: unknown): string => canonicalJson((value ?? null) as Json);

/** In name order. An undefined revision is the empty site. */
export function taskChanges(from: WithTasks | undefined, to: WithTasks | undefined): TaskChange[] {
  const byName = (revision: WithTasks | undefined): Map<string, Record<Part, unknown>> =>
    new Map(revision?.summary.tasks?.map((task) => [task.name, partsOf(task, revision.secrets)]));
  const [before, after] = [byName(from), byName(to)];
  return [...new Set([...before.keys(), ...after.keys()])].sort(compareText).flatMap((name): TaskChange[] => {
    const [old, now] = [before.get(name), after.get(name)];
    if (!old || !now) return [{ name, action: now ? 'create' : 'delete' }];
    const parts = (Object.keys(now) as Part[]).filter((part) => textOf(old[part]) !== textOf(now[part]));
    return parts.length > 0 ? [{ name, action: 'update', parts }] : [];
  });
}

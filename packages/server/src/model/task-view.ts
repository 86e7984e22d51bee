import type { TaskSummary } from '@trueup/language/compile/compiler';
import type { TaskEntry } from '@trueup/shared/api/tasks';
import { timestamp } from './timestamp.ts';
import type { TimetableEntry } from './timetable.ts';

export function taskEntryOf(task: TaskSummary, timetable: TimetableEntry[] = []): TaskEntry {
  const { name, description, params, steps, drain, schedule } = task;
  const next = timetable.find((entry) => entry.task === name)?.next;
  return {
    ...{ name, description, steps, drain },
    params: params.map(({ type, ...rest }) => ({ ...rest, type: type === 'any' ? undefined : type })),
    schedule: schedule && {
      target: schedule.label,
      cron: schedule.cron,
      timezone: schedule.timezone,
      next: next === undefined ? undefined : timestamp(next),
    },
  };
}

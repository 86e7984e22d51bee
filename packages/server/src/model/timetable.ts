// A namespace's timetable says when each schedule of its current revision is next due. It changes in the write that changes
// the revision, and in the write that starts a scheduled run. So no server can start a run for a time that another has dealt with.

import type { TaskSummary } from '@trueup/language/compile/compiler';
import { nextFiring } from '@trueup/language/site/next-firing';
import { limits } from '@trueup/shared/limits';

export interface TimetableEntry {
  task: string;
  cron: string;
  timezone: string;
  next: number;
  /** When `next` was worked out. */
  since: number;
}

/** A schedule whose times are the same as before keeps its next one, also if that has just come. Any other starts from now. */
export function timetableFor(tasks: TaskSummary[], before: TimetableEntry[], now: number): TimetableEntry[] {
  const earlier = new Map(before.map((entry) => [entry.task, entry]));
  return tasks.flatMap(({ name: task, schedule }) => {
    if (!schedule) return [];
    const { cron, timezone } = schedule;
    const entry = earlier.get(task);
    return entry?.cron === cron && entry.timezone === timezone ? entry : movedPast({ task, cron, timezone }, now);
  });
}

/** The entry with its first time after `now`, if it has one. */
export function movedPast(entry: Omit<TimetableEntry, 'next' | 'since'>, now: number): TimetableEntry[] {
  const next = nextFiring(entry, now);
  return next === undefined ? [] : [{ ...entry, next, since: now }];
}

/** Of the times that have come, the one to start a run for: the latest, unless even that is long overdue. */
export function timeToRun(entry: TimetableEntry, now: number): number | undefined {
  const earliest = now - limits.scheduleLateMs;
  let latest: number | undefined;
  let time = entry.next >= earliest ? entry.next : nextFiring(entry, earliest - 1);
  for (; time !== undefined && time <= now; time = nextFiring(entry, time)) latest = time;
  return latest;
}

/** A clock that ran far ahead has moved the entry past times that are still to come. */
export const isFromTheFuture = ({ since }: TimetableEntry, now: number): boolean => since > now + limits.scheduleLateMs;

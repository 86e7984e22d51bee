import { scheduleProblems } from '@trueup/shared/cron-schedule';
import { formatDuration, parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import { isJsonObject, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { ScheduleKeys, TaskKeys } from '../schema/site-schema.ts';
import { checkTaskParams } from '../schema/task-params.ts';
import { nextFiring } from '../site/next-firing.ts';
import type { Parameter, ResourceDeclaration, Schedule, Site, Task, TaskPace } from '../site/site.ts';
import { withMembers } from '../site/with-members.ts';
import { escaped, printable, quote } from '../site/wording.ts';
import type { Entry } from '../yaml/yaml-tree.ts';
import { dataNodeOf } from './parse-data.ts';
import type { PatternReader } from './parse-inventory.ts';
import { parseParameters } from './parse-parameters.ts';
import { parseResources, type ResourceContext } from './parse-resources.ts';
import { isTimezone, shareOf } from './parse-rollout.ts';
import { varsOf } from './parse-templated.ts';
import { Section } from './section.ts';

export interface TaskContext extends ResourceContext {
  patterns: PatternReader;
  modules: Site['modules'];
}

type TaskSection = Section<typeof TaskKeys>;

function typeOf(value: Json | undefined): Parameter['type'] {
  if (Array.isArray(value)) return 'list';
  if (isJsonObject(value)) return 'map';
  if (typeof value === 'number') return Number.isInteger(value) ? 'integer' : 'number';
  return typeof value === 'boolean' ? 'boolean' : typeof value === 'string' ? 'string' : 'any';
}

/** A parameter with no type has that of its default. Otherwise `--param force=false` would give text, which counts as true. */
function parametersOf(section: TaskSection): Map<string, Parameter> {
  const params = parseParameters(section);
  for (const [name, parameter] of params) {
    if (parameter.type === 'any' && !parameter.choices)
      params.set(name, { ...parameter, type: typeOf(parameter.default) });
  }
  return params;
}

function stepsOf(section: TaskSection, context: TaskContext): ResourceDeclaration[] {
  const node = section.node('steps');
  const steps = parseResources(node, context, 'steps');
  const refuse = (sentence: string): undefined =>
    context.problems.error(section.placeOf('steps'), `${section.subject} ${sentence}`);
  if (node?.kind === 'list' && node.items.length === 0) refuse('has no steps. Add one, or remove the task.');
  if (steps.length > limits.taskSteps) refuse(`has ${steps.length} steps, and the limit is ${limits.taskSteps}.`);
  for (const { onRemove, place } of steps) {
    if (onRemove) context.problems.error(place, 'A step is applied once, and never reverted. Remove "on_remove".');
  }
  return steps;
}

/** No run lasts longer than the limit, so neither can any part of one. */
function durationAt(section: Pick<TaskSection, 'placeOf' | 'problems'>, key: string, written: string): number {
  const ms = parseDuration(written);
  if (ms > limits.runMs)
    section.problems.error(section.placeOf(key), `${quote(key)} can be ${formatDuration(limits.runMs)} at most.`);
  return ms;
}

function paceOf(
  section: TaskSection,
  steps: ResourceDeclaration[],
  { problems, modules, types }: TaskContext,
): TaskPace {
  const [drain, spread] = [section.value('drain') ?? false, section.value('spread')];
  const reboots = withMembers(steps, modules).some(({ type }) => types.get(type)?.takesHostDown);
  const batch = section.value('batch') ?? (drain || reboots ? 1 : undefined);
  const pace = {
    batch: shareOf(batch ?? '100%'),
    // Where all hosts begin together, there is no later one for a failure to spare.
    maxFailed: shareOf(section.value('max_failed') ?? (batch === undefined && spread === undefined ? '100%' : 0)),
    ...(spread !== undefined && { spread }),
    drain,
    drainTimeoutMs: durationAt(section, 'drain_timeout', section.value('drain_timeout') ?? '10m'),
    timeoutMs: durationAt(section, 'timeout', section.value('timeout') ?? '1h'),
  };
  const refuse = (key: string, message: string): undefined => problems.error(section.placeOf(key), message);
  if (Object.values(pace.batch)[0] === 0) refuse('batch', 'A batch of no hosts would never finish. Write at least 1.');
  if (pace.timeoutMs === 0) refuse('timeout', 'Every host would time out at once. Give "timeout" more time.');
  if (pace.drainTimeoutMs === 0) refuse('drain_timeout', 'No drain ends in no time. Give "drain_timeout" more.');
  if (!drain && section.node('drain_timeout')) {
    refuse('drain_timeout', '"drain_timeout" needs "drain: true". Add that, or remove this.');
  }
  return pace;
}

/** The syntax is that of the `cron` type. */
function cronProblems(cron: string): string[] {
  if (cron === '@reboot') return ['can\'t run at "@reboot". Give a time, such as "30 2 * * *".'];
  const problems = scheduleProblems(cron);
  try {
    const neverComes = problems.length === 0 && nextFiring({ cron, timezone: 'UTC' }, 0) === undefined;
    return neverComes ? ['is scheduled for a day that never comes.'] : problems;
  } catch (error) {
    return [`has a schedule that can't be read: ${printable(messageOf(error))}`];
  }
}

function parseSchedule(entry: Entry, task: Pick<Task, 'name' | 'params'>, context: TaskContext): Schedule | undefined {
  const { problems, patterns } = context;
  const section = new Section(entry, ScheduleKeys, `The schedule of ${quote(task.name)}`, problems);
  const [written, cron] = [section.node('target'), section.value('cron')?.trim()];
  const target = written && patterns.target(written);
  for (const sentence of cron === undefined ? [] : cronProblems(cron)) {
    problems.error(section.placeOf('cron'), `The task ${quote(task.name)} ${escaped(sentence)}`);
  }
  const timezone = section.value('timezone') ?? 'UTC';
  if (!isTimezone(timezone)) {
    problems.error(section.placeOf('timezone'), `${quote(timezone)} is not a time zone. Write one as Europe/Berlin.`);
  }
  const given = section.map('params');
  const params = Object.fromEntries(
    [...given].map(([key, { node, place }]) => [key, dataNodeOf(node, place, problems).value]),
  );
  const checked = checkTaskParams(task, params, () => 'Add it under the schedule\'s "params".');
  for (const { field = '', message } of 'problems' in checked ? checked.problems : []) {
    problems.error(given.get(field)?.place ?? entry.place, message);
  }
  const waitOffline = section.value('wait_offline');
  if (!target || cron === undefined) return undefined;
  const waits = waitOffline !== undefined && { waitOfflineMs: durationAt(section, 'wait_offline', waitOffline) };
  return { place: entry.place, target, cron, timezone, params, ...waits };
}

export function parseTask(name: string, entry: Entry, context: TaskContext): Task {
  const section = new Section(entry, TaskKeys, `The task ${quote(name)}`, context.problems);
  const [description, params, resources] = [
    section.value('description'),
    parametersOf(section),
    stepsOf(section, context),
  ];
  const scheduled = section.node('schedule') && section.entries.get('schedule');
  const schedule = scheduled && parseSchedule(scheduled, { name, params }, context);
  return {
    name,
    place: entry.place,
    ...(description !== undefined && { description }),
    params,
    vars: varsOf(section.map('vars'), context.problems),
    resources,
    pace: paceOf(section, resources, context),
    ...(schedule && { schedule }),
  };
}

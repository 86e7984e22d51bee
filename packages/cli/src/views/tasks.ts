import { needOf, valuesOf } from '@trueup/shared/api/run-wording';
import type { TaskEntry, TaskParam } from '@trueup/shared/api/tasks';
import { align } from '../terminal/table.ts';
import { bold, dim, hanging, indent, paragraphs, type Text } from '../terminal/text.ts';
import { firstLine } from '../terminal/wording.ts';
import { whenText } from './open-rollouts.ts';

function paramRow(param: TaskParam): Text[] {
  return [dim('--param'), `${param.name}=${valuesOf(param)}`, dim(needOf(param)), firstLine(param.description)];
}

function taskLines({ name, description = '', params, steps, drain, schedule }: TaskEntry): Text[] {
  const next = schedule?.next ? `, next at ${whenText(schedule.next)}` : '';
  return [
    ...hanging([bold(name), description ? '  ' : ''], description),
    ...indent([
      ...align(params.map(paramRow)),
      ...(schedule ? [`Runs on ${schedule.target} at "${schedule.cron}" (${schedule.timezone})${next}.`] : []),
      ...(drain ? ['Each host is drained first.'] : []),
      ...steps.map((step, at) => [dim(`${at + 1}. `), step]),
    ]),
  ];
}

export function taskListLines({ tasks }: { tasks: TaskEntry[] }): Text[] {
  if (tasks.length === 0) return ['There are no tasks. A site lists them under "tasks:".'];
  return paragraphs(...tasks.map(taskLines));
}

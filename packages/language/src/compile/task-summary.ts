import { describeTarget } from '../inventory/targets.ts';
import { writtenName } from '../render/render-resource.ts';
import type { ResourceDeclaration, Schedule, Site } from '../site/site.ts';
import type { ScheduleSummary, TaskSummary } from './compiler.ts';
import { TaskInputs } from './task-inputs.ts';

function writtenId({ type, name, checked }: ResourceDeclaration): string {
  return checked?.id ?? `${type}:${name.kind === 'literal' ? name.value : writtenName({ name })}`;
}

function summariseSchedule({ target, place: _place, ...rest }: Schedule, inputs: TaskInputs): ScheduleSummary {
  return { hosts: { ...target }, label: describeTarget(target), groups: inputs.groupsOf(target), ...rest };
}

export function summariseTasks(site: Site): TaskSummary[] {
  const inputs = new TaskInputs(site);
  return [...site.tasks.values()].map((task) => {
    const { name, description, params, resources, pace, schedule } = task;
    return {
      name,
      ...(description !== undefined && { description }),
      params: [...params].map(([key, { place: _place, ...rest }]) => ({ name: key, ...rest })),
      steps: resources.map(writtenId),
      ...pace,
      ...(schedule && { schedule: summariseSchedule(schedule, inputs) }),
      ...inputs.of(task),
    };
  });
}

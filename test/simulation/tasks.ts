import type { RunRequest } from '@trueup/shared/api/runs';
import type { Chance } from './world/chance.ts';

const step = (name: string, more = {}) => ({ type: 'exec', name, command: name, ...more });
const reboot = { type: 'reboot', name: 'reboot', timeout: '30s' };

/** A host is out of service from the start of `stop` to the end of `start`. Only `tidy` may be repeated. */
const steps = {
  restart: [step('stop'), step('tidy', { idempotent: true }), reboot, step('start')],
  rotate: [step('tidy', { idempotent: true }), step('rotate')],
};

export const oneOffCommand = 'uptime';
export const isRepeatable = (command: string) => command === 'tidy';

/** The commands of a run, in their order. */
export const commandsOf = (task: string | undefined): string[] =>
  task === undefined ? [oneOffCommand] : steps[task].map(({ name }) => name);

export interface TasksWish {
  batch: number;
  /** `rotate` then starts by itself, every minute. */
  isScheduled: boolean;
}

export const nextTasksWish = (chance: Chance): TasksWish => ({
  batch: chance.pick([1, 1, 2]),
  isScheduled: chance.odds(0.25),
});

export function tasksOf({ batch, isScheduled }: TasksWish) {
  const schedule = isScheduled ? { target: 'all', cron: '* * * * *' } : undefined;
  return {
    restart: { steps: steps.restart, batch, max_failed: 3, timeout: '60s', drain: true, drain_timeout: '30s' },
    rotate: { steps: steps.rotate, batch, max_failed: 1, timeout: '40s', schedule },
  };
}

export function nextRunRequest(chance: Chance, host: string): RunRequest {
  const target = chance.pick(['all', 'web', 'web', host]);
  const waitOffline = chance.odds(0.4) ? '30s' : undefined;
  const command = { command: oneOffCommand, batch: chance.between(1, 3), timeout: '20s' };
  return {
    target,
    waitOffline,
    ...chance.pick([command, { task: 'rotate' }, { task: 'restart' }, { task: 'restart' }]),
  };
}

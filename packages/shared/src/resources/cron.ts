import Type, { type Static } from 'typebox';
import { scheduleProblems } from '../cron-schedule.ts';
import { account, fields, label, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const cronFields = fields({
  state: presence,
  schedule: Type.Optional(
    label(
      'Five fields, such as `*/15 2-5 * * mon-fri`, or `@hourly`, `@daily`, `@weekly`, `@monthly`, `@yearly` or `@reboot`.',
    ),
  ),
  command: Type.Optional(
    Type.String({
      pattern: '^[^\\0]*[^\\s\\0][^\\0]*$',
      description: 'Text for the shell. It runs as written, also with `%` or several lines.',
      'x-expected': 'a command',
    }),
  ),
  user: Type.Optional(account('The user to run as. Default: root.')),
  env: Type.Optional(
    Type.Record(Type.String(), Type.String(), { description: 'Environment variables, such as MAILTO or PATH.' }),
  ),
});

export type CronSpec = Static<typeof cronFields>;

function variableProblems([name, value]: [string, string]): string[] {
  if (!/^[A-Za-z_]\w*$/.test(name)) return [`has "${name}" in "env", which is not the name of a variable.`];
  // Debian's cron drops final blanks and one more pair of quotes, even inside quotes.
  const cannotBeQuoted =
    /\s$|^(["']).*\1$/.test(value) || (/^["'\s]/.test(value) && value.includes('"') && value.includes("'"));
  const tooLong = new TextEncoder().encode(name + value).length > 990;
  return /[\0\n\r]/.test(value) || cannotBeQuoted || tooLong
    ? [`has a value for ${name} that cron can't read. Set it in the command instead.`]
    : [];
}

export const cron = defineResourceType({
  type: 'cron',
  summary:
    'A scheduled command, in a file of its own under /etc/cron.d. Cron itself must be installed. Others can read ' +
    'that file unless the resource is sensitive. A revert puts back the earlier file, or removes it.',
  name: label(),
  fields: cronFields,
  freeText: { command: 'command', env: 'environment' },
  problems(_name, { state, schedule, command, env = {} }) {
    if (state === 'absent') return [];
    if (schedule === undefined || command === undefined) return ['needs "schedule" and "command".'];
    return [...scheduleProblems(schedule), ...Object.entries(env).flatMap(variableProblems)];
  },
});

import Type, { type Static } from 'typebox';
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

const keywords = /^@(reboot|yearly|annually|monthly|weekly|daily|midnight|hourly)$/;

const columns = [
  { name: 'minute', lowest: 0, highest: 59, words: '' },
  { name: 'hour', lowest: 0, highest: 23, words: '' },
  { name: 'day of the month', lowest: 1, highest: 31, words: '' },
  { name: 'month', lowest: 1, highest: 12, words: 'jan feb mar apr may jun jul aug sep oct nov dec' },
  { name: 'day of the week', lowest: 0, highest: 7, words: 'sun mon tue wed thu fri sat' },
];

function fitsColumn(item: string, { lowest, highest, words }: (typeof columns)[number]): boolean {
  const parts = /^(?:\*|(\w+)(?:-(\w+))?)(\/[1-9]\d*)?$/.exec(item.toLowerCase());
  if (!parts) return false;
  const [, first, last, step] = parts;
  if (first === undefined) return true;
  const numberOf = (text: string): number =>
    /^\d+$/.test(text) ? Number(text) : lowest + words.split(' ').indexOf(text);
  const [from, to] = [numberOf(first), numberOf(last ?? first)];
  return lowest <= from && from <= to && to <= highest && (step === undefined || last !== undefined);
}

/** Cron passes over a file with a bad schedule, and tells only its own log. */
export function scheduleProblems(schedule: string): string[] {
  if (keywords.test(schedule.trim())) return [];
  const given = schedule.trim().split(/[ \t]+/);
  if (given.length !== columns.length) {
    return [`has the schedule "${schedule}". Give five fields, such as "30 2 * * *", or a word such as "@daily".`];
  }
  return columns.flatMap((column, index) =>
    given[index]?.split(',').every((item) => fitsColumn(item, column))
      ? []
      : [
          `has "${given[index]}" as the ${column.name}. Give *, or numbers and ranges from ${column.lowest} to ${column.highest}.`,
        ],
  );
}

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

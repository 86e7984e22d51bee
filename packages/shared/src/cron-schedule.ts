// The syntax of cron's schedules, which a job on a host and a task's schedule share.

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

import type { HistoryEntry, OpenRollout } from '@trueup/shared/api/rollouts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { describeTaskChanges } from '@trueup/shared/api/task-wording';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { readOpenRollouts } from '../../api/open-rollouts.ts';
import { examples, type JsonFlag, jsonOption, positiveNumber } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { bold, dim, paragraphs, section, type Text } from '../../terminal/text.ts';
import { firstLine, localTime } from '../../terminal/wording.ts';
import { diffLines } from '../../views/changes.ts';
import { openSection } from '../../views/open-rollouts.ts';
import { stateText } from '../../views/states.ts';

export function define(command: Command): void {
  command
    .description('List applies and rollbacks, newest first. With a revision, show what it changed in the site.')
    .argument('[revision]', 'The revision to compare with the one before it.', positiveNumber)
    .option('--limit <count>', 'How many to list.', positiveNumber, 50)
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup history', 'trueup history 12'))
    .action(async (revision: number | undefined, flags: JsonFlag & { limit: number }) => {
      const client = connect(command);
      if (revision !== undefined) {
        const params = { revision: `${revision}` };
        const diff = await client.call('GET /namespaces/:namespace/revisions/:revision/diff', { params });
        return printResult(flags, diff, siteDiffLines);
      }
      let current = 0;
      const entriesOf = (page: { current: number; history: HistoryEntry[] }): HistoryEntry[] => {
        current = page.current;
        return page.history;
      };
      const history = await client.list('GET /namespaces/:namespace/revisions', {}, entriesOf, flags.limit);
      const rollouts = await readOpenRollouts(client, client.namespace ?? 'default');
      printResult(flags, { current, history, rollouts }, () => historyLines(history, current, rollouts));
    });
}

function historyLines(history: HistoryEntry[], current: number, open: OpenRollout[]): Text[] {
  if (history.length === 0) return ['Nothing has been applied yet.'];
  const entries = table(history, {
    ID: ({ id }) => dim(`${id}`),
    TIME: ({ startedAt }) => localTime(startedAt),
    CHANGE: ({ kind, revision }) => `${kind === 'rollback' ? 'rollback to' : 'apply'} revision ${revision}`,
    BY: ({ author }) => author,
    RESULT: ({ state }) => stateText(state),
    NOTE: ({ message, reason, tasks }) =>
      [firstLine(message), firstLine(reason), describeTaskChanges(tasks)].filter(Boolean).join(' — '),
  });
  return paragraphs(entries, openSection(open), [bold(`The current revision is ${current}.`)]);
}

function siteDiffLines({ from, to, files }: ReplyOf<'GET /namespaces/:namespace/revisions/:revision/diff'>): Text[] {
  if (files.length === 0) return [`Revisions ${from} and ${to} have the same files.`];
  return files.flatMap(({ path, action, diff }) =>
    section(`${action} ${path}`, diffLines(path, diff || '(no text to show)')),
  );
}

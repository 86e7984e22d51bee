import type { Renaming } from '@trueup/shared/api/host-lifecycle';
import { describeRenaming } from '@trueup/shared/api/rename-wording';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult, stderr, stdout } from '../../terminal/output.ts';
import { confirm } from '../../terminal/question.ts';
import { hanging, indent, type Text } from '../../terminal/text.ts';

function previewLines(renaming: Renaming): Text[] {
  const { from, to } = renaming;
  const changes = describeRenaming(renaming).flatMap(({ line, details }) => [...hanging('', line), ...indent(details)]);
  if (changes.length === 0) return [`As ${to}, ${from} keeps its policies as they are.`];
  return [`As ${to}, ${from}:`, ...indent(changes), 'Nothing is reverted.'];
}

export function addRename(parent: Command): void {
  const description =
    'Give a host a new name. It keeps its key, history, store and holds. Shows what changes, and asks.';
  subcommand(parent, 'rename <old> <new>', description, 'trueup hosts rename web-01 shop-01')
    .option('-y, --yes', "Don't ask.")
    .action(async (host: string, name: string, flags: JsonFlag & { yes?: boolean }) => {
      const client = connect(parent);
      const params = { host };
      const preview = await client.call('POST /hosts/:host/rename', { params, body: { name, preview: true } });
      (flags.json ? stderr : stdout).print(previewLines(preview));
      if (!flags.yes)
        await confirm(`Rename ${host} to ${name}?`, 'Nothing was renamed. To rename without a question, add --yes.');
      const done = await client.call('POST /hosts/:host/rename', { params, body: { name, confirm: preview.digest } });
      printResult(flags, done, () => [`${host} is now ${name}.`]);
    });
}

import type { Command } from 'commander';
import { connect } from '../api/client.ts';
import { addChangeOptions, finishChange, type WaitFlags } from '../changes/wait.ts';
import { examples, jsonOption, wholeNumber } from '../command-line/options.ts';
import { confirm } from '../terminal/question.ts';

export function define(command: Command): void {
  addChangeOptions(command)
    .description(
      'Return each host to what it held before the latest apply, or to a revision. What the abandoned revision ' +
        "introduced is reverted, and --wait lists what can't be.",
    )
    .argument('[revision]', 'A revision from "trueup history".', wholeNumber)
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup rollback --wait', 'trueup rollback 12 --yes -m "The new limits hurt"'))
    .action(async (revision: number | undefined, flags: WaitFlags) => {
      const client = connect(command);
      if (!flags.yes) {
        const { current } = await client.call('GET /namespaces/:namespace/revisions', { query: { limit: 1 } });
        const what = revision === undefined ? 'Undo the latest apply?' : `Roll back to revision ${revision}?`;
        await confirm(
          `The current revision is ${current}. ${what}`,
          'Nothing was rolled back: there is no terminal to ask on. Add --yes to roll back without asking.',
        );
      }
      const body = { revision, message: flags.message };
      const applied = await client.call('POST /namespaces/:namespace/rollback', { body });
      const target = applied.revision === 0 ? 'before the first revision' : `revision ${applied.revision}`;
      await finishChange(
        client,
        applied,
        applied.unchanged ? `Already at ${target}.` : `Rolled back to ${target}.`,
        flags,
      );
    });
}

import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { addChangeOptions, finishChange, type WaitFlags } from '../../changes/wait.ts';
import { examples, jsonOption, wholeNumber } from '../../command-line/options.ts';
import { confirm } from '../../terminal/question.ts';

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
      const headers = flags.yes ? {} : await ask(client, revision);
      const body = { revision, message: flags.message };
      const applied = await client.call('POST /namespaces/:namespace/rollback', { body, headers });
      const target = applied.revision === 0 ? 'before the first revision' : `revision ${applied.revision}`;
      const headline = applied.unchanged ? `Already at ${target}.` : `Rolled back to ${target}.`;
      await finishChange(client, { result: applied, id: applied.rollout }, [headline], flags);
    });
}

/** Someone may apply while the question stands. The headers tie the rollback to the change that was asked about. */
async function ask(client: Client, revision: number | undefined): Promise<Record<string, string>> {
  const readLatest = () => client.callTagged('GET /namespaces/:namespace/revisions', { query: { limit: 1 } });
  const { current, history } = (await readLatest()).reply;
  const what = revision === undefined ? 'Undo the latest apply?' : `Roll back to revision ${revision}?`;
  await confirm(
    `The current revision is ${current}. ${what}`,
    'Nothing was rolled back: there is no terminal to ask on. Add --yes to roll back without asking.',
  );
  // The tag is read anew, since the end of a rollout changes it too.
  const { reply, tag } = await readLatest();
  if (reply.history[0]?.id === history[0]?.id) return tag === undefined ? {} : { 'if-match': tag };
  throw new TrueupError('overtaken', 'A newer change has been made since: see "trueup history". Nothing was changed.');
}

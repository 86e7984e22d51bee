import { namedAs, rolloutTitle } from '@trueup/shared/api/rollout-wording';
import type { Rollout } from '@trueup/shared/api/rollouts';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { readOpenRollouts, requireSteering } from '../../api/open-rollouts.ts';
import { addWaitOptions, finishChange, type WaitFlags } from '../../changes/wait.ts';
import { examples, type JsonFlag, positiveNumber, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { commandIn } from '../../terminal/wording.ts';
import { rolloutLines } from '../../views/rollout.ts';

const controls = [
  ['pause', 'Start no further step.'],
  ['resume', 'Go on, and judge the current step anew.'],
  ['abort', 'End the rollout. Each host keeps what it has.'],
] as const;

interface InputsFlag {
  inputs?: boolean;
}

function outcomeOf(action: (typeof controls)[number][0], { beside }: Rollout, { namespace }: Client): string {
  const resume = commandIn(namespace, beside === 'inputs' ? 'rollout resume --inputs' : 'rollout resume');
  if (action === 'pause') return `is paused. "${resume}" goes on.`;
  if (action === 'resume') return 'goes on.';
  if (beside === 'catch-up') return 'is aborted. The late hosts keep what they have until the next apply.';
  if (beside === 'inputs') return `is aborted. Its hosts go back, and "${resume}" tries it again.`;
  return `is aborted. "${commandIn(namespace, 'rollback')}" undoes what went out.`;
}

async function showStatus(client: Client, flags: JsonFlag & { id?: number }): Promise<void> {
  const reply = await client.call('GET /namespaces/:namespace/rollout', { query: { id: flags.id } });
  const open = flags.json ? [] : await readOpenRollouts(client, client.namespace ?? 'default');
  const related = open.filter(({ id }) => flags.id === undefined || id === flags.id);
  printResult(flags, reply, () => rolloutLines(reply, related));
}

async function promote(client: Client, flags: WaitFlags & InputsFlag & { force?: boolean }): Promise<void> {
  await requireSteering(client, '"rollout promote"');
  const query = { inputs: flags.inputs, force: flags.force };
  const rollout = await client.call('POST /namespaces/:namespace/rollout/promote', { query });
  const within = rollout.limitedTo === undefined ? '' : `, for now only to the rest of ${rollout.limitedTo}`;
  const goes = rollout.state === 'completed' ? 'goes to all of its readers at once' : `goes on${within}`;
  const hint = flags.wait ? '' : ' "trueup status" shows how far the hosts are.';
  // Inputs may have begun under an earlier change, whose progress no longer moves.
  const id = rollout.beside === 'inputs' ? await latestChange(client) : rollout.id;
  await finishChange(client, { result: { rollout }, id }, [`${rolloutTitle(namedAs(rollout))} ${goes}.${hint}`], flags);
}

async function latestChange(client: Client): Promise<number | undefined> {
  return (await client.call('GET /namespaces/:namespace/revisions', { query: { limit: 1 } })).history[0]?.id;
}

export function define(command: Command): void {
  command.addHelpText('after', examples('trueup rollout status', 'trueup rollout promote --wait'));

  const status = 'Show the latest rollout host by host, with its late hosts and staged inputs.';
  subcommand(command, 'status', status, 'trueup rollout status')
    .option('--id <id>', 'An earlier one, by its ID in "trueup history".', positiveNumber)
    .action((flags: JsonFlag & { id?: number }) => showStatus(connect(command), flags));

  const promoting = 'Go on past the canaries or the --limit, or end the present soak.';
  addWaitOptions(subcommand(command, 'promote', promoting, 'trueup rollout promote --wait'))
    .option('--inputs', "Mean staged inputs, even while a revision's rollout is open.")
    .option('--force', 'Give all readers, at once, the staged inputs that are kept back or have no canary.')
    .action((flags: WaitFlags & InputsFlag) => promote(connect(command), flags));

  for (const [name, description] of controls) {
    subcommand(command, name, description, `trueup rollout ${name}`)
      .option('--inputs', "Mean staged inputs, even while a revision's rollout is open.")
      .action(async (flags: JsonFlag & InputsFlag) => {
        const client = connect(command);
        const query = { inputs: flags.inputs };
        if (flags.inputs) await requireSteering(client, '--inputs');
        const rollout = await client.call(`POST /namespaces/:namespace/rollout/${name}`, { query });
        printResult(flags, { rollout }, () => [
          `${rolloutTitle(namedAs(rollout))} ${outcomeOf(name, rollout, client)}`,
        ]);
      });
  }
}

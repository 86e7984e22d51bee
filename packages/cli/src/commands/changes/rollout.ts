import { namedAs, rolloutTitle } from '@trueup/shared/api/rollout-wording';
import type { Rollout } from '@trueup/shared/api/rollouts';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { readOpenRollouts } from '../../api/open-rollouts.ts';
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

function outcomeOf(action: (typeof controls)[number][0], { beside }: Rollout, { namespace }: Client): string {
  if (action === 'pause') return `is paused. "${commandIn(namespace, 'rollout resume')}" goes on.`;
  if (action === 'resume') return 'goes on.';
  if (beside === 'catch-up') return 'is aborted. The late hosts keep what they have until the next apply.';
  return beside ? 'is aborted.' : `is aborted. "${commandIn(namespace, 'rollback')}" undoes what went out.`;
}

async function showStatus(client: Client, flags: JsonFlag & { id?: number }): Promise<void> {
  const reply = await client.call('GET /namespaces/:namespace/rollout', { query: { id: flags.id } });
  const open = flags.json ? [] : await readOpenRollouts(client, client.namespace ?? 'default');
  const related = open.filter(({ id }) => flags.id === undefined || id === flags.id);
  printResult(flags, reply, () => rolloutLines(reply, related));
}

async function promote(client: Client, flags: WaitFlags): Promise<void> {
  const rollout = await client.call('POST /namespaces/:namespace/rollout/promote').catch((error: unknown) => {
    if (!messageOf(error).startsWith('There is no POST ')) throw error;
    throw new TrueupError('old-server', 'This server is too old to promote a rollout. Upgrade it.');
  });
  const within = rollout.limitedTo === undefined ? '' : `, for now only to the rest of ${rollout.limitedTo}`;
  const hint = flags.wait ? '' : ' "trueup status" shows how far the hosts are.';
  const headline = `${rolloutTitle(namedAs(rollout))} goes on${within}.${hint}`;
  await finishChange(client, { result: { rollout }, id: rollout.id }, [headline], flags);
}

export function define(command: Command): void {
  command.addHelpText('after', examples('trueup rollout status', 'trueup rollout promote --wait'));

  const status = 'Show the latest rollout host by host, with its late hosts and staged inputs.';
  subcommand(command, 'status', status, 'trueup rollout status')
    .option('--id <id>', 'An earlier one, by its ID in "trueup history".', positiveNumber)
    .action((flags: JsonFlag & { id?: number }) => showStatus(connect(command), flags));

  const promoting = 'Go on past the canaries or the --limit, or end the present soak.';
  addWaitOptions(subcommand(command, 'promote', promoting, 'trueup rollout promote --wait')).action(
    (flags: WaitFlags) => promote(connect(command), flags),
  );

  for (const [name, description] of controls) {
    subcommand(command, name, description, `trueup rollout ${name}`).action(async (flags: JsonFlag) => {
      const client = connect(command);
      const rollout = await client.call(`POST /namespaces/:namespace/rollout/${name}`);
      printResult(flags, { rollout }, () => [`${rolloutTitle(namedAs(rollout))} ${outcomeOf(name, rollout, client)}`]);
    });
  }
}

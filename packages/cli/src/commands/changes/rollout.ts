import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, positiveNumber, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { rolloutLines } from '../../views/rollout.ts';

const controls = [
  ['pause', 'Start no further step.', 'is paused. "trueup rollout resume" goes on.'],
  ['resume', 'Go on, and judge the current step anew.', 'goes on.'],
  ['abort', 'End the rollout. Each host keeps what it has.', 'is aborted. "trueup rollback" undoes what went out.'],
] as const;

export function define(command: Command): void {
  command.addHelpText('after', examples('trueup rollout status'));

  subcommand(command, 'status', 'Show the latest rollout, host by host.', 'trueup rollout status')
    .option('--id <id>', 'An earlier one, by its ID in "trueup history".', positiveNumber)
    .action(async (flags: JsonFlag & { id?: number }) => {
      const reply = await connect(command).call('GET /namespaces/:namespace/rollout', { query: { id: flags.id } });
      printResult(flags, reply, ({ rollout }) => (rollout ? rolloutLines(rollout) : ['There is no rollout.']));
    });

  for (const [name, description, outcome] of controls) {
    subcommand(command, name, description, `trueup rollout ${name}`).action(async (flags: JsonFlag) => {
      const rollout = await connect(command).call(`POST /namespaces/:namespace/rollout/${name}`);
      printResult(flags, { rollout }, () => [`The rollout of revision ${rollout.revision} ${outcome}`]);
    });
  }
}

import type { Command } from 'commander';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { databaseOption } from './server-options.ts';

export function define(command: Command): void {
  command
    .description(
      'Make a data folder from a backup. It overwrites nothing. Agents then reconnect with the keys that they have, ' +
        'and keep what they hold until "trueup hosts resync --all".',
    )
    .argument('<file>', 'What "trueup backup" wrote, from either kind of database.')
    .requiredOption('--data-dir <folder>', 'A new or empty folder.')
    .addOption(databaseOption())
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup restore trueup.gz --data-dir /var/lib/trueup-server'))
    .action(async (file: string, flags: JsonFlag & { dataDir: string; database?: string }) => {
      const { restore } = await import('@trueup/server/backup/restore');
      const restored = await restore({ file, dataDir: flags.dataDir, database: flags.database });
      printResult(flags, restored, ({ backedUpAt, hosts, pausedRollouts }) => [
        `Restored the backup of ${backedUpAt}. Hosts: ${hosts}.`,
        ...pausedRollouts.map((namespace) => `The rollout in "${namespace}" was open, and is now paused.`),
        'Start the server at an address that the agents know, and apply the site that they should hold.',
        'No catalog goes out until "trueup hosts resync --all".',
      ]);
    });
}

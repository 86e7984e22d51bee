import type { Command } from 'commander';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { databaseOption } from './server-options.ts';

export function define(command: Command): void {
  command
    .description("Move a stopped server's SQLite store to PostgreSQL. Nothing is lost, so no host needs a resync.")
    .requiredOption('--data-dir <folder>', "The server's data folder. It keeps the master key.")
    .addOption(databaseOption('The postgres:// address of an empty database.').makeOptionMandatory())
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples('trueup move-store --data-dir /var/lib/trueup-server --database postgres://db.example/trueup'),
    )
    .action(async (flags: JsonFlag & { dataDir: string; database: string }) => {
      const { moveStore } = await import('@trueup/server/backup/move-store');
      printResult(flags, await moveStore(flags.dataDir, flags.database), ({ hosts, formerStore }) => [
        `Moved the store to PostgreSQL. Hosts: ${hosts}. Start the server with --database.`,
        `The SQLite store is now ${formerStore}, and can be deleted.`,
      ]);
    });
}

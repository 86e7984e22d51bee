import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { bold, paragraphs } from '../../terminal/text.ts';
import { fleetSummary, hostTable, noHostsYet } from '../../views/hosts.ts';
import { commandsOn, runningSection } from '../../views/running-commands.ts';

export function define(command: Command): void {
  command
    .description("Show every host's state, the version of its catalog, and the version that it has applied.")
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup status', `trueup status --json | jq '.hosts[] | select(.connected | not)'`))
    .action(async (flags: JsonFlag) => {
      const client = connect(command);
      const hosts = await client.list('GET /hosts', { query: { namespace: client.namespace } }, (page) => page.hosts);
      printResult(flags, { hosts }, () =>
        hosts.length === 0
          ? [noHostsYet]
          : paragraphs(hostTable(hosts), runningSection(commandsOn(hosts)), [bold(fleetSummary(hosts))]),
      );
    });
}

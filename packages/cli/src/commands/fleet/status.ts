import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { readOpenRollouts } from '../../api/open-rollouts.ts';
import { readOpenRuns } from '../../api/runs.ts';
import { readServerFaults } from '../../api/server-faults.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import { bold, paragraphs } from '../../terminal/text.ts';
import { fleetSummary, hostTable, noHostsYet } from '../../views/hosts.ts';
import { openSection, stillOpen } from '../../views/open-rollouts.ts';
import { commandsOn, runningSection } from '../../views/running-commands.ts';
import { openRunsSection } from '../../views/runs.ts';

export function define(command: Command): void {
  command
    .description(
      "Show every host's state and catalog version, running commands, and each rollout and run that is open.",
    )
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup status', `trueup status --json | jq '.hosts[] | select(.connected | not)'`))
    .action(async (flags: JsonFlag) => {
      const client = connect(command);
      const hosts = await client.list('GET /hosts', { query: { namespace: client.namespace } }, (page) => page.hosts);
      const rollouts = await readOpenRollouts(client, client.namespace);
      const runs = await readOpenRuns(client);
      for (const { cause, advice } of await readServerFaults(client))
        warn(`The server has a fault. ${cause} ${advice}`);
      printResult(flags, { hosts, rollouts, runs }, () =>
        hosts.length === 0
          ? paragraphs([noHostsYet], openSection(rollouts))
          : paragraphs(
              hostTable(hosts),
              runningSection(commandsOn(hosts)),
              openSection(rollouts),
              openRunsSection(runs),
              [bold(fleetSummary(hosts) + stillOpen(rollouts))],
            ),
      );
    });
}

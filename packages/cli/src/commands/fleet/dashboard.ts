import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult, stderr } from '../../terminal/output.ts';
import { dim } from '../../terminal/text.ts';
import { certificateNote, dashboardLink } from '../../views/dashboard-link.ts';

export function define(command: Command): void {
  command
    .description('Print a link that opens the dashboard signed in. It holds your token. Only the link goes to stdout.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup dashboard', 'xdg-open "$(trueup dashboard)"'))
    .action(async (flags: JsonFlag) => {
      const client = connect(command);
      const { name, role } = await client.call('GET /whoami');
      printResult(flags, { url: dashboardLink(client.config) }, ({ url }) => [url]);
      if (flags.json || !process.stdout.isTTY) return;
      stderr.print([dim(`It signs in as ${name} (${role}), so keep it to yourself.`)]);
      if (client.config.ca) stderr.print([dim(certificateNote), dim('Import the "ca" of your config to end that.')]);
    });
}

import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { requireHost } from '../../api/require-host.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { policyName, relativeTime } from '../../terminal/wording.ts';

export function define(command: Command): void {
  command
    .description("List the policies that can't go to a host yet, and why. Each goes out by itself once it can.")
    .option('--host <name>', 'Only this host.')
    .option('--policy <name>', 'Only this policy.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup blocked', 'trueup blocked --policy app'))
    .action(async (flags: JsonFlag & { host?: string; policy?: string }) => {
      const client = connect(command);
      const query = { host: flags.host, policy: flags.policy, namespace: client.namespace };
      const blocked = await client.list('GET /blocked', { query }, (page) => page.blocked);
      if (blocked.length === 0) await requireHost(client, flags.host);
      printResult(flags, { blocked }, () =>
        blocked.length === 0
          ? ['Nothing is blocked.']
          : table(blocked, {
              POLICY: policyName,
              HOST: ({ host }) => host,
              REVISION: ({ revision }) => `${revision}`,
              SINCE: ({ since }) => relativeTime(since),
              REASON: ({ reason }) => reason,
            }),
      );
    });
}

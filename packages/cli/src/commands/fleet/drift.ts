import type { DriftEntry, OperationEntry } from '@trueup/shared/api/activity';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { requireHost } from '../../api/require-host.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { bold, dim, indent, paragraphs, section, type Text, yellow } from '../../terminal/text.ts';
import { localTime } from '../../terminal/wording.ts';
import { diffLines, groupedChangeLines } from '../../views/changes.ts';
import { stateText } from '../../views/states.ts';

export function define(command: Command): void {
  command
    .description('Show what differs from the site now, and the latest drift that was repaired. A diff is the repair.')
    .option('--host <name>', 'Only this host.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup drift', 'trueup drift --host web-01'))
    .action(async (flags: JsonFlag & { host?: string }) => {
      const client = connect(command);
      const query = { host: flags.host, namespace: client.namespace };
      const pages = await client.list('GET /drift', { query }, (page) => [page]);
      const result = { drift: pages.flatMap((page) => page.drift), repaired: pages.flatMap((page) => page.repaired) };
      if (result.drift.length + result.repaired.length === 0) await requireHost(client, flags.host);
      printResult(flags, result, ({ drift, repaired }) =>
        paragraphs(
          drift.length === 0 ? ['Nothing differs now.'] : [],
          section(yellow('Differs now'), driftLines(drift, 'drifted')),
          section(yellow('Flapping (something keeps changing it back)'), driftLines(drift, 'flapping')),
          section('Latest repairs', repaired.flatMap(repairLines)),
        ),
      );
    });
}

function driftLines(drift: DriftEntry[], status: DriftEntry['status']): Text[] {
  return groupedChangeLines(drift.filter((entry) => entry.status === status).map((entry) => [entry.host, entry]));
}

function repairLines({ at, host, resource, action, outcome, diff }: OperationEntry): Text[] {
  const ending = outcome === 'succeeded' ? '' : ['  ', stateText(outcome)];
  return [
    [dim(localTime(at)), '  ', bold(host), `  ${action} ${resource}`, ending],
    ...indent(diffLines(resource, diff), 4),
  ];
}

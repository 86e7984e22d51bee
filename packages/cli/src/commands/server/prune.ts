import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';

export function define(command: Command): void {
  command
    .description("Remove now what the server's --keep flags no longer keep. The server does this itself every hour.")
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup prune'))
    .action(async (flags: JsonFlag) => {
      printResult(flags, await connect(command).call('POST /prune'), ({ pruned }) =>
        table(Object.entries(pruned), {
          KIND: ([kind]) => kind.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`),
          REMOVED: ([, count]) => String(count),
        }),
      );
    });
}

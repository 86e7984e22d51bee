import { hasChanges } from '@trueup/shared/api/plan-contents';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { hostTimeoutOption, runGate } from '../../changes/run-gate.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { dim } from '../../terminal/text.ts';
import { shellWord } from '../../terminal/wording.ts';

interface Flags extends JsonFlag {
  hostTimeout?: string;
  detailedExitcode?: boolean;
}

export function define(command: Command): void {
  command
    .description('Ask the live hosts what a site would change, and what has drifted. Changes nothing.')
    .argument('<site>', 'A YAML or JSON file, or a folder of them.')
    .addOption(hostTimeoutOption())
    .option('--detailed-exitcode', 'Exit with 2 when something would change, or stop being managed.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup plan site', 'trueup plan site --json --detailed-exitcode > plan.json'))
    .action(async (site: string, flags: Flags) => {
      const client = connect(command);
      const { plan, lines } = await runGate(client, site, flags.hostTimeout);
      const where = client.namespace ? ` --namespace ${shellWord(client.namespace)}` : '';
      const hint =
        plan.unchanged || plan.failures.length > 0
          ? []
          : [dim(`To apply exactly this: trueup apply --plan ${plan.id}${where}`)];
      printResult(flags, plan, () => [...lines, ...hint]);
      if (plan.failures.length > 0) process.exitCode = 1;
      else if (flags.detailedExitcode && hasChanges(plan)) process.exitCode = 2;
    });
}

import type { Plan } from '@trueup/shared/api/changes';
import { hasChanges } from '@trueup/shared/api/plan-contents';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { readOpenRollouts } from '../../api/open-rollouts.ts';
import { type GateFlags, hostTimeoutOption, limitOption, runGate } from '../../changes/run-gate.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { dim, type Text, yellow } from '../../terminal/text.ts';
import { commandIn } from '../../terminal/wording.ts';
import { openRolloutLines } from '../../views/open-rollouts.ts';

interface Flags extends JsonFlag, GateFlags {
  detailedExitcode?: boolean;
}

export function define(command: Command): void {
  command
    .description('Ask the live hosts what a site would change, and what has drifted. Changes nothing.')
    .argument('<site>', 'A YAML or JSON file, or a folder of them.')
    .addOption(limitOption())
    .addOption(hostTimeoutOption())
    .option('--detailed-exitcode', 'Exit with 2 when something would change, or stop being managed.')
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples(
        'trueup plan site',
        'trueup plan site --limit web-01',
        'trueup plan site --json --detailed-exitcode > plan.json',
      ),
    )
    .action(async (site: string, flags: Flags) => {
      const client = connect(command);
      const { plan, lines } = await runGate(client, site, flags);
      const hint = flags.json ? [] : await howToApply(client, plan);
      printResult(flags, plan, () => [...lines, ...hint]);
      if (plan.failures.length > 0) process.exitCode = 1;
      else if (flags.detailedExitcode && hasChanges(plan)) process.exitCode = 2;
    });
}

async function howToApply(client: Client, plan: Plan): Promise<Text[]> {
  if (plan.unchanged || plan.failures.length > 0) return [];
  const open = (await readOpenRollouts(client, client.namespace ?? 'default')).find(({ kind }) => kind === 'apply');
  // One limited apply may replace another.
  if (!open || (open.limitedTo !== undefined && plan.limit !== undefined))
    return [dim(`To apply exactly this: ${commandIn(client.namespace, `apply --plan ${plan.id}`)}`)];
  return ['', yellow("This plan can't be applied while another rollout is open."), ...openRolloutLines(open)];
}

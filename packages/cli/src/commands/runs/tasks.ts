import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { requiringRuns } from '../../api/runs.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { taskListLines } from '../../views/tasks.ts';

export function define(command: Command): void {
  command
    .description("List the site's tasks, with their parameters, schedules and steps.")
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup tasks'))
    .action(async (flags: JsonFlag) => {
      const reply = await requiringRuns(connect(command).call('GET /namespaces/:namespace/tasks'));
      printResult(flags, reply, taskListLines);
    });
}

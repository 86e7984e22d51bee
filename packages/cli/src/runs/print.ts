import type { RunResults } from '@trueup/shared/api/run-results';
import type { Run, RunSummary } from '@trueup/shared/api/runs';
import type { Client } from '../api/client.ts';
import { stdout } from '../terminal/output.ts';
import { renderJson } from '../terminal/text.ts';
import { everyName, groupLines } from '../views/run-results.ts';
import { summaryLines } from '../views/runs.ts';

/** A host at a time, because the outputs of a large fleet together can be longer than a string may be. */
export function printRunJson({ hosts, ...run }: Run): void {
  stdout.write(`${renderJson(run, 2).replace(/\n}$/, '')},\n  "hosts": [`);
  for (const [at, host] of hosts.entries()) {
    stdout.write(`${at > 0 ? ',' : ''}\n${renderJson(host, 2).replace(/^/gm, '    ')}`);
  }
  stdout.write('\n  ]\n}\n');
}

export async function printOutcome(
  client: Client,
  run: RunSummary,
  results: RunResults,
  wantsNames = false,
): Promise<void> {
  for (const group of results.groups()) {
    if (group.outcome.began) stdout.printFolded(['', ...groupLines(group, wantsNames ? everyName : undefined)]);
  }
  const isTaskToRepeat = run.task !== undefined && (run.state === 'failed' || run.state === 'cancelled');
  const isRunner = isTaskToRepeat && (await client.call('GET /whoami')).role === 'runner';
  stdout.print(['', ...summaryLines(run, results, { namespace: client.namespace, isRunner, wantsNames })]);
}

import { RunResults, runStatuses } from '@trueup/shared/api/run-results';
import { countsText, hiddenOutputNote, timeTaken } from '@trueup/shared/api/run-wording';
import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import { TrueupError } from '@trueup/shared/errors';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { type HostFilter, readRun, requiringRuns } from '../../api/runs.ts';
import { examples, type JsonFlag, positiveNumber, subcommand } from '../../command-line/options.ts';
import { deferringSignals } from '../../command-line/stop-signal.ts';
import { printOutcome, printRunJson } from '../../runs/print.ts';
import { watchRun } from '../../runs/watch.ts';
import { printResult, stdout, warn } from '../../terminal/output.ts';
import { dim, indent } from '../../terminal/text.ts';
import { localTime } from '../../terminal/wording.ts';
import { runHeadLines, runTable } from '../../views/runs.ts';

interface ListFlags extends JsonFlag {
  task?: string;
  host?: string;
  state?: RunSummary['state'];
  limit: number;
}

async function list(client: Client, { task, host, state, limit, ...flags }: ListFlags): Promise<void> {
  const query = { namespace: client.namespace, task, host, state };
  const runs = await client.list('GET /runs', { query }, (page) => page.runs, limit);
  printResult(flags, { runs }, () => runTable(runs));
}

async function show(client: Client, id: string, { host, status, json }: JsonFlag & HostFilter): Promise<void> {
  const run = await readRun(client, id, { host, status });
  if (host !== undefined && !status && run.hosts.length === 0) {
    throw new TrueupError('not-found', `The run ${run.id} does not include a host "${host}".`);
  }
  if (run.outputHidden) warn(hiddenOutputNote);
  if (json) return printRunJson(run);
  stdout.print(runHeadLines(run, client.config.url));
  const [only] = host === undefined ? [] : run.hosts;
  if (only?.startedAt) {
    const taken = timeTaken(only);
    stdout.print(
      indent([dim(`${only.name} began at ${localTime(only.startedAt)}${taken ? `, and took ${taken}` : ''}.`)]),
    );
  }
  await printOutcome(client, run, new RunResults(run.hosts), status !== undefined);
}

async function watch(client: Client, id: string, flags: JsonFlag): Promise<void> {
  const run = await client.call('GET /runs/:id', { params: { id }, query: { limit: 1 } });
  if (run.outputHidden) warn(hiddenOutputNote);
  if (!flags.json) stdout.print(runHeadLines(run, client.config.url));
  await deferringSignals((stop) => watchRun(client, run, flags, stop));
}

function cancelled(run: RunSummary): string[] {
  if (run.state !== 'running') return [`The run is cancelled: ${countsText(run)}.`];
  return [
    `No other host begins, and those that are running are told to stop: ${countsText(run)}.`,
    `"trueup runs watch ${run.id}" waits for them.`,
  ];
}

export function define(command: Command): void {
  command.addHelpText('after', examples('trueup runs list', 'trueup runs show ID --host web-01'));

  subcommand(command, 'list', 'List runs, newest first.', 'trueup runs list --task patch')
    .option('--task <name>', 'Only runs of this task.')
    .option('--host <name>', 'Only runs that include this host.')
    .addOption(
      new Option('--state <state>', 'Only runs in this state.').choices([
        'running',
        'succeeded',
        'failed',
        'cancelled',
      ]),
    )
    .option('--limit <count>', 'How many to list.', positiveNumber, 50)
    .action((flags: ListFlags) => requiringRuns(list(connect(command), flags)));

  const showing = 'Show a run as it stands, with equal results grouped.';
  subcommand(command, 'show <id>', showing, 'trueup runs show ID', 'trueup runs show ID --status failed')
    .option('--host <name>', 'Only this host.')
    .addOption(statusOption())
    .action((id: string, flags: JsonFlag & HostFilter) => requiringRuns(show(connect(command), id, flags)));

  const watching = 'Follow a run to its end. It exits with 0 only if every host succeeded.';
  subcommand(command, 'watch <id>', watching, 'trueup runs watch ID').action((id: string, flags: JsonFlag) =>
    requiringRuns(watch(connect(command), id, flags)),
  );

  const cancelling = 'Let no other host begin, and stop the commands that are running.';
  subcommand(command, 'cancel <id>', cancelling, 'trueup runs cancel ID').action(
    async (id: string, flags: JsonFlag) => {
      printResult(
        flags,
        await requiringRuns(connect(command).call('POST /runs/:id/cancel', { params: { id } })),
        cancelled,
      );
    },
  );
}

function statusOption(): Option {
  const option = new Option('--status <status>', 'Only hosts with this status, each by name. It may be repeated.');
  // The choices are for help and completion. Their own parser would keep only the last value.
  return option.choices(runStatuses).argParser((text: string, earlier: RunStatus[] = []) => {
    const status = runStatuses.find((each) => each === text);
    if (!status) throw new InvalidArgumentError(`A status is one of ${runStatuses.join(', ')}.`);
    return [...earlier, status];
  });
}

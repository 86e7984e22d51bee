// `npm run bench`. docs/benchmarks.md says what each suite measures.
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import { messageOf } from '@trueup/shared/errors';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { benchmarkCompile } from './compile.ts';
import { benchmarkDns } from './dns.ts';
import { benchmarkFastPaths } from './fast-paths.ts';
import { benchmarkFleet } from './fleet/main.ts';
import { benchmarkAgent } from './host/agent.ts';
import { benchmarkLocal, type LocalSettings } from './host/local.ts';
import { benchmarkNamespaces } from './namespaces.ts';
import type { Row } from './row.ts';
import { benchmarkSite } from './site.ts';
import { benchmarkStreams } from './streams.ts';

type Flags = LocalSettings & { json: boolean };

const suites: Record<string, (flags: Flags) => Promise<Row[]>> = {
  local: benchmarkLocal,
  agent: benchmarkAgent,
  dns: benchmarkDns,
  site: benchmarkSite,
  compile: benchmarkCompile,
  'fast-paths': benchmarkFastPaths,
  streams: benchmarkStreams,
  namespaces: benchmarkNamespaces,
  fleet: ({ runs, quick }) => benchmarkFleet({ repeats: runs, ...(quick && { sizes: [200] }) }),
};

interface Result {
  suite: string;
  /** The load average of the minute before it began. */
  load: number;
  rows: Row[];
  /** Why it has no rows: a wrong result, or a program that failed. */
  error?: string;
}

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

async function runSuite(suite: string, flags: Flags): Promise<Result> {
  const [load = 0] = loadavg();
  try {
    return { suite, load, rows: (await suites[suite]?.(flags)) ?? [] };
  } catch (error) {
    process.exitCode = 1;
    return { suite, load, rows: [], error: messageOf(error) };
  }
}

function tableOf(rows: Row[]): string {
  const verdict = (met: Row['met']): string => (met === undefined ? '' : met ? 'met' : 'MISSED');
  const heads = ['Work', 'Trueup', 'Beside it', 'Goal', ''];
  const lines = [
    heads,
    ...rows.map((row) => [row.name, row.figure, row.beside ?? '', row.goal ?? '', verdict(row.met)]),
  ];
  const widths = heads.map((_, column) => Math.max(...lines.map((cells) => cells[column]?.length ?? 0)));
  const padded = (cells: string[]): string => cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return lines.map((cells) => padded(cells).trimEnd()).join('\n');
}

const command = new Command('npm run bench --')
  .description('Runs each benchmark beside its peer or floor. It fails on a wrong result, and not on a missed goal.')
  .addArgument(new Argument('[suites...]', 'Default: all.').choices(Object.keys(suites)))
  .option('--runs <n>', 'Each figure is the median of this many runs.', positive, 3)
  .option('--quick', 'Small sizes only.', false)
  .option('--files <n...>', 'For local: the sizes.', (text, all: number[] = []) => [...all, positive(text)])
  .option('--without <peer...>', 'For local: peers to leave out, such as Puppet.')
  .option('--json', 'Print only the JSON.', false)
  .parse();
const flags = command.opts<Flags>();

const machine = {
  cpu: cpus()[0]?.model,
  cores: availableParallelism(),
  memoryGb: Math.round(totalmem() / 2 ** 30),
  node: process.version,
};
const show = (text: string): void => void (flags.json || console.log(text));

show(`${machine.cpu}, ${machine.cores} cores, ${machine.memoryGb} GB, Node ${machine.node}`);
const results: Result[] = [];
for (const suite of command.args.length > 0 ? command.args : Object.keys(suites)) {
  const result = await runSuite(suite, flags);
  results.push(result);
  show(`\n${suite} (load average ${result.load.toFixed(1)})\n`);
  if (result.error === undefined) show(tableOf(result.rows));
  else console.error(`The suite ${suite} failed: ${result.error}`);
}
show('');
console.log(JSON.stringify({ machine, results }));

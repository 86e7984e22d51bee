// What the commands' shortcuts buy: the same command with and without each, as the processor time of a whole process.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { siteFor, workloadUnder } from './host/workload.ts';
import { inTemporaryFolder, repository, timed, trueup } from './programs.ts';
import { median, ms, type Row, type Settings } from './row.ts';

/** Bash's `times` ends with the user and system time of its children. */
async function processorMs(script: string[], expected: string): Promise<number> {
  const { stdout } = await timed(['bash', '-c', '"$@" 2>&1; LC_ALL=C times', 'bash', process.execPath, ...script]);
  assert.ok(stdout.includes(expected), stdout);
  const times = [...stdout.matchAll(/(\d+)m([\d.]+)s/g)].slice(-2);
  return times.reduce((sum, [, minutes, seconds]) => sum + Number(minutes) * 60_000 + Number(seconds) * 1000, 0);
}

export function benchmarkFastPaths({ runs }: Settings): Promise<Row[]> {
  async function compare(name: string, expected: string, fast: string[], plain: string[]): Promise<Row> {
    const [withIt, without]: [number[], number[]] = [[], []];
    while (withIt.length < 3 * runs) {
      withIt.push(await processorMs(fast, expected));
      without.push(await processorMs(plain, expected));
    }
    const saved = 1 - median(withIt) / median(without);
    const goal = `saves a tenth (${Math.round(100 * saved)}%)`;
    return { name, figure: ms(median(withIt)), beside: `without: ${ms(median(without))}`, goal, met: saved >= 0.1 };
  }

  return inTemporaryFolder(async (folder) => {
    writeFileSync(`${folder}/site.yaml`, siteFor(workloadUnder('/managed', 20)));
    const local = ['local', `${folder}/site.yaml`, '--root', folder];
    await timed([trueup, ...local]);
    writeFileSync(`${folder}/large.yaml`, siteFor(workloadUnder('/managed', 1000)));
    const large = [trueup, 'local', `${folder}/large.yaml`, '--root', `${folder}/large`];
    await timed(large);
    // A check never saves what it compiled, so with another label it compiles every time.
    const check = [...large, '--check'];
    const plainAgent = `${folder}/agent.cjs`;
    const entryPoints = [`${repository}/packages/agent/src/main.ts`];
    await build({ entryPoints, outfile: plainAgent, bundle: true, platform: 'node' });
    // Without a join token, the agent loads all of its code and stops.
    const start = ['run', '--root', folder];
    const help = [trueup, 'status', '--help'];
    return [
      await compare('bytecode cache', 'No changes', [trueup, ...local], [`${repository}/dist/trueup.js`, ...local]),
      await compare('precompiled validators', 'not joined', [`${trueup}-agent`, ...start], [plainAgent, ...start]),
      await compare("loading one command's code", 'status', help, [trueup, 'completion', 'bash']),
      await compare("local's compiled site", 'No changes', check, [...check, '--label', 'a=b']),
    ];
  });
}

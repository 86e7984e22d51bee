import { execFile } from 'node:child_process';
import { beforeAll, expect, test } from 'vitest';
import { bundleSimulation, nodeFlags } from './bundle.ts';
import { sabotages } from './sabotage.ts';
import { faults } from './world/chance.ts';

const fixedSeeds = 120;
/** A seed has only a few runs, so it takes more of their kind to meet every status. */
const furtherRunSeeds = Array.from({ length: 20 }, (_, index) => fixedSeeds + 1 + 6 * index);
const slowMs = 900_000;

/** Gives what it printed. A broken invariant is a result, and anything else that goes wrong is an error. */
function run(bundle: string, line: string): Promise<string> {
  return new Promise((resolve, reject) =>
    execFile(process.execPath, [...nodeFlags, bundle, ...line.split(' ')], { maxBuffer: 2 ** 28 }, (error, stdout) =>
      error && stdout === '' ? reject(error) : resolve(stdout),
    ),
  );
}

let bundle: string;
beforeAll(async () => {
  bundle = await bundleSimulation('test');
});

test('the fixed seeds meet every fault, and break no invariant', { timeout: slowMs }, async () => {
  const further = furtherRunSeeds.map((seed) => `--seed ${seed}`).join(' ');
  const output = await run(bundle, `--seeds ${fixedSeeds} ${further} --keep-going --json`);
  const { seeds, failures, counts } = JSON.parse(output);

  expect(failures).toEqual([]);
  expect(seeds).toBe(fixedSeeds + furtherRunSeeds.length);
  const wanted = [
    ...faults,
    ...['checkpoint: duplicate', 'refusal: clone', 'refusal: revoked'],
    ...['state: ahead', 'state: blocked', 'state: paused', 'rollout: completed', 'rollout: rolled-back'],
    ...[
      'catch-up: completed',
      'canary for a change',
      'canary for a removal',
      'canary for an input',
      'holds that add up',
    ],
    ...['wait for window', 'wait for promotion', 'wait for hosts'],
    ...['revert', 'purge', 'operation held against its plan'],
    ...['succeeded', 'failed', 'timed-out', 'unknown', 'skipped', 'cancelled'].map((status) => `run: ${status}`),
    ...['reboot', 'reboot by a policy', 'stop of a drained host', 'scheduled run'],
  ];
  expect(wanted.filter((what) => !counts[what])).toEqual([]);
});

test('a seed gives the same trace in another process, and after other seeds', async () => {
  const seeds = '--seed 1 --seed 2 --seed 3';
  const [once, twice] = await Promise.all([run(bundle, `${seeds} --trace`), run(bundle, `${seeds} ${seeds} --trace`)]);

  expect(once).toMatch(/^ +\d+\.\d{3} {2}h1 +#\d+ to server.*: checkpoint 1\.1 full/m);
  expect(twice).toBe(once + once);
});

test.for(Object.entries(sabotages))('without %s, its invariant breaks', { timeout: slowMs }, async ([, sabotage]) => {
  const output = await run(
    await bundleSimulation('sabotaged', sabotage),
    `--from ${sabotage.from ?? 1} --seeds 500 --only ${sabotage.seeds ?? 'others'} --until ${sabotage.invariant}`,
  );

  expect(output).toMatch(new RegExp(`^Seed \\d+ breaks invariant ${sabotage.invariant} `, 'm'));
});

// A run on one real agent, with its journal and a real process, beside the same command on its own.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { adminApi } from '../../test/support/admin-api.ts';
import { runOnAll } from '../follow-run.ts';
import { withRunningHost } from '../host/running-host.ts';
import { timed, trueup } from '../programs.ts';
import { median, ms, type Row } from '../row.ts';

const rounds = 21;
const goalMs = 100;
/** Each run finds the server idle, as an operator's does. */
const pauseMs = 200;

export function runOnOneHost(): Promise<Row> {
  return withRunningHost(1, async ({ server, configFile }) => {
    const api = adminApi(server);
    const [runs, commands, fromShell]: [number[], number[], number[]] = [[], [], []];
    for (let round = 0; round < rounds; round++) {
      const command = ['echo', `round ${round}`];
      const alone = await timed(command);
      commands.push(alone.ms);
      await setTimeout(pauseMs);
      const started = performance.now();
      const results = await runOnAll(api, command);
      runs.push(performance.now() - started);
      assert.deepEqual(
        results.map(({ status, stdout }) => [status, stdout]),
        [['succeeded', alone.stdout]],
      );
      await setTimeout(pauseMs);
      fromShell.push(
        (await timed(['env', `TRUEUP_CONFIG=${configFile}`, trueup, 'run', 'all', '--yes', '--', ...command])).ms,
      );
    }
    const more = median(runs) - median(commands);
    return {
      name: 'one real agent, SQLite: a run, from the request to its result',
      figure: `${ms(median(runs))} (worst of ${rounds}: ${ms(Math.max(...runs))})`,
      beside: `the command itself: ${ms(median(commands))}; a whole "trueup run", with Node's start: ${ms(median(fromShell))}`,
      goal: `under ${goalMs} ms more (${ms(more)})`,
      met: more < goalMs,
    };
  });
}

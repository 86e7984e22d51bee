import type { Applied, Progress } from '@trueup/shared/api/changes';
import { sleep, systemClock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { isTransient } from '../api/api-errors.ts';
import type { Client } from '../api/client.ts';
import { duration, type JsonFlag } from '../command-line/options.ts';
import { printJson, printResult, stdout, withProgress } from '../terminal/output.ts';
import { DetailedError } from '../terminal/report-error.ts';
import { outcomeLines, progressLine } from '../views/progress.ts';
import { runningInBrief } from '../views/running-commands.ts';

export interface WaitFlags extends JsonFlag {
  yes?: boolean;
  wait?: boolean;
  timeout: string;
  message?: string;
}

/** The options that `apply` and `rollback` share. */
export function addChangeOptions(command: Command): Command {
  return command
    .option('-y, --yes', "Don't ask first. Needed where there is no terminal.")
    .option('--wait', 'Return when no connected host can get further by itself.')
    .option('--timeout <duration>', 'How long --wait waits.', duration, '10m')
    .option('-m, --message <text>', 'Why, for the history.');
}

const shortestPollMs = 50;
const longestPollMs = 1000;
const longestTimerMs = 2 ** 31 - 1;

export interface Waited {
  /** The latest answer, if there was one. */
  progress?: Progress;
  /** Why the latest call got no answer. */
  lost?: string;
}

/** Polls until the fleet is done or the signal aborts. It keeps no connection open, so it outlives a server's restart. */
export function waitUntilSettled(client: Client, rollout: number | undefined, signal: AbortSignal): Promise<Waited> {
  return withProgress(async (show) => {
    const started = systemClock.elapsed();
    let waited: Waited = {};
    while (!signal.aborted) {
      try {
        const progress = await client.call('GET /namespaces/:namespace/progress', { query: { rollout }, signal });
        waited = { progress };
        if (progress.settled) break;
        show(runningInBrief(progress) + progressLine(progress));
      } catch (error) {
        if (signal.aborted) break;
        if (!isTransient(error)) throw error;
        waited = { ...waited, lost: messageOf(error) };
        show('Waiting for the server to come back…');
      }
      const tenth = (systemClock.elapsed() - started) / 10;
      await sleep(systemClock, Math.min(longestPollMs, Math.max(shortestPollMs, tenth)), signal);
    }
    return waited;
  });
}

async function timedOut(client: Client, applied: Applied, waited: Waited, flags: WaitFlags): Promise<DetailedError> {
  const query = { rollout: applied.rollout, unconverged: true };
  const progress =
    waited.progress && !waited.lost
      ? await client.call('GET /namespaces/:namespace/progress', { query })
      : waited.progress;
  if (progress && !flags.json) stdout.print(outcomeLines(progress));
  const next = waited.lost ?? 'The change goes on; "trueup status" shows how far it is.';
  return new DetailedError('timeout', `Timed out after ${flags.timeout}. ${next}`, { ...applied, progress });
}

/** Ends an apply or a rollback that the server has taken: says so, waits if asked to, and sets the exit status. */
export async function finishChange(
  client: Client,
  applied: Applied,
  headline: string,
  flags: WaitFlags,
): Promise<void> {
  if (!flags.wait) return printResult(flags, applied, () => [headline]);
  if (!flags.json) stdout.print([headline]);
  const deadline = AbortSignal.timeout(Math.min(parseDuration(flags.timeout), longestTimerMs));
  const waited = await waitUntilSettled(client, applied.rollout, deadline);
  const { progress } = waited;
  if (!progress?.settled) throw await timedOut(client, applied, waited, flags);
  if (flags.json) printJson({ ...applied, progress });
  else stdout.print(outcomeLines(progress));
  if (!progress.succeeded) process.exitCode = 1;
}

import type { Progress } from '@trueup/shared/api/changes';
import { sleep, systemClock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { isTransient } from '../api/api-errors.ts';
import type { Client } from '../api/client.ts';
import { duration, type JsonFlag } from '../command-line/options.ts';
import { printResult, stderr, stdout, withProgress } from '../terminal/output.ts';
import { DetailedError } from '../terminal/report-error.ts';
import { paragraphs, type Text } from '../terminal/text.ts';
import { nextSteps } from '../views/next-steps.ts';
import { openRolloutLines } from '../views/open-rollouts.ts';
import { outcomeLines, progressLine, rolloutAtWork } from '../views/progress.ts';
import { runningInBrief } from '../views/running-commands.ts';

export interface WaitFlags extends JsonFlag {
  yes?: boolean;
  wait?: boolean;
  timeout: string;
  message?: string;
}

export function addWaitOptions(command: Command): Command {
  return command
    .option('--wait', 'Return when no connected host can get further by itself.')
    .option('--timeout <duration>', 'How long --wait waits.', duration, '10m');
}

/** The options that `apply` and `rollback` share. */
export function addChangeOptions(command: Command): Command {
  command.option('-y, --yes', "Don't ask first. Needed where there is no terminal.");
  return addWaitOptions(command).option('-m, --message <text>', 'Why, for the history.');
}

const shortestPollMs = 50;
const longestPollMs = 1000;
const shortestLoggedMs = 10_000;
const longestTimerMs = 2 ** 31 - 1;

export interface Waited {
  /** The latest answer, if there was one. */
  progress?: Progress;
  /** Why the latest call got no answer. */
  lost?: string;
}

/** A log has no line of progress. So that a job doesn't seem to hang, it gets a note of each wait that may be long. */
function waitLogger(): (progress: Progress) => void {
  let told: string | undefined;
  return (progress) => {
    const rollout = rolloutAtWork(progress);
    if (stderr.isTerminal || !rollout || !['soak', 'window', 'canary'].includes(rollout.waits.for)) return;
    if (Date.parse(rollout.waits.until ?? '') - Date.now() < shortestLoggedMs) return;
    const wait = `${rollout.kind} ${rollout.step} ${rollout.waits.for}`;
    if (wait !== told) stderr.print(openRolloutLines(rollout));
    told = wait;
  };
}

/** Polls until the fleet is done or the signal aborts. It keeps no connection open, so it outlives a server's restart. */
export function waitUntilSettled(client: Client, rollout: number | undefined, signal: AbortSignal): Promise<Waited> {
  return withProgress(async (show) => {
    const started = systemClock.elapsed();
    const logWait = waitLogger();
    let waited: Waited = {};
    while (!signal.aborted) {
      try {
        const progress = await client.call('GET /namespaces/:namespace/progress', { query: { rollout }, signal });
        waited = { progress };
        if (progress.settled) break;
        show(runningInBrief(progress) + progressLine(progress));
        logWait(progress);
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

/** A change that the server has taken. */
export interface TakenChange {
  /** What --json prints. */
  result: object;
  /** Its entry in the history, unless it changed nothing. */
  id: number | undefined;
  /** The site that the user named, for the commands that are suggested. */
  site?: string;
}

/** One line reads well right under the headline. */
const setApart = (lines: Text[]): Text[] => (lines.length > 1 ? ['', ...lines] : lines);

async function timedOut(client: Client, change: TakenChange, waited: Waited, flags: WaitFlags): Promise<DetailedError> {
  const query = { rollout: change.id, unconverged: true };
  const progress =
    waited.progress && !waited.lost
      ? await client.call('GET /namespaces/:namespace/progress', { query })
      : waited.progress;
  if (progress && !flags.json) stdout.print(setApart(outcomeLines(progress)));
  const next = waited.lost ?? 'The change goes on; "trueup status" shows how far it is.';
  return new DetailedError('timeout', `Timed out after ${flags.timeout}. ${next}`, { ...change.result, progress });
}

/** Ends an apply, a promotion or a rollback: says so, waits if asked to, and sets the exit status. */
export async function finishChange(client: Client, change: TakenChange, told: Text[], flags: WaitFlags): Promise<void> {
  if (!flags.wait) return printResult(flags, change.result, () => told);
  if (!flags.json) stdout.print(told);
  const deadline = AbortSignal.timeout(Math.min(parseDuration(flags.timeout), longestTimerMs));
  const waited = await waitUntilSettled(client, change.id, deadline);
  const { progress } = waited;
  if (!progress?.settled) throw await timedOut(client, change, waited, flags);
  const stop = progress.open?.find(
    ({ waits, limitedTo, hasFailed }) => waits.for === 'promotion' || (limitedTo && hasFailed),
  );
  const next = stop
    ? nextSteps({ ...stop, namespace: client.namespace, site: change.site, limit: stop.limitedTo })
    : [];
  printResult(flags, { ...change.result, progress }, () => setApart(paragraphs(outcomeLines(progress), next)));
  if (!progress.succeeded) process.exitCode = 1;
}

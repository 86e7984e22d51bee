// Watching a run to its end, which `trueup run` and `trueup runs watch` share. The run itself needs no watcher.
import { leftDrained, RunResults } from '@trueup/shared/api/run-results';
import { hostsOf } from '@trueup/shared/api/run-wording';
import type { RunHost, RunSummary } from '@trueup/shared/api/runs';
import { type Cancel, systemClock } from '@trueup/shared/clock';
import type { Client } from '../api/client.ts';
import { followRun, type Results, readRun } from '../api/runs.ts';
import type { JsonFlag } from '../command-line/options.ts';
import { printJson, stderr, stdout, warn, withProgress } from '../terminal/output.ts';
import { dim, hanging } from '../terminal/text.ts';
import { arrivalLines } from '../views/run-results.ts';
import { goesOnLines, progressLine } from '../views/runs.ts';
import { printOutcome, printRunJson } from './print.ts';

/** The results of a run on more hosts than this are collected for a second, so that they don't flood the screen. */
const hostsToldAtOnce = 50;
const collectMs = 1000;

class Arrivals {
  readonly #isLarge: boolean;
  #hosts: RunHost[] = [];
  #cancel: Cancel | undefined;

  constructor(run: RunSummary) {
    this.#isLarge = hostsOf(run) > hostsToldAtOnce;
  }

  add(hosts: RunHost[]): void {
    this.#hosts = this.#hosts.concat(hosts);
    if (this.#isLarge) this.#cancel ??= systemClock.after(collectMs, () => this.flush());
    else this.flush();
  }

  flush(): void {
    this.#cancel?.();
    this.#cancel = undefined;
    stdout.printFolded(arrivalLines(this.#hosts.splice(0)));
  }
}

/** A log has no line of progress. So that a job doesn't seem to hang, it is told what the run waits for. */
function waitLogger(): (reply: Results) => void {
  let told: string | undefined;
  return ({ run: { message }, hosts, done }) => {
    if (stderr.isTerminal || done || hosts.length > 0 || message === undefined || message === told) return;
    stderr.print(hanging(dim('waiting: '), message));
    told = message;
  };
}

/** Resolves with the run once it has ended, or with nothing if the signal aborts first. */
function untilEnded(
  client: Client,
  run: RunSummary,
  stop: AbortSignal,
  take: (hosts: RunHost[]) => void,
): Promise<RunSummary | undefined> {
  return withProgress(async (show) => {
    const logWait = waitLogger();
    const onLost = (): void => {
      warn('Lost the server. The run goes on, and no result will be missed.');
      show('Waiting for the server to come back…');
    };
    show(progressLine(run));
    for await (const reply of followRun(client, run.id, systemClock, stop, onLost)) {
      take(reply.hosts);
      if (reply.done) return reply.run;
      show(progressLine(reply.run));
      logWait(reply);
    }
    return undefined;
  });
}

/** Prints results as they come, and then all of them grouped. It sets the exit status. */
export async function watchRun(client: Client, run: RunSummary, flags: JsonFlag, stop: AbortSignal): Promise<void> {
  const results = new RunResults();
  // One host's result is the end of the run, and is printed in full then.
  const arrivals = hostsOf(run) > 1 && run.state === 'running' ? new Arrivals(run) : undefined;
  const ended = await untilEnded(client, run, stop, (hosts) => {
    if (flags.json) return;
    results.add(hosts);
    arrivals?.add(hosts);
  }).finally(() => arrivals?.flush());

  if (ended?.state !== 'succeeded') process.exitCode = 1;
  if (!ended) {
    stderr.print(['', ...goesOnLines(run)]);
    if (flags.json) printJson({ id: run.id, error: { code: 'interrupted', message: 'The run goes on.' } });
  } else if (flags.json) printRunJson(await readRun(client, run.id));
  else {
    // Someone may have undrained a host since its result came.
    if (results.drained().length > 0) results.add((await readRun(client, run.id, { status: leftDrained })).hosts);
    await printOutcome(client, ended, results);
  }
}

import type { Drain } from '@trueup/shared/api/drains';
import { sleep, systemClock } from '@trueup/shared/clock';
import { describeAwaited, unreadDrainWarning } from '@trueup/shared/drain-wording';
import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { isTransient } from '../../api/api-errors.ts';
import { type Client, connect } from '../../api/client.ts';
import { duration, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult, stderr, stdout, warn, withProgress } from '../../terminal/output.ts';
import { DetailedError } from '../../terminal/report-error.ts';
import { awaitedLines } from '../../views/drains.ts';

interface Flags extends JsonFlag {
  wait?: boolean;
  timeout: string;
}

/** The server answers at once when the change completes. Otherwise it answers after this long, with whom it waits for. */
const askAgainMs = 1000;

interface Waited {
  drain: Drain;
  /** Why the latest call got no answer. */
  lost?: string;
}

/** Until the change is complete, someone takes it back, or the time is up. It outlives a server's restart. */
function follow(client: Client, begun: Drain, waitMs: number, logs: boolean): Promise<Waited> {
  return withProgress(async (show) => {
    const deadline = systemClock.elapsed() + waitMs;
    let waited: Waited = { drain: begun };
    let told: string | undefined;
    for (let left = waitMs; left > 0 && !waited.drain.complete; left = deadline - systemClock.elapsed()) {
      const query = { wait: `${Math.ceil(Math.min(left, askAgainMs))}ms` };
      try {
        waited = { drain: await client.call('GET /hosts/:host/drain', { params: { host: begun.host }, query }) };
      } catch (error) {
        if (!isTransient(error)) throw error;
        waited = { ...waited, lost: messageOf(error) };
        show('Waiting for the server to come back…');
        await sleep(systemClock, Math.min(left, askAgainMs));
        continue;
      }
      if (waited.drain.complete || waited.drain.draining !== begun.draining) break;
      const line = `Waiting for ${describeAwaited(waited.drain)}.`;
      show(line);
      if (logs && !stderr.isTerminal && line !== told) stderr.print([line]);
      told = line;
    }
    return waited;
  });
}

async function change(client: Client, host: string, draining: boolean, flags: Flags): Promise<void> {
  const verb = draining ? 'drain' : 'undrain';
  const begun = await client.call(`POST /hosts/:host/${verb}`, { params: { host } });
  // Without --wait it still looks once, so that it can name the readers, or say that there are none.
  const waitMs = flags.wait ? parseDuration(flags.timeout) : askAgainMs;
  const { drain, lost } = await follow(client, begun, waitMs, flags.wait === true);
  if (drain.draining !== draining) {
    throw new DetailedError('conflict', `Someone has ${draining ? 'undrained' : 'drained'} ${host} meanwhile.`, drain);
  }
  if (flags.wait && !drain.complete) {
    if (!flags.json) stdout.print(awaitedLines(drain));
    const next = lost ?? `It waits for ${describeAwaited(drain)}. The ${verb} goes on.`;
    throw new DetailedError('timeout', `Timed out after ${flags.timeout}. ${next}`, drain);
  }
  printResult(flags, drain, () =>
    drain.complete
      ? [draining ? `${host} is drained.` : `${host} is not draining.`]
      : [`The ${verb} of ${host} has begun, and is not complete.`, ...awaitedLines(drain)],
  );
  if (drain.unread) warn(unreadDrainWarning);
}

function addChange(parent: Command, draining: boolean, description: string): void {
  const verb = draining ? 'drain' : 'undrain';
  subcommand(parent, `${verb} <host>`, description, `trueup hosts ${verb} web-01 --wait`)
    .option('--wait', 'Return when every enforcing host that reads it has converged, offline ones too.')
    .option('--timeout <duration>', 'How long --wait waits.', duration, '10m')
    .action((host: string, flags: Flags) => change(connect(parent), host, draining, flags));
}

export function addDrain(parent: Command): void {
  addChange(parent, true, 'Set a host\'s "draining", so that templates which read fleet() can leave it out.');
  addChange(parent, false, 'End all drains of a host, also those of runs.');
}

import { once } from 'node:events';
import { systemClock as clock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import { LogOutput } from '@trueup/shared/log-output';
import { systemdNotifier } from '@trueup/shared/systemd-notifier';
import { productVersion } from '@trueup/shared/version';
import { pino, stdTimeFunctions } from 'pino';
import { startAgent } from '../agent.ts';
import { type DecommissionNote, readNote } from '../identity/decommission-note.ts';
import { enrolOnce } from '../identity/enrol.ts';
import { identityFile } from '../identity/identity-file.ts';
import { loadKeptProxy } from '../identity/proxy-file.ts';
import { finishDecommission } from '../installer/decommission.ts';
import { ownRelease } from '../installer/releases.ts';
import { keepHeapSmall } from '../small-heap.ts';
import { type PlaceOptions, placeOf } from './place.ts';
import { HeldPlace, holdsState } from './replaced-root.ts';

export interface RunOptions extends PlaceOptions {
  join?: string;
  name: string;
  fullCheck?: string;
  logLevel: string;
}

function untilSignalled(): AbortSignal {
  const controller = new AbortController();
  // A second signal finds no handler, and ends the process at once.
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => controller.abort());
  return controller.signal;
}

function fullCheckMsOf(text: string | undefined): number | undefined {
  const ms = text === undefined ? undefined : parseDuration(text);
  if (ms === 0) throw new TrueupError('invalid-duration', '--full-check must be longer than nothing.');
  return ms;
}

function openLog(level: string, host: string | undefined, output: LogOutput): Log {
  const log = pino(
    {
      level,
      base: { host },
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    output,
  );
  output.reportGapsTo(log);
  return log;
}

/** It ends with success, so that no service manager starts it again, and it never uses a join token that was kept. */
async function stayStopped(note: DecommissionNote, stateDir: string, log: Log, signal: AbortSignal): Promise<void> {
  const systemd = systemdNotifier(clock, log);
  systemd.ready();
  await finishDecommission(note, { stateDir, release: ownRelease(), clock, log, signal });
  await systemd.close();
}

/** Runs an agent until it is to end. True if it should start again, because its --root was replaced. */
async function runAgent(options: RunOptions, logOutput: LogOutput, signal: AbortSignal): Promise<boolean> {
  const fullCheckMs = fullCheckMsOf(options.fullCheck);
  const place = placeOf(options, { makeRoot: true });
  await loadKeptProxy(place.stateDir);
  const note = await readNote(place.stateDir);
  if (note) {
    await stayStopped(note, place.stateDir, openLog(options.logLevel, note.name, logOutput), signal);
    return false;
  }
  const store = identityFile(place.stateDir);
  const identity = await enrolOnce({ token: options.join, name: options.name, store, clock, signal }).catch((error) => {
    if (!signal.aborted) throw error;
  });
  if (!identity) return false;

  const log = openLog(options.logLevel, identity.name, logOutput);
  const systemd = systemdNotifier(clock, log);
  const held = holdsState(place) ? new HeldPlace(place) : undefined;
  const stopCollecting = keepHeapSmall(clock);
  const agent = await startAgent({
    ...place,
    identity,
    store,
    fullCheckMs,
    release: ownRelease(),
    clock,
    log,
    logOutput,
  });
  systemd.ready();
  log.info({ ...place, version: productVersion }, 'The agent has started.');
  const endings = [once(signal, 'abort'), agent.decommissioned, ...(held ? [held.untilReplaced(clock, signal)] : [])];
  const isReplaced = !signal.aborted && (await Promise.race(endings)) === true;
  await agent.stop();
  await systemd.close();
  stopCollecting();
  if (held && isReplaced) {
    log.warn({}, 'The root was replaced, and the state folder moved with it. The agent starts again in the new one.');
    await held.fetchState();
    held.release();
    return true;
  }
  log.info({}, 'The agent has stopped.');
  await logOutput.drain();
  // A tool that gathers facts may hang, and nothing is lost with it.
  process.exit(0);
}

export async function run(options: RunOptions): Promise<void> {
  const signal = untilSignalled();
  const logOutput = new LogOutput();
  while (await runAgent(options, logOutput, signal));
}

// The commands that ask a host's agent something: `status`, `check`, `pause` and `resume`.
import { userInfo } from 'node:os';
import { systemClock as clock, sleep } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { silentLog } from '@trueup/shared/log';
import { askRunningAgent } from '../control/control-socket.ts';
import { type ControlRequest, HostControl, type HostStatus } from '../control/host-control.ts';
import { describeNote, readNote } from '../identity/decommission-note.ts';
import { type Identity, isEnrolled } from '../identity/identity.ts';
import { identityFile } from '../identity/identity-file.ts';
import { loadKeptProxy } from '../identity/proxy-file.ts';

import { chooseHolds, type ResumeFlags } from './choose-holds.ts';
import { describeHolds, describeOperations, describeStatus } from './describe-status.ts';
import { type Place, type PlaceOptions, placeOf } from './place.ts';
import { print } from './print.ts';

interface Options extends PlaceOptions {
  json?: boolean;
  resource?: string;
}

const longestHoldMs = 366 * 86_400_000;
/** An agent that is starting or stopping has the lock and doesn't answer. */
const patienceMs = 30_000;

/** Only `check` may change the machine. */
async function answerAlone(place: Place, { name, digestKey }: Identity, request: ControlRequest): Promise<HostStatus> {
  await loadKeptProxy(place.stateDir);
  const { openMachineEngine } = await import('../engine/real-machine.ts');
  const passive = request.command !== 'check';
  const { engine: enforcer } = await openMachineEngine({ ...place, log: silentLog, digestKey, passive });
  try {
    const control = new HostControl({ name, enforcer, clock });
    if (!passive) enforcer.offline();
    return await control.answer(request);
  } finally {
    await enforcer.stop();
  }
}

/** Asks the running agent, or opens the journal itself when none runs. */
export async function askAgent(place: Place, request: ControlRequest): Promise<HostStatus> {
  const identity = await identityFile(place.stateDir).load();
  if (!isEnrolled(identity)) {
    throw new TrueupError(
      'not-enrolled',
      `No agent has joined a server from ${place.stateDir}. Run "trueup-agent install --join TOKEN", or give the agent's --state-dir or --root.`,
    );
  }
  const deadline = clock.elapsed() + patienceMs;
  for (;;) {
    try {
      return (await askRunningAgent(place.stateDir, request)) ?? (await answerAlone(place, identity, request));
    } catch (error) {
      if (codeOf(error) !== 'state-locked' || clock.elapsed() > deadline) throw error;
      await sleep(clock, 200);
    }
  }
}

export async function status(options: Options): Promise<void> {
  const place = placeOf(options);
  const note = await readNote(place.stateDir);
  if (note) {
    const decommissioned = { at: note.at, wiped: note.isWiped ?? false, confirmed: !note.owed };
    const stopped = { name: note.name, running: false, connected: false, decommissioned };
    return print(options, stopped, describeNote(place.stateDir, note));
  }
  const found = await askAgent(place, { command: 'status' });
  print(options, found, describeStatus(found, Date.now()));
}

export async function check(options: Options): Promise<void> {
  const found = await askAgent(placeOf(options), { command: 'check' });
  print(options, found, [...describeOperations(found.operations ?? []), '', ...describeStatus(found, Date.now())]);
  const failed = found.policies.some(({ status }) => status === 'failed' || status === 'reverted');
  if (failed || found.problems.some(({ fatal }) => fatal)) process.exitCode = 1;
}

function operatorName(): string {
  try {
    return (process.env.SUDO_USER || userInfo().username).slice(0, 64);
  } catch {
    return `uid ${process.getuid?.()}`;
  }
}

function printHolds(options: Options, found: HostStatus): void {
  const lines = describeHolds(found, Date.now());
  print(
    options,
    { holds: found.holds, serverHolds: found.serverHolds },
    lines.length > 0 ? lines : ['Nothing is paused.'],
  );
}

export async function pause(options: Options & { for: string; reason?: string }): Promise<void> {
  const { reason = '', resource } = options;
  const forMs = parseDuration(options.for);
  if (forMs === 0 || forMs > longestHoldMs) {
    throw new TrueupError('invalid-duration', 'A pause lasts longer than nothing, and a year at most.');
  }
  if (reason.length > limits.holdReasonChars) {
    throw new TrueupError('reason-too-long', `A reason may have ${limits.holdReasonChars} characters.`);
  }
  const request = { command: 'pause', forMs, reason, by: operatorName(), resource } as const;
  printHolds(options, await askAgent(placeOf(options), request));
}

export async function resume(options: Options & ResumeFlags): Promise<void> {
  const { resource } = options;
  if (resource === '') throw new TrueupError('unknown-resource', '--resource needs an id, such as file:/etc/motd.');
  const place = placeOf(options);
  const choice = await chooseHolds(options, operatorName(), () => askAgent(place, { command: 'status' }));
  printHolds(options, await askAgent(place, { command: 'resume', ...choice }));
}

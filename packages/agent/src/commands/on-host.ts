import { userInfo } from 'node:os';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { HostStatus } from '../control/host-control.ts';
import { askAgent } from './ask-agent.ts';
import { describeHolds, describeOperations, describeStatus } from './describe-status.ts';
import { type PlaceOptions, placeOf } from './place.ts';
import { print } from './print.ts';

interface Options extends PlaceOptions {
  json?: boolean;
  resource?: string;
}

const longestHoldMs = 366 * 86_400_000;

export async function status(options: Options): Promise<void> {
  const found = await askAgent(placeOf(options), { command: 'status' });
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
    return process.env.SUDO_USER || userInfo().username;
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
  const request = { command: 'pause', forMs, reason, by: operatorName().slice(0, 64), resource } as const;
  printHolds(options, await askAgent(placeOf(options), request));
}

export async function resume(options: Options): Promise<void> {
  const { resource } = options;
  if (resource === '') throw new TrueupError('unknown-resource', '--resource needs an id, such as file:/etc/motd.');
  printHolds(options, await askAgent(placeOf(options), { command: 'resume', resource }));
}

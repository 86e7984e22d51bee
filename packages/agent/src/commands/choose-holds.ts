import { createInterface } from 'node:readline';
import { TrueupError } from '@trueup/shared/errors';
import { type HoldChoice, isChosen } from '@trueup/shared/hold-choice';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import type { HostStatus } from '../control/host-control.ts';
import { describeHold } from './describe-status.ts';
import { forTerminal } from './print.ts';

export interface ResumeFlags {
  resource?: string;
  hold?: string[];
  mine?: boolean;
  yes?: boolean;
}

async function confirmEnding(others: IdentifiedHold[]): Promise<void> {
  const lines = others.map((hold) => `  ${describeHold(hold, 'on this host', Date.now())}`);
  const question = `End ${others.length === 1 ? 'it' : 'them'}? [y/N] `;
  process.stderr.write(forTerminal(['This ends what someone else set:', ...lines, question].join('\n')));
  const reader = createInterface({ input: process.stdin });
  const { value: answer = '' } = await reader[Symbol.asyncIterator]().next();
  reader.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new TrueupError('not-confirmed', 'Cancelled. Nothing was changed.');
}

function noSuchHold(id: string, { name, serverHolds }: HostStatus): TrueupError {
  const message = serverHolds.some((hold) => hold.id === id)
    ? `Hold ${id} was set on the server. End it with "trueup hosts resume ${name} --hold ${id}".`
    : `This host has no such hold: ${JSON.stringify(id)}. See "trueup-agent status".`;
  return new TrueupError('unknown-hold', message);
}

/** The holds that `trueup-agent resume` is to end. On a terminal it asks about those of others, and ends only what it saw. */
export async function chooseHolds(
  { resource, hold: ids, mine, yes }: ResumeFlags,
  operator: string,
  readStatus: () => Promise<HostStatus>,
): Promise<HoldChoice> {
  const asks = process.stdin.isTTY && process.stdout.isTTY && !yes;
  if (!asks && !ids && !mine) return { resource };
  const status = await readStatus();
  // An agent of 0.1.0 would overlook the ids, and end every hold.
  if ((ids || mine) && status.holds.some(({ id }) => id === undefined)) {
    throw new TrueupError('unknown-command', 'The running agent is too old for --hold and --mine. Restart it first.');
  }
  const ending = status.holds.filter((hold) => isChosen(hold, { resource, ids, by: mine ? operator : undefined }));
  const missing = ids?.find((id) => !ending.some((hold) => hold.id === id));
  if (missing !== undefined) throw noSuchHold(missing, status);
  const others = ending.filter(({ by }) => by !== operator);
  if (asks && others.length > 0) await confirmEnding(others);
  return { resource, ids: ending.map(({ id }) => id) };
}

import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { backoff, type Cancel, type Clock } from '@trueup/shared/clock';
import { inOwnDomain } from '@trueup/shared/selinux-domain';
import { findProgram } from './command.ts';

export interface Follower {
  program: string;
  args: string[];
  onLine(line: string): void;
  /** Something may have happened that it did not report. */
  onGap(): void;
}

const firstRetryMs = 1000;
const longestRetryMs = 30_000;
/** A tool reports nothing until it has subscribed, and gives no sign of when that is. */
const subscribeMs = 3000;

/** Keeps a tool running that prints a line per event. It is started again if it ends, or once it is installed. */
export function followOutput(clock: Clock, follower: Follower): Cancel {
  let child: ChildProcess | undefined;
  let cancelTimer: Cancel = () => {};
  let failures = 0;

  const retry = (): void => {
    cancelTimer();
    cancelTimer = clock.after(backoff(clock, failures++, firstRetryMs, longestRetryMs), start);
  };

  function start(): void {
    const program = findProgram(follower.program);
    if (!program) {
      retry();
      return;
    }
    const [file = '', ...args] = inOwnDomain([program, ...follower.args]);
    child = spawn(file, args, { env: { LC_ALL: 'C.UTF-8' }, stdio: ['ignore', 'pipe', 'ignore'] });
    child.on('error', () => {}).on('close', retry);
    if (child.stdout) createInterface(child.stdout).on('line', follower.onLine);
    cancelTimer = clock.after(subscribeMs, () => {
      failures = 0;
      follower.onGap();
    });
  }

  start();
  return () => {
    cancelTimer();
    child?.off('close', retry).kill();
    child?.stdout?.destroy();
  };
}

// Tells systemd how a service is doing. Node has no datagram sockets in the Unix domain, so systemd-notify sends them.
//
// As root, systemd-notify sends in the name of its parent. Without privileges it can only use its own, and before
// version 246 it exits at once. If systemd looks the sender up too late, it drops the message. So the unit of such a
// service has ExecStartPost make the file that TRUEUP_STARTED_FILE names, and READY is repeated until that exists.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { backoff, type Clock, sleep } from './clock.ts';
import type { Log } from './log.ts';
import { inOwnDomain } from './selinux-domain.ts';

export interface SystemdNotifier {
  /** Says that the service is ready, and goes on feeding its watchdog. */
  ready(): void;
  /** Says that it has begun to stop. From then on, the unit's TimeoutStopSec runs. */
  stopping(): Promise<void>;
  /** Waits for what is being sent. To systemd, a service that exits before it was ready has failed. */
  close(): Promise<void>;
}

/** Outside a unit of Type=notify, it does nothing. */
export function systemdNotifier(clock: Clock, log: Log, env = process.env): SystemdNotifier {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, TRUEUP_STARTED_FILE: startedFile, PATH } = env;
  if (!NOTIFY_SOCKET) return { ready() {}, async stopping() {}, async close() {} };
  // The service's children must not inherit it, or they could report on its behalf.
  delete env.NOTIFY_SOCKET;
  const closed = new AbortController();
  const { signal } = closed;
  let announced: Promise<void> | undefined;

  const send = (state: string): Promise<void> =>
    new Promise((resolve) => {
      const [program = '', ...args] = inOwnDomain(['systemd-notify', state]);
      execFile(program, args, { env: { NOTIFY_SOCKET, PATH } }, (error) => {
        // systemd's own SIGTERM may reach the sender, too.
        if (error && !signal.aborted) log.warn({}, `systemd was not told ${state}: ${error.message}`);
        resolve();
      });
    });

  async function announce(): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      await send('READY=1');
      if (!startedFile) return;
      await sleep(clock, backoff(clock, attempt, 200, 2000), signal);
      if (signal.aborted || existsSync(startedFile)) return;
    }
  }

  function feedWatchdog(periodMs: number): void {
    let cancel = clock.after(periodMs, function feed() {
      void send('WATCHDOG=1');
      cancel = clock.after(periodMs, feed);
    });
    signal.addEventListener('abort', () => cancel());
  }

  async function close(): Promise<void> {
    closed.abort();
    await announced;
  }

  return {
    ready() {
      announced = announce();
      if (Number(WATCHDOG_USEC) > 0) feedWatchdog(Number(WATCHDOG_USEC) / 1000 / 3);
    },
    stopping: () => close().then(() => send('STOPPING=1')),
    close,
  };
}

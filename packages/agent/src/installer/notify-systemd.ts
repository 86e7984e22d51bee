import { execFile } from 'node:child_process';
import type { Cancel, Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';

/** Tells systemd that the agent is ready, and goes on feeding its watchdog. Outside a unit it does nothing. */
export function notifySystemd(clock: Clock, log: Log): () => Promise<void> {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, PATH } = process.env;
  if (!NOTIFY_SOCKET) return async () => {};
  // The commands that the agent runs must not inherit it, or they could report on the agent's behalf.
  delete process.env.NOTIFY_SOCKET;
  // Node has no datagram sockets in the Unix domain.
  const notify = (state: string): Promise<void> =>
    new Promise((resolve) => {
      execFile('systemd-notify', [state], { env: { NOTIFY_SOCKET, PATH } }, (error) => {
        if (error) log.warn({}, `systemd was not told ${state}: ${error.message}`);
        resolve();
      });
    });
  const periodMs = Number(WATCHDOG_USEC) / 1000 / 3;
  let cancel: Cancel | undefined;
  const feedLater = (): void => {
    cancel = clock.after(periodMs, () => {
      void notify('WATCHDOG=1');
      feedLater();
    });
  };
  const ready = notify('READY=1');
  if (periodMs > 0) feedLater();
  // To systemd, a service that exits before it was ready has failed, and is started again.
  return () => {
    cancel?.();
    return ready;
  };
}

// How the server, the command line and the dashboard speak of a drain.
import type { AwaitedReader, Drain } from './api/drains.ts';

export function describeReader({ host, policy, reason, message }: AwaitedReader): string {
  return `${host} (${policy}: ${reason}${message === undefined ? '' : `. ${message}`})`;
}

/** To follow "waits for". Such as `lb-1 (haproxy: offline) and other readers`. */
export function describeAwaited({ waitingFor, waitsForOthers }: Pick<Drain, 'waitingFor' | 'waitsForOthers'>): string {
  const named = waitingFor.map(describeReader).join(', ');
  if (named === '') return waitsForOthers ? 'readers in other namespaces' : "its readers' catalogs";
  return waitsForOthers ? `${named} and other readers` : named;
}

export function describeHolders({ holders }: Pick<Drain, 'holders'>): string {
  return holders.map(({ by, run }) => (run === undefined ? by : `run ${run}`)).join(', ');
}

export const unreadDrainWarning =
  'No catalog changed, so it may still get traffic. A template must read "draining" of the hosts of fleet().';

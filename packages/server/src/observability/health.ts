import type { Fault, Health } from '@trueup/shared/api/health';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { LogState } from '@trueup/shared/log-output';
import { productVersion } from '@trueup/shared/version';
import { processLimit } from '../common/system-limits.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Store } from '../store/store.ts';

/** What the server knows of the machine that it runs on. */
export interface Machine {
  logState?: LogState | undefined;
  /** In the data folder. */
  freeBytes?(): number | undefined;
  /** When the server found that its files are those of another release now. */
  otherReleaseSince?: number;
}

export interface HealthDeps {
  store: Pick<Store, 'health' | 'isShared'>;
  machine: Machine;
  gateway: { connectedHosts: number };
  clock: Clock;
  signal: AbortSignal;
}

/** Servers often log to one place. If a fault there made them unready, a balancer would drop all of them at once. */
export const stopsWork = ({ code }: Fault): boolean => code !== 'log-unwritable';

export function currentFaults({ store, machine }: Pick<HealthDeps, 'store' | 'machine'>): Fault[] {
  const faults: Fault[] = [];
  const inStore = store.health.fault;
  if (inStore) {
    const { diagnosis, detail } = inStore.error;
    const { kind, reason, advice } = diagnosis;
    faults.push({ code: kind, cause: reason, advice, detail, since: timestamp(inStore.since) });
  }
  if (machine.otherReleaseSince !== undefined) {
    const cause = "Another release was installed while this server ran, so it can't compile.";
    const since = timestamp(machine.otherReleaseSince);
    faults.push({ code: 'release-replaced', cause, advice: 'Restart the server.', since });
  }
  const inLog = machine.logState?.fault;
  if (inLog) faults.push({ code: 'log-unwritable', ...inLog, since: timestamp(inLog.since) });
  return faults;
}

export async function readHealth(deps: HealthDeps): Promise<Health> {
  const { store, machine, gateway, clock, signal } = deps;
  await store.health.check();
  const faults = currentFaults(deps);
  return {
    time: timestamp(clock.now()),
    version: productVersion,
    store: store.isShared ? 'postgres' : 'sqlite',
    ready: !signal.aborted && !faults.some(stopsWork),
    faults,
    freeBytes: machine.freeBytes?.(),
    openFileLimit: processLimit('open files'),
    connectedAgents: gateway.connectedHosts,
  };
}

/** A fault is logged once, and not with each thing that fails because of it (store/backends/quiet-outages.ts). */
export function logStoreFaults({ health }: Pick<Store, 'health'>, log: Log): void {
  health.onChange((fault) => {
    if (fault) log.warn({ fault: fault.diagnosis.kind, detail: fault.detail }, fault.message);
    else log.info({}, 'The store works again.');
  });
}

// `/metrics` joins three sources. Counters and histograms (common/metrics.ts) are raised where things happen, and cover
// this server alone. The gauges here are read from the store at each scrape, and cover the whole fleet. Node's own come
// from probe-routes.ts. logging.ts writes the log's line for each request and each event.

import { type Fault, FaultCode } from '@trueup/shared/api/health';
import { HostState } from '@trueup/shared/api/hosts';
import type { RolloutState } from '@trueup/shared/api/rollouts';
import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { productVersion } from '@trueup/shared/version';
import { Counter, Gauge, Registry } from 'prom-client';
import { within } from '../common/within.ts';
import { summarise } from '../hosts/host-list.ts';
import type { Reads } from '../store/store.ts';
import { currentFaults, type HealthDeps } from './health.ts';

type GaugeStore = Parameters<typeof summarise>[0] &
  Reads<'hosts' | 'blocked' | 'rollouts' | 'runs' | 'servers' | 'settings' | 'webhooks'> & { leads(): boolean };

export type GaugeDeps = Pick<HealthDeps, 'store' | 'machine'> & { id: string; store: GaugeStore; clock: Clock };

/** A gauge's help, and its value, or its values by one label. */
type Reading = [help: string, value: number] | [help: string, values: Record<string, number>, label: string];

const longestReuseMs = 5000;

async function readFleet(store: GaugeStore, server: string): Promise<Record<string, Reading>> {
  const { hosts } = store;
  const rollouts = async (state: RolloutState) =>
    (await store.rollouts.inState(state)).filter(({ beside }) => !beside).length;
  const { states, connected } = await summarise(store, undefined);
  const failing = (await store.webhooks.list()).filter(({ failures }) => failures > 0);
  return {
    hosts: [
      'Hosts, by state.',
      Object.fromEntries(HostState.enum.map((state) => [state, states[state] ?? 0])),
      'state',
    ],
    hosts_connected: ['Hosts that are connected to any server.', connected],
    hosts_connected_here: ['Hosts that are connected to this server.', await hosts.count({ servers: [server] })],
    hosts_with_drift: ['Hosts with drift that is not repaired.', await hosts.count({ drifted: true })],
    hosts_awaiting_compile: ['Hosts whose catalog must be decided again.', await hosts.count({ dirty: true })],
    blocked_entries: ['Policies that cannot go to a host yet.', await store.blocked.count()],
    rollouts: [
      'Open rollouts, by state.',
      { running: await rollouts('running'), paused: await rollouts('paused') },
      'state',
    ],
    runs_open: ['Runs that have not ended.', await store.runs.countOpen()],
    servers: ['Servers that hold a lease.', (await store.servers.leases()).length],
    restored: ['1 from a restore until "hosts resync --all".', Number((await store.settings.get('restored')) ?? false)],
    webhooks_failing: ['Webhooks whose last try failed.', failing.length],
  };
}

function render(readings: Record<string, Reading>): Promise<string> {
  const registry = new Registry();
  for (const [name, [help, values, label]] of Object.entries(readings)) {
    const Metric = name.endsWith('_total') ? Counter : Gauge;
    const metric = new Metric({
      name: `trueup_${name}`,
      help,
      labelNames: label ? [label] : [],
      registers: [registry],
    });
    if (typeof values === 'number') metric.inc(values);
    else for (const [key, value] of Object.entries(values)) metric.labels(key).inc(value);
  }
  return registry.metrics();
}

function serverReadings({ store, machine }: GaugeDeps, faults: Fault[]): Record<string, Reading> {
  const freeBytes = machine.freeBytes?.();
  const byCode = FaultCode.enum.map((code) => [code, Number(faults.some((fault) => fault.code === code))]);
  return {
    build_info: ['Always 1.', { [productVersion]: 1 }, 'version'],
    store_up: ['1 while the store can be read and written.', Number(!store.health.fault)],
    fault: ['1 while this server has the fault.', Object.fromEntries(byCode), 'code'],
    leader: ['1 on the server that does the background work.', Number(store.leads())],
    log_lines_dropped_total: ['Lines that the log could not take.', machine.logState?.droppedLines ?? 0],
    ...(freeBytes !== undefined && { data_folder_free_bytes: ["Free space on the data folder's disk.", freeBytes] }),
  };
}

/** Anyone may ask for metrics, so an answer is used again for as long as keeps their cost to a tenth of the time. */
function sharedReading({ store, clock, id }: GaugeDeps): () => Promise<Record<string, Reading>> {
  let reading = Promise.resolve({});
  let freshUntil = Number.NEGATIVE_INFINITY;
  return () => {
    const start = clock.elapsed();
    if (start < freshUntil) return reading;
    freshUntil = Number.POSITIVE_INFINITY;
    reading = readFleet(store, id).then(
      (fleet) => {
        freshUntil = start + Math.min(10 * (clock.elapsed() - start), longestReuseMs);
        return fleet;
      },
      () => {
        freshUntil = start;
        return {};
      },
    );
    return reading;
  };
}

/** If the store doesn't answer in time, the fleet's gauges are left out. Stale numbers would pass for health. */
export function gauges(deps: GaugeDeps): () => Promise<string> {
  const read = sharedReading(deps);
  return async () => {
    const fleet = within(deps.clock, limits.gaugesAnswerMs, read());
    const [readings] = await Promise.all([fleet, deps.store.health.check()]);
    return render({ ...serverReadings(deps, currentFaults(deps)), ...readings });
  };
}

import { median, ms, percentile, type Row, thousands } from '../row.ts';
import { type FleetRun, fewHosts, type StoreKind } from './fleet-run.ts';
import type { Floor } from './floor.ts';
import type { Cost } from './usage.ts';

export interface Measured {
  hosts: number;
  store: StoreKind;
  floor: Floor;
  run: FleetRun;
}

const settings = { sqlite: 'SQLite', postgres: 'two servers on PostgreSQL' };
/** Two medians of equal work differ by up to this much between runs. */
const noise = 1.25;

function described({ ms: wallMs, serverMs, agentsMs, databaseMs }: Cost): string {
  const database = databaseMs > 0 ? `, database ${ms(databaseMs)}` : '';
  return `${ms(wallMs)} (CPU: server ${ms(serverMs)}, clients ${ms(agentsMs)}${database})`;
}

function within(name: string, cost: Cost, times: number, what: string, floor: Cost): Row {
  const ratio = cost.ms / floor.ms;
  const goal = `within ${times} times (${ratio.toFixed(1)})`;
  return { name, figure: described(cost), beside: `${what}: ${described(floor)}`, goal, met: ratio <= times };
}

function memoryRow(name: string, mb: number, floor: Floor): Row {
  const ratio = mb / floor.peakMb;
  const goal = `within 2.5 times (${ratio.toFixed(1)}), and under 1 GB`;
  return {
    name,
    figure: `${thousands(mb)} MB`,
    beside: `floor: ${thousands(floor.peakMb)} MB (${thousands(floor.peakMbAfterLarge)} MB after one large message each)`,
    goal,
    met: ratio <= 2.5 && mb < 1024,
  };
}

function pageRow({ pageLatencies }: FleetRun): Row {
  const all = [...pageLatencies.values()].flat();
  const p99 = percentile(all, 0.99);
  return {
    name: 'a page of hosts meanwhile, p99',
    figure: `${ms(p99)} (median ${ms(median(all))}, ${all.length} pages)`,
    beside: [...pageLatencies].map(([what, each]) => `${what} ${ms(percentile(each, 0.99))}`).join(', '),
    goal: 'under 250 ms',
    met: p99 < 250,
  };
}

export function rowsOf({ hosts, store, floor, run }: Measured): Row[] {
  const trip = 'floor round trip';
  const rows: Row[] = [
    memoryRow('peak server memory, shared policy', run.sharedPeakMb, floor),
    memoryRow('peak server memory, whole run', run.peakMb, floor),
    within('apply, one shared file', run.shared.apply, 8, trip, floor.roundTrip),
    within('apply, a template per host', run.perHost.apply, 15, trip, floor.roundTrip),
    {
      name: 'rollout of one shared file, a canary and four batches',
      figure: described(run.inSteps.apply),
      beside: `at once: ${described(run.shared.apply)}`,
    },
    within('a run on all, to the last stored result', run.command, 10, trip, floor.roundTrip),
    within(`gate over ${thousands(hosts / 2)}`, run.gateOfHalf, 10, `${trip} of half`, floor.roundTripOfHalf),
    {
      name: `gate over ${fewHosts}`,
      figure: described(run.gateOfFew),
      goal: 'under 1 s',
      met: run.gateOfFew.ms < 1000,
    },
    { name: 'gate over all, one shared file', figure: described(run.shared.gate) },
    { name: 'gate over all, a template per host', figure: described(run.perHost.gate) },
    within('all back after a restart', run.restart, 1.5, 'floor connects', floor.connect),
    pageRow(run),
    within('a fact changes, all hosts blocked', run.allBlocked, noise, `${fewHosts} blocked`, run.fewBlocked),
    { name: 'enrol all, and apply 50 resources on each', figure: described(run.join) },
    { name: 'idle server', figure: `${((100 * run.idle.serverMs) / run.idle.ms).toFixed(1)}% of a core` },
  ];
  return rows.map((row) => ({ ...row, name: `${thousands(hosts)} agents, ${settings[store]}: ${row.name}` }));
}

export function growthRows(small: Measured, large: Measured): Row[] {
  const times = large.hosts / small.hosts;
  const figures: Record<string, (run: FleetRun) => number> = {
    'peak server memory': (run) => run.peakMb,
    'apply, one shared file': (run) => run.shared.apply.ms,
    'apply, a template per host': (run) => run.perHost.apply.ms,
    rollout: (run) => run.inSteps.apply.ms,
    'gate over half': (run) => run.gateOfHalf.ms,
    'a run on all': (run) => run.command.ms,
    restart: (run) => run.restart.ms,
  };
  const floorGrowth = large.floor.roundTrip.ms / small.floor.roundTrip.ms;
  return Object.entries(figures).map(([what, figureOf]) => {
    const growth = figureOf(large.run) / figureOf(small.run);
    return {
      name: `${thousands(small.hosts)} to ${thousands(large.hosts)} agents, ${settings[large.store]}: ${what}`,
      figure: `${growth.toFixed(1)} times`,
      beside: `floor round trip: ${floorGrowth.toFixed(1)} times`,
      goal: `at most ${times} times`,
      met: growth <= times,
    };
  });
}

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { startPostgres } from '../../test/support/postgres.ts';
import type { Agents } from './agents.ts';
import { startRemote } from './remote-calls.ts';
import { ServerProcess } from './servers.ts';
import { type Change, type Setting, Trial } from './trial.ts';
import { type Cost, memoryMb, totalCost } from './usage.ts';

export type StoreKind = 'sqlite' | 'postgres';

export interface RunOptions {
  /** The folder with the bundles. */
  programs: string;
  hosts: number;
  store: StoreKind;
  repeats: number;
  /** A folder for CPU profiles of the servers and the generator. */
  profiles: string | undefined;
  onStep(name: string, figures: object): void;
}

export interface FleetRun {
  join: Cost;
  gateOfFew: Cost;
  gateOfHalf: Cost;
  shared: Change;
  inSteps: Change;
  perHost: Change;
  command: Cost;
  restart: Cost;
  idle: Cost;
  fewBlocked: Cost;
  allBlocked: Cost;
  /** Of the largest server: before any host has a policy of its own, and over the whole run. */
  sharedPeakMb: number;
  peakMb: number;
  pageLatencies: Map<string, number[]>;
}

export const fewHosts = 100;
const idleMs = 3000;

async function takeSteps(setting: Setting, { hosts, onStep }: RunOptions): Promise<FleetRun> {
  const trial = new Trial(setting);
  const peakMb = (): number => Math.max(...setting.servers.map((server) => server.peakMb));
  const step = async <Result extends object>(name: string, work: Promise<Result>): Promise<Result> => {
    const result = await work;
    onStep(name, { ...result, memoryMb: memoryMb(setting.servers[0].pid, 'VmRSS'), peakMb: peakMb() });
    return result;
  };
  const joins: Cost[] = [];
  const growTo = async (count: number): Promise<unknown> => joins.push(await step('join', trial.growTo(count)));
  try {
    await growTo(fewHosts);
    const gateOfFew = await step('gate', trial.gate());
    await growTo(hosts / 2);
    const gateOfHalf = await step('gate', trial.gate());
    await growTo(hosts);
    return {
      ...{ gateOfFew, gateOfHalf, join: totalCost(joins) },
      shared: await step('shared file', trial.change()),
      sharedPeakMb: peakMb(),
      inSteps: await step('rollout', trial.change({ inSteps: true })),
      perHost: await step('template', trial.change({ perHost: true })),
      command: await step('run', trial.run()),
      restart: await step('restart', trial.restart()),
      idle: await step('idle', trial.idle(idleMs)),
      fewBlocked: await step('few blocked', trial.factChange(fewHosts)),
      allBlocked: await step('all blocked', trial.factChange(hosts)),
      peakMb: peakMb(),
      pageLatencies: trial.pages.latencies,
    };
  } finally {
    trial.pages.close();
  }
}

/** One server on SQLite, or two on PostgreSQL, from an empty store through every step. */
export async function runFleet(options: RunOptions): Promise<FleetRun> {
  const { programs, store, repeats, profiles } = options;
  const profiled = (name: string): string[] => (profiles ? ['--cpu-prof', `--cpu-prof-dir=${profiles}/${name}`] : []);
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-bench-'));
  const postgres = store === 'postgres' ? await startPostgres({ flush: true }) : undefined;
  const database = await postgres?.createDatabase();
  const serverIn = (name: string): ServerProcess =>
    new ServerProcess(path.join(folder, name), database, profiled(name));
  const servers: Setting['servers'] = postgres ? [serverIn('server'), serverIn('second')] : [serverIn('server')];
  // One heap holds what a real fleet spreads over its hosts. A larger nursery keeps its collector off the cores.
  const agentFlags = ['--max-semi-space-size=64', ...profiled('agents')];
  const agents = startRemote<Agents>(path.join(programs, 'agents.cjs'), agentFlags);
  try {
    for (const server of servers) {
      if (server !== servers[0]) server.shareKeyOf(servers[0]);
      await server.start();
    }
    const sides = { servers: () => servers.map(({ pid }) => pid), agents: agents.pid, database: postgres?.pid() };
    const run = await takeSteps({ servers, agents, sides, repeats }, options);
    assert.deepEqual(
      servers.flatMap(({ errors }) => errors),
      [],
    );
    return run;
  } finally {
    await agents.stop();
    await Promise.all(servers.map((server) => server.stop()));
    await postgres?.remove();
    rmSync(folder, { recursive: true, force: true });
  }
}

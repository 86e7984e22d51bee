// What processes have used, from /proc.
import { readFileSync } from 'node:fs';
import { median } from '../row.ts';

/** Milliseconds: on the wall, and of each side's CPU. */
export interface Cost {
  ms: number;
  serverMs: number;
  agentsMs: number;
  databaseMs: number;
}

export interface Sides {
  servers(): number[];
  agents: number;
  /** The parent of the database's processes. */
  database?: number | undefined;
}

const msPerTick = 10;
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

function read(file: string): string {
  try {
    return readFileSync(`/proc/${file}`, 'utf8');
  } catch {
    return '';
  }
}

const childrenOf = (pid: number): number[] =>
  read(`${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);

/** All its threads, and its children whether they have ended or not. */
function cpuMs(pid: number): number {
  const ticks = read(`${pid}/stat`).split(') ')[1]?.split(' ').slice(11, 15) ?? [];
  return sum(ticks.map(Number)) * msPerTick + sum(childrenOf(pid).map(cpuMs));
}

/** Resident megabytes, with its children's: now, or the sum of the most that each has had. */
export function memoryMb(pid: number, field: 'VmRSS' | 'VmHWM'): number {
  const own = Number(new RegExp(`${field}:\\s+(\\d+)`).exec(read(`${pid}/status`))?.[1]) / 1024;
  return own + sum(childrenOf(pid).map((child) => memoryMb(child, field) || 0));
}

export function openFileLimit(): number {
  return Number(/Max open files\s+(\d+)/.exec(read('self/limits'))?.[1] ?? Number.POSITIVE_INFINITY);
}

export function loopbackPorts(): number {
  const [first = 0, last = 0] = read('sys/net/ipv4/ip_local_port_range').split(/\s+/).map(Number);
  return last - first + 1;
}

export async function costOf(sides: Sides, work: () => Promise<unknown>): Promise<Cost> {
  const used = (): Cost => ({
    serverMs: sum(sides.servers().map(cpuMs)),
    agentsMs: cpuMs(sides.agents),
    databaseMs: sides.database ? cpuMs(sides.database) : 0,
    ms: performance.now(),
  });
  const before = used();
  await work();
  const after = used();
  return costFrom((key) => after[key] - before[key]);
}

export function costFrom(part: (key: keyof Cost) => number): Cost {
  return { ms: part('ms'), serverMs: part('serverMs'), agentsMs: part('agentsMs'), databaseMs: part('databaseMs') };
}

export const medianCost = (costs: Cost[]): Cost => costFrom((key) => median(costs.map((cost) => cost[key])));

export const totalCost = (costs: Cost[]): Cost => costFrom((key) => sum(costs.map((cost) => cost[key])));

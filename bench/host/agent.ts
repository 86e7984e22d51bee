// A running agent: its full check, its repair of a hand edit, and what it costs when idle.
import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { readdirSync, readFileSync, watch } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { askRunningAgent } from '@trueup/agent/control/control-socket';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { median, ms, percentile, type Row, type Settings, thousands } from '../row.ts';
import { type RunningHost, withRunningHost } from './running-host.ts';
import { checkFiles, isAsDeclared, type ManagedFile, tamperWith } from './workload.ts';

const repairPatienceMs = 30_000;
/** The agent's timer for its full check. Each check's cost is spread over it. */
const fullCheckPeriodMs = 600_000;

async function wallMs(work: () => unknown): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

async function checkEverything({ stateDir }: RunningHost): Promise<void> {
  const status = await askRunningAgent(stateDir, { command: 'check' });
  assert.deepEqual(status?.operations, []);
}

async function fullCheck(host: RunningHost, runs: number): Promise<Row> {
  const [checks, loops]: [number[], number[]] = [[], []];
  while (checks.length < 3 * runs) {
    checks.push(await wallMs(() => checkEverything(host)));
    loops.push(await wallMs(() => host.files.map((file) => hash('sha256', readFileSync(file.path)))));
  }
  const ratio = median(checks) / median(loops);
  return {
    name: `full check of ${thousands(host.files.length)} files`,
    figure: ms(median(checks)),
    beside: `reading and hashing them: ${ms(median(loops))}`,
    goal: `within 3 times (${ratio.toFixed(1)})`,
    met: ratio <= 3,
  };
}

/** From before the edit until the right content stands under the file's name. */
function repairMs(file: ManagedFile): Promise<number> {
  return new Promise((resolve, reject) => {
    const watcher = watch(
      path.dirname(file.path),
      () => isAsDeclared(file) && end(resolve, performance.now() - started),
    );
    const timer = setTimeout(() => end(reject, new Error(`${file.path} was not repaired.`)), repairPatienceMs);
    function end<Value>(settle: (value: Value) => void, value: Value): void {
      watcher.close();
      clearTimeout(timer);
      settle(value);
    }
    const started = performance.now();
    tamperWith(file);
  });
}

async function repairs({ files }: RunningHost, edits: number): Promise<Row> {
  const times: number[] = [];
  for (const file of files.filter((_, index) => index % Math.floor(files.length / edits) === 0)) {
    times.push(await repairMs(file));
    await delay(20);
  }
  checkFiles(files, 'The agent');
  const p99 = percentile(times, 0.99);
  return {
    name: `hand edit to repair among ${thousands(files.length)} files, p99 of ${times.length}`,
    figure: ms(p99),
    beside: `median ${ms(median(times))}, worst ${ms(Math.max(...times))}`,
    goal: 'under 100 ms',
    met: p99 < 100,
  };
}

function residentMb(pid: number): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** Of all its threads, to the nanosecond, and of the children that it has waited for, to the clock tick. */
function usedCpuMs(pid: number): number {
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  const threads = readdirSync(`/proc/${pid}/task`).map((id) => Number.parseInt(read(`task/${id}/schedstat`), 10) / 1e6);
  const childTicks = read('stat').split(') ')[1]?.split(' ').slice(13, 15) ?? [];
  return [...threads, ...childTicks.map((ticks) => Number(ticks) * 10)].reduce((sum, each) => sum + each, 0);
}

async function idling(host: RunningHost, settleMs: number, watchMs: number): Promise<Row[]> {
  const url = host.server.url.replace(/^http/, 'ws') + agentPaths.connect;
  const client = [process.execPath, path.join(import.meta.dirname, 'bare-client.cjs'), url, host.server.ca];
  const pids = [host.agentPid, await host.start(client, 'open')];
  await delay(settleMs);
  const before = pids.map(usedCpuMs);
  await delay(watchMs);
  const [idle = 0, bareIdle = 0] = pids.map((pid, at) => (100 * (usedCpuMs(pid) - (before[at] ?? 0))) / watchMs);
  const [memory = 0, bareMemory = 0] = pids.map(residentMb);
  const beforeCheck = usedCpuMs(host.agentPid);
  await checkEverything(host);
  const share = idle + (100 * (usedCpuMs(host.agentPid) - beforeCheck)) / fullCheckPeriodMs;
  const name = `idle with ${thousands(host.files.length)} files`;
  return [
    {
      name: `${name}: resident memory`,
      figure: `${memory.toFixed(1)} MB`,
      beside: `a bare TLS WebSocket client: ${bareMemory.toFixed(1)} MB`,
      goal: `within 1.4 times (${(memory / bareMemory).toFixed(2)})`,
      met: memory <= 1.4 * bareMemory,
    },
    {
      name: `${name}: share of a core, full checks included`,
      figure: `${share.toFixed(3)}%`,
      beside: `the bare client: ${bareIdle.toFixed(3)}%`,
      goal: 'under 0.1%',
      met: share < 0.1,
    },
  ];
}

export async function benchmarkAgent({ runs, quick }: Settings): Promise<Row[]> {
  const busy = await withRunningHost(quick ? 500 : 10_000, async (host) => [
    await fullCheck(host, runs),
    await repairs(host, quick ? 20 : 500),
  ]);
  const [settleMs, watchMs] = quick ? [1000, 1000] : [40_000, 60_000];
  return [...busy, ...(await withRunningHost(1000, (host) => idling(host, settleMs, watchMs)))];
}

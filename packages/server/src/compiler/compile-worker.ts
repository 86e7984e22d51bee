// The entry point of the compile worker, a child process of the server. Its main thread compiles nothing. So it can
// always say what the compiling thread is busy with, and it sees the server end, whatever a template is doing.
import { writeFileSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { stopSignals, type WorkerReport } from './messages.ts';
import { Progress } from './progress.ts';

const progress = new Progress();

/** `process.exit` would wait for the compiling thread. */
function end(): void {
  process.kill(process.pid, 'SIGKILL');
}

function report(fate?: string): void {
  const message: WorkerReport = { changes: progress.changes(), work: progress.work(), ...(fate && { fate }) };
  process.send?.(message, (error: Error | null) => error && end());
}

function tellKernel(setting: string, value: number): void {
  try {
    writeFileSync(`/proc/self/${setting}`, String(value));
  } catch {
    // A sandbox may forbid it, and compiling works without.
  }
}

function startThread(heapBytes: number): Worker {
  const options = { workerData: progress.memory, resourceLimits: { maxOldGenerationSizeMb: heapBytes / 2 ** 20 } };
  if (!import.meta.url.endsWith('.ts')) return new Worker(new URL('./compile-thread.js', import.meta.url), options);
  // Tests and benchmarks run the sources, and a thread doesn't inherit their loader.
  const entry = JSON.stringify(new URL('./compile-thread.ts', import.meta.url));
  const tsx = JSON.stringify(import.meta.resolve('tsx/esm/api'));
  const loader = `import(${tsx}).then(({ register }) => register()).then(() => import(${entry}));`;
  return new Worker(loader, { ...options, eval: true, execArgv: [] });
}

for (const signal of stopSignals) process.on(signal, () => {});
process.on('disconnect', end);
process.on('message', () => report());
if (!process.connected) end();

// When the machine runs out of memory, the kernel is to end this process and not the server.
tellKernel('oom_score_adj', 1000);
// A core dump would hold gigabytes, and the secrets that were rendered.
tellKernel('coredump_filter', 0);

startThread(Number(process.argv[2])).on('error', (error) =>
  report(codeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY' ? 'ran out of memory' : `failed: ${messageOf(error)}`),
);

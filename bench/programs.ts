// Runs the programs that are measured.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from '@trueup/agent/host/process/command';

export const repository = path.join(import.meta.dirname, '..');
export const trueup = path.join(repository, 'bin/trueup');

export const isInstalled = (program: string): boolean => findProgram(program) !== undefined;

/** The wall time of a whole process. It rejects unless the process succeeds. */
export async function timed(argv: string[], input = ''): Promise<{ ms: number; stdout: string }> {
  const started = performance.now();
  const [program = '', ...args] = argv;
  const running = promisify(execFile)(program, args, { cwd: repository, maxBuffer: 2 ** 28 });
  running.child.stdin?.on('error', () => {}).end(input);
  const { stdout } = await running;
  return { ms: performance.now() - started, stdout };
}

/** This process's own CPU time, on which other load has little effect. */
export async function cpuMs(work: () => unknown): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

export async function inTemporaryFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-bench-'));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { codeOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { reasonOf } from '../system-error.ts';
import type { Command, CommandResult } from './command.ts';
import { watchdog } from './watchdog.ts';

/** Keeps the head and the tail of a stream, in bounded memory. */
class BoundedOutput {
  readonly #half: number;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #headBytes = 0;
  #tailBytes = 0;
  #totalBytes = 0;

  constructor(limit: number) {
    this.#half = Math.ceil(limit / 2);
  }

  get truncated(): boolean {
    return this.#totalBytes > 2 * this.#half;
  }

  get totalBytes(): number {
    return this.#totalBytes;
  }

  add(chunk: Buffer): void {
    this.#totalBytes += chunk.length;
    const forHead = Math.min(chunk.length, this.#half - this.#headBytes);
    if (forHead > 0) this.#head.push(chunk.subarray(0, forHead));
    this.#headBytes += forHead;
    if (forHead === chunk.length) return;
    this.#tail.push(chunk.subarray(forHead));
    this.#tailBytes += chunk.length - forHead;
    if (this.#tailBytes < 2 * this.#half) return;
    this.#tail.push(Buffer.concat(this.#tail.splice(0)).subarray(-this.#half));
    this.#tailBytes = this.#half;
  }

  text(): string {
    if (!this.truncated) return Buffer.concat([...this.#head, ...this.#tail]).toString();
    const tail = Buffer.concat(this.#tail).subarray(-this.#half);
    return `${Buffer.concat(this.#head)}\n[${this.#totalBytes - 2 * this.#half} bytes left out]\n${tail}`;
  }
}

export function notStarted(status: number, reason: string): CommandResult {
  return { status, signal: null, timedOut: false, stdout: '', stderr: `${reason}\n`, truncated: false };
}

function cannotStart(program: string, error: unknown): CommandResult {
  if (codeOf(error) === 'ENOENT') return notStarted(127, `${program}: command not found`);
  return notStarted(126, `${program}: ${reasonOf(error)}`);
}

function start({ argv: [program = '', ...args], cwd, env, input, descriptors }: Command): ChildProcess {
  const stdio: (number | 'pipe' | 'ignore')[] = [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'];
  for (const [theirs, ours] of descriptors ?? []) {
    while (stdio.length < theirs) stdio.push('ignore');
    stdio[theirs] = ours;
  }
  return spawn(program, args, { cwd, env, stdio, detached: true });
}

export function signalGroup(leader: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-leader, signal);
  } catch {
    // The whole group has ended already.
  }
}

/** Waits for the leader. If it had to be stopped, nothing of its group is left running. */
function supervise(child: ChildProcess, leader: number, command: Command): Promise<{ timedOut: boolean }> {
  let timedOut = false;
  let killTimer: NodeJS.Timeout | undefined;
  const stop = (): void => {
    signalGroup(leader, 'SIGTERM');
    killTimer ??= setTimeout(() => signalGroup(leader, 'SIGKILL'), limits.commandKillGraceMs);
  };
  const expire = (): void => {
    timedOut = true;
    stop();
  };
  const timer = setTimeout(expire, Math.min(command.timeoutMs, 2 ** 31 - 1));
  command.signal?.addEventListener('abort', stop);
  return new Promise((resolve) => {
    child.once('exit', () => {
      if (killTimer) signalGroup(leader, 'SIGKILL');
      clearTimeout(timer);
      clearTimeout(killTimer);
      command.signal?.removeEventListener('abort', stop);
      resolve({ timedOut });
    });
  });
}

/** A daemon may hold the pipes for ever. They stay open and drained, so that it doesn't die of SIGPIPE. */
async function finishReading(child: ChildProcess, closed: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const graceOver = new Promise((resolve) => {
    timer = setTimeout(() => setImmediate(resolve), limits.commandOutputGraceMs);
  });
  await Promise.race([closed, graceOver]);
  clearTimeout(timer);
  child.stdin?.destroy();
  for (const stream of [child.stdout, child.stderr] as Socket[]) {
    if (!stream.destroyed) stream.removeAllListeners('data').resume().unref();
  }
}

/** Runs `argv` as it is, with exactly `env`, in a process group of its own. It never rejects. */
export async function runProcess(command: Command): Promise<CommandResult> {
  const program = command.argv[0] ?? '';
  if (command.signal?.aborted) return notStarted(126, `${program}: not started, because the agent is stopping`);
  let child: ChildProcess;
  try {
    watchdog.wake();
    child = start(command);
  } catch (error) {
    return cannotStart(program, error);
  }
  const failed = new Promise((resolve) => child.on('error', resolve));
  if (child.pid === undefined) return cannotStart(program, await failed);
  const unwatch = watchdog.watch(child.pid, command.timeoutMs);
  command.onStart?.(child.pid);

  const stdout = new BoundedOutput(command.outputBytes ?? limits.commandOutputBytes);
  const stderr = new BoundedOutput(command.outputBytes ?? limits.commandOutputBytes);
  child.stdout?.on('data', (chunk: Buffer) => stdout.add(chunk)).on('error', () => {});
  child.stderr?.on('data', (chunk: Buffer) => stderr.add(chunk)).on('error', () => {});
  // A command may end without reading its input.
  child.stdin?.on('error', () => {}).end(command.input);
  const closed = new Promise((resolve) => child.once('close', resolve));

  const { timedOut } = await supervise(child, child.pid, command).finally(unwatch);
  const stopped = command.signal?.aborted;
  await finishReading(child, closed);
  const truncated = stdout.truncated || stderr.truncated;
  return {
    status: child.exitCode,
    signal: child.signalCode,
    timedOut,
    ...(stopped && { stopped }),
    stdout: stdout.text(),
    stderr: stderr.text(),
    truncated,
    ...(truncated && { printedBytes: { stdout: stdout.totalBytes, stderr: stderr.totalBytes } }),
  };
}

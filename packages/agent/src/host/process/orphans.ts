// A process may outlive the agent that started it. A pid file in the state folder lets the next agent wait for that
// orphan, where it would start a second one. The files need no flush: a crash that loses one ends its process too.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import { type Clock, sleep } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import type { Command, CommandResult, RunCommand } from './command.ts';
import { signalGroup } from './run-process.ts';

interface OrphanContext {
  stateDir: string;
  run: RunCommand;
  clock: Clock;
  signal: AbortSignal;
}

interface PidFile {
  pid: number;
  start: string;
  /** In milliseconds since boot. */
  deadline: number;
}

const pollMs = 100;

const folderIn = (stateDir: string): string => join(stateDir, 'running');
const sinceBoot = (): number => uptime() * 1000;

function orNothing<Result>(attempt: () => Result): Result | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}

/** Tells a process from a later one with its id. Undefined once it has ended. */
function startOf(pid: number): string | undefined {
  const stat = orNothing(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  if (!fields || fields[0] === 'Z') return undefined;
  return `${orNothing(() => readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim())} ${fields[19]}`;
}

/** Runs the command so that `awaitOrphans` finds it under this name. */
export async function runTracked(
  { stateDir, run }: OrphanContext,
  name: string,
  command: Command,
): Promise<CommandResult> {
  let path: string | undefined;
  const writePidFile = (pid: number): void => {
    const start = startOf(pid);
    if (start === undefined) return;
    mkdirSync(folderIn(stateDir), { recursive: true, mode: 0o700 });
    path = join(folderIn(stateDir), `${sha256(name)}-${pid}`);
    writeFileSync(path, JSON.stringify({ pid, start, deadline: sinceBoot() + command.timeoutMs } satisfies PidFile));
  };
  // It is running by then, so a full disk must not fail it.
  const result = await run({ ...command, onStart: (pid) => orNothing(() => writePidFile(pid)) });
  if (path) rmSync(path, { force: true });
  return result;
}

/** Waits for what an earlier agent started under this name, and kills it at its timeout. True if there was any. */
export async function awaitOrphans({ stateDir, clock, signal }: OrphanContext, name: string): Promise<boolean> {
  const folder = folderIn(stateDir);
  const files = (orNothing(() => readdirSync(folder)) ?? []).filter((file) => file.startsWith(sha256(name)));
  for (const path of files.map((file) => join(folder, file))) {
    const orphan = orNothing((): PidFile => JSON.parse(readFileSync(path, 'utf8')));
    while (orphan?.start && startOf(orphan.pid) === orphan.start) {
      signal.throwIfAborted();
      if (sinceBoot() > orphan.deadline) signalGroup(orphan.pid, 'SIGKILL');
      await sleep(clock, pollMs, signal);
    }
    rmSync(path, { force: true });
  }
  return files.length > 0;
}

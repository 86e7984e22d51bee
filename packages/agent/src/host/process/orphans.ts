// A process may outlive the agent that started it. A pid file in the state folder lets the next agent wait for that
// orphan, where it would start a second one. The files need no flush: a crash that loses one ends its process too.
// While no agent runs, `watchdog.ts` keeps its timeout.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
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

interface PidFile<Note = unknown> {
  pid: number;
  start: string;
  /** In milliseconds since boot. */
  deadline: number;
  startedAt?: number;
  /** What the engine wants the next agent to know about it. */
  note?: Note;
}

/** A process that an earlier agent left running. */
export interface Orphan<Note> {
  pid: number;
  note: Note;
  ageMs: number;
  /** Also kills it, once it has passed its timeout. */
  poll(): 'running' | 'ended' | 'timed-out';
  signal(signal: NodeJS.Signals): void;
}

/** The pid files of `runTracked`. A failure to write one is ignored, since its process is running by then. */
export interface PidFiles<Note> {
  annotate(pid: number, note: Note): void;
  /** `awaitOrphans` no longer waits for it. */
  release(pid: number): void;
  /** Those that have a note and still run. */
  orphans(): Orphan<Note>[];
}

const pollMs = 100;

const folderIn = (stateDir: string): string => join(stateDir, 'running');
const releasedName = (pid: number): string => `released-${pid}`;
const filesIn = (folder: string): string[] => orNothing(() => readdirSync(folder)) ?? [];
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

const readPidFile = <Note>(path: string): PidFile<Note> | undefined =>
  orNothing(() => JSON.parse(readFileSync(path, 'utf8')));

const isRunning = (file: PidFile | undefined): file is PidFile => !!file?.start && startOf(file.pid) === file.start;

/** Runs the command so that `awaitOrphans` finds it under this name. */
export async function runTracked(
  { stateDir, run }: OrphanContext,
  name: string,
  command: Command,
): Promise<CommandResult> {
  let tracked: { file: PidFile; path: string } | undefined;
  const writePidFile = (pid: number): void => {
    const start = startOf(pid);
    if (start === undefined) return;
    mkdirSync(folderIn(stateDir), { recursive: true, mode: 0o700 });
    const path = join(folderIn(stateDir), `${sha256(name)}-${pid}`);
    const startedAt = sinceBoot();
    tracked = { path, file: { pid, start, startedAt, deadline: startedAt + command.timeoutMs } };
    writeFileSync(path, JSON.stringify(tracked.file));
  };
  try {
    // It is running by then, so a full disk must not fail it.
    return await run({ ...command, onStart: (pid) => orNothing(() => writePidFile(pid)) });
  } finally {
    // An agent that stops leaves the file of a command that runs on.
    if (tracked && startOf(tracked.file.pid) !== tracked.file.start) {
      const released = join(folderIn(stateDir), releasedName(tracked.file.pid));
      for (const path of [tracked.path, released]) rmSync(path, { force: true });
    }
  }
}

/** Waits for what an earlier agent started under this name, and kills it at its timeout. True if there was any. */
export async function awaitOrphans({ stateDir, clock, signal }: OrphanContext, name: string): Promise<boolean> {
  const folder = folderIn(stateDir);
  const files = filesIn(folder).filter((file) => file.startsWith(sha256(name)));
  for (const path of files.map((file) => join(folder, file))) {
    const orphan = readPidFile(path);
    while (isRunning(orphan)) {
      signal.throwIfAborted();
      if (sinceBoot() > orphan.deadline) signalGroup(orphan.pid, 'SIGKILL');
      await sleep(clock, pollMs, signal);
    }
    rmSync(path, { force: true });
  }
  return files.length > 0;
}

export function pidFilesIn<Note>(stateDir: string): PidFiles<Note> {
  const folder = folderIn(stateDir);
  /** A file that an ended process left may have the same number. */
  const change = (pid: number, edit: (path: string, file: PidFile) => void): void => {
    for (const name of filesIn(folder).filter((each) => each.endsWith(`-${pid}`))) {
      const file = readPidFile(join(folder, name));
      if (isRunning(file)) orNothing(() => edit(join(folder, name), file));
    }
  };
  // The file of one that wasn't released stays, because it tells `awaitOrphans` that the command ran on.
  const forget = (pid: number): void => orNothing(() => rmSync(join(folder, releasedName(pid)), { force: true }));

  function orphanOf(file: PidFile, note: Note): Orphan<Note> {
    const { pid, deadline, startedAt = sinceBoot() } = file;
    const signal = (name: NodeJS.Signals): void => signalGroup(pid, name);
    const poll: Orphan<Note>['poll'] = () => {
      const isOverdue = sinceBoot() > deadline;
      if (isRunning(file)) {
        if (isOverdue) signal('SIGKILL');
        return 'running';
      }
      forget(pid);
      return isOverdue ? 'timed-out' : 'ended';
    };
    return { pid, note, ageMs: sinceBoot() - startedAt, poll, signal };
  }

  return {
    annotate: (pid, note) =>
      change(pid, (path, file) => {
        writeFileSync(join(folder, 'next'), JSON.stringify({ ...file, note }));
        renameSync(join(folder, 'next'), path);
      }),
    release: (pid) => change(pid, (path) => renameSync(path, join(folder, releasedName(pid)))),
    orphans: () =>
      filesIn(folder).flatMap((name) => {
        const file = name === 'next' ? undefined : readPidFile<Note>(join(folder, name));
        if (!file?.note) return [];
        if (startOf(file.pid) === file.start) return orphanOf(file, file.note);
        forget(file.pid);
        return [];
      }),
  };
}

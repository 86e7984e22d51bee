// A system call on a file system whose server is away waits until the server is back, and the agent makes its file calls
// on its only thread. So before it enters such a mount, a child process tries first, with a deadline. A mount that
// doesn't answer is then refused at once, and is asked again in the background until it does.
import { spawnSync } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isServed, type LiveMount, readMountTable } from '../mount-table.ts';
import { standardPath } from '../process/command.ts';
import { runProcess } from '../process/run-process.ts';

/** How long the table of mounts, and an answer, are taken to hold. */
const freshMs = 1000;

/** By mount point. */
let remote = new Map<string, LiveMount>();
let readAt = Number.NEGATIVE_INFINITY;
const answered = new Set<LiveMount>();
const silent = new Set<string>();

const keyOf = ({ number, target }: LiveMount): string => `${number} ${target}`;

function remoteMounts(): Map<string, LiveMount> {
  if (performance.now() - readAt < freshMs) return remote;
  const topmost = [...readMountTable().values()].flatMap((layers) => layers.slice(-1));
  // Nothing works without the root file system, so there is no point in asking it.
  const served = topmost.filter(({ fstype, target }) => isServed(fstype) && target !== '/');
  remote = new Map(served.map((mount) => [mount.target, mount]));
  readAt = performance.now();
  answered.clear();
  return remote;
}

/** No cache answers statfs. `timeout` kills itself too, so nobody waits for a `stat` that even SIGKILL can't end. */
const probeArguments = ({ target }: LiveMount): string[] => [
  ...['--signal=KILL', `${limits.remoteMountMs / 1000}`],
  ...['stat', '--file-system', '--', target],
];

/** An error is an answer too: the caller's own call will get it, and won't wait. uutils' `timeout` exits with a status. */
const passedDeadline = ({ signal, status }: { signal: string | null; status: number | null }): boolean =>
  signal !== null || status === 124 || status === 137;

const env = { PATH: standardPath };

async function awaitAnswer(mount: LiveMount): Promise<void> {
  const argv = ['timeout', ...probeArguments(mount)];
  const isStillMounted = (): boolean => remoteMounts().get(mount.target)?.number === mount.number;
  // A probe keeps the mount busy, so the pauses are also when it can be unmounted.
  do await delay(limits.remoteMountMs, undefined, { ref: false });
  while (isStillMounted() && passedDeadline(await runProcess({ argv, env, cwd: '/', timeoutMs: limits.fileToolMs })));
  silent.delete(keyOf(mount));
}

function answers(mount: LiveMount): boolean {
  if (answered.has(mount)) return true;
  if (silent.has(keyOf(mount))) return false;
  if (!passedDeadline(spawnSync('timeout', probeArguments(mount), { env, cwd: '/', stdio: 'ignore' }))) {
    answered.add(mount);
    // Else a probe that was slow would be due again at once.
    readAt = performance.now();
    return true;
  }
  silent.add(keyOf(mount));
  void awaitAnswer(mount);
  return false;
}

/** For a caller that walks a real path one name at a time. It throws if this is the mount point of a silent server. */
export function requireAnswerAt(realPath: string): void {
  const mount = remoteMounts().get(realPath);
  if (!mount || answers(mount)) return;
  throw new TrueupError('mount-silent', `${mount.source} (${mount.fstype}) at ${mount.target} is not answering.`);
}

/** The same for a whole path. It doesn't follow links. */
export function requireAnswerAlong(realPath: string): void {
  for (const target of remoteMounts().keys()) {
    if (realPath.startsWith(target) && (realPath[target.length] ?? '/') === '/') requireAnswerAt(target);
  }
}

import { existsSync } from 'node:fs';
import { limits } from '@trueup/shared/limits';
import { lookUpAccounts, type User } from './accounts.ts';
import { notStarted, runProcess } from './run-process.ts';

export interface Command {
  /** The program and its arguments. No shell is involved. */
  argv: readonly string[];
  /** Added to a fixed environment: a standard PATH, the C.UTF-8 locale and, under --root, TRUEUP_ROOT. */
  env?: Record<string, string>;
  /** A real path. Default: the root. */
  cwd?: string;
  user?: string;
  input?: string | Uint8Array;
  /** The whole process group is killed when it passes. */
  timeoutMs: number;
  /** Per stream. Past it, the head and the tail are kept. */
  outputBytes?: number;
  /** Run it outside the agent's own unit, so that it outlives a restart of the agent. */
  outlive?: boolean;
  /** Node gives a child sockets for its output, and a script's `> /dev/stderr` can't open those. */
  realPipes?: boolean;
  /** Stops the process group, as a timeout does. */
  signal?: AbortSignal;
  /** Open files to pass on: the command's descriptor number, and the agent's. */
  descriptors?: ReadonlyMap<number, number>;
  /** Told the id of the process, which leads its group. */
  onStart?(pid: number): void;
}

export interface CommandResult {
  /** Null if a signal ended it. 127 if the program is missing. */
  status: number | null;
  signal: string | null;
  timedOut: boolean;
  stdout: string;
  stderr: string;
  /** Some output was dropped. */
  truncated: boolean;
}

export type RunCommand = (command: Command) => Promise<CommandResult>;

const standardFolders = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];
export const standardPath = standardFolders.join(':');

/** The path of a system tool, if the machine has it. */
export function findProgram(name: string): string | undefined {
  return standardFolders.map((folder) => `${folder}/${name}`).find((path) => existsSync(path));
}

// Each stream goes through a `cat` that is no child of the command. If the agent goes, a second one drains the pipe.
const relayScript = `relay() { { /bin/cat || exec /bin/cat >/dev/null; } 2>/dev/null <&0 & }
exec 3> >(relay); wait $!; exec 4> >(relay >&2 3>&-); wait $!
exec -- "$@" >&3 2>&4 3>&- 4>&-`;

function throughRelay(): string[] {
  const bash = findProgram('bash');
  return bash ? [bash, '--norc', '-p', '-c', relayScript, 'trueup'] : [];
}

function asUser({ uid, gid }: User): string[] {
  if (uid === process.geteuid?.()) return [];
  return [findProgram('setpriv') ?? 'setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--init-groups', '--'];
}

async function inOwnScope(): Promise<string[]> {
  const isService = process.env.INVOCATION_ID && process.geteuid?.() === 0 && existsSync('/run/systemd/system');
  const systemdRun = isService && findProgram('systemd-run');
  if (!systemdRun) return [];
  // Versions that have this option may otherwise expand `$NAME` in the arguments.
  const { stdout } = await runProcess({ argv: [systemdRun, '--help'], timeoutMs: limits.fileToolMs });
  const verbatim = stdout.includes('--expand-environment') ? ['--expand-environment=no'] : [];
  return [systemdRun, '--scope', '--quiet', '--collect', '--description=A command of Trueup', ...verbatim, '--'];
}

function fixedEnvironment(root: string, user: User | undefined): Record<string, string> {
  const name = user?.name ?? process.env.USER ?? (process.geteuid?.() === 0 ? 'root' : undefined);
  return {
    PATH: standardPath,
    LC_ALL: 'C.UTF-8',
    HOME: user?.home ?? process.env.HOME ?? '/root',
    ...(name && { USER: name, LOGNAME: name }),
    ...(root !== '/' && { TRUEUP_ROOT: root }),
  };
}

/**
 * A command that can't be started gives status 126 or 127, with the reason on stderr. `signal` stops all commands
 * but those that are to outlive the agent.
 */
export function createRunCommand({ root, signal }: { root: string; signal?: AbortSignal }): RunCommand {
  let scope: Promise<string[]> | undefined;

  const run: RunCommand = async (command) => {
    const cwd = command.cwd ?? root;
    if (!existsSync(cwd)) return notStarted(126, `The working folder ${cwd} doesn't exist.`);
    let user: User | undefined;
    if (command.user !== undefined) {
      user = (await lookUpAccounts({ root: '/', run }, { users: [command.user] })).user(command.user);
      if (!user) return notStarted(126, `There is no user "${command.user}".`);
    }
    if (command.outlive) scope ??= root === '/' ? inOwnScope() : Promise.resolve([]);
    const argv = [
      ...((command.outlive && (await scope)) || []),
      ...(command.outlive || command.realPipes ? throughRelay() : []),
      ...(user ? asUser(user) : []),
      ...command.argv,
    ];
    const env = { ...fixedEnvironment(root, user), ...command.env };
    return runProcess({ signal: command.outlive ? undefined : signal, ...command, argv, cwd, env });
  };
  return run;
}

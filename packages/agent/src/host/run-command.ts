// host/ is how the agent touches its machine, and knows nothing of resources. `process/` starts and supervises
// programs, `files/` reads and writes files safely, and `accounts/` looks up users and groups. This file builds on all
// three: it runs a command as a given user, in a fixed environment and, if asked, so that it outlives the agent.
import { existsSync } from 'node:fs';
import { limits } from '@trueup/shared/limits';
import { inOwnDomain } from '@trueup/shared/selinux-domain';
import { lookUpAccounts, type User } from './accounts/accounts.ts';
import { proxyEnvironment } from './host-proxy.ts';
import { findProgram, type RunCommand, standardPath } from './process/command.ts';
import { notStarted, runProcess } from './process/run-process.ts';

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
      ...inOwnDomain(command.argv),
    ];
    const env = {
      ...fixedEnvironment(root, user),
      ...proxyEnvironment(command.env, command.keptProxyOnly),
      ...command.env,
    };
    return runProcess({ signal: command.outlive ? undefined : signal, ...command, argv, cwd, env });
  };
  return run;
}

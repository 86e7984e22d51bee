// A command's timeout is a timer in the agent, and ends with the agent. So one small shell stands by. It is told what is
// running, and does nothing until its input closes, which the kernel sees to however the agent ends. It then stops each
// command that passes its timeout, as the agent would have, and ends with the last of them.
import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { uptime } from 'node:os';
import type { Cancel } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { standardPath } from './command.ts';

// Each line lists all commands, as PID:DEADLINE in seconds since boot. A process is known by its start, the 22nd field
// of its `stat`, because its number may be used again.
const script = `while read -r line; do commands=$line; done
start_of() { read -r stat <"/proc/$1/stat" && set -- \${stat##*) } && [ "$1" != Z ] && start=\${20}; }
follow() {
  start_of "$1" || return
  first=$start
  while start_of "$1" && [ "$start" = "$first" ]; do
    read -r now _ </proc/uptime
    if [ "\${now%.*}" -ge "$2" ]; then
      kill -s TERM -- "-$1"; sleep ${Math.ceil(limits.commandKillGraceMs / 1000)}; kill -s KILL -- "-$1"
      return
    fi
    sleep 1
  done
}
set -f
for each in $commands; do follow "\${each%:*}" "\${each#*:}" & done
wait`;

class Watchdog {
  readonly #commands = new Set<string>();
  #input: Socket | undefined;

  /** Call it before a command starts, so that the command is never without it. */
  wake(): void {
    if (this.#input) return;
    const child = spawn('/bin/sh', ['-c', script, 'trueup-watchdog'], {
      cwd: '/',
      env: { PATH: standardPath },
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    const input = child.stdin as Socket | undefined;
    const forget = (): void => {
      if (this.#input === input) this.#input = undefined;
    };
    child.on('error', forget).on('exit', forget).unref();
    this.#input = input?.on('error', () => {}).unref();
  }

  /** Watches the process group of this leader, until the result is called. */
  watch(leader: number, timeoutMs: number): Cancel {
    const entry = `${leader}:${Math.ceil(uptime() + Math.min(timeoutMs, 2 ** 31) / 1000)}`;
    this.#commands.add(entry);
    this.#tell();
    return () => {
      this.#commands.delete(entry);
      this.#tell();
    };
  }

  #tell(): void {
    this.#input?.write(`${[...this.#commands].join(' ')}\n`);
  }
}

/** It stands for the end of this process, so there is only one. */
export const watchdog = new Watchdog();

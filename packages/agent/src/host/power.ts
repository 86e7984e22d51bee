import { existsSync, readFileSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { limits } from '@trueup/shared/limits';
import type { Host } from './files/managed-paths.ts';
import { describeFailure } from './process/command.ts';

/** What it takes to reboot a machine. It is passed in at the edge, so that no test can reach the real one. */
export interface Power {
  /** Whether some program, such as unattended-upgrades, is in the middle of a package transaction. */
  isBusy(): Promise<boolean>;
  /** Asks the system to reboot. It gives the reason if the system refuses. */
  reboot(): Promise<string | undefined>;
}

const packageLocks = [
  ...['/var/lib/dpkg/lock-frontend', '/var/lib/dpkg/lock'],
  ...['/var/lib/rpm/.rpm.lock', '/usr/lib/sysimage/rpm/.rpm.lock'],
];

function textOf(file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return undefined;
  }
}

/** A container shares the kernel's boot id with its host, so the start of process 1 is a part of it. --root has none. */
export function readBootId(root: string): string | undefined {
  if (root !== '/') return undefined;
  const kernel = textOf('/proc/sys/kernel/random/boot_id')?.trim();
  const init = textOf('/proc/1/stat') ?? '';
  // The start is the 22nd field. The second is a name, which may hold spaces.
  return kernel && `${kernel}-${init.slice(init.lastIndexOf(')') + 2).split(' ')[19] ?? 0}`;
}

/** Files are told by their inodes alone, since btrfs and overlayfs name another device in /proc/locks than in `stat`. */
export async function isAnyLocked(files: string[]): Promise<boolean> {
  const locks = await readFile('/proc/locks', 'utf8').catch(() => '');
  const locked = new Set([...locks.matchAll(/ WRITE +\S+ [0-9a-f]+:[0-9a-f]+:(\d+) /g)].map(([, inode]) => inode));
  const found = await Promise.all(files.map((file) => stat(file, { bigint: true }).catch(() => undefined)));
  return found.some((stats) => stats !== undefined && locked.has(String(stats.ino)));
}

/** There is none under --root, where nothing may reach the real machine. */
export function powerOf({ root, run }: Host): Power | undefined {
  if (root !== '/') return undefined;
  return {
    isBusy: () => isAnyLocked(packageLocks),
    async reboot() {
      const argv = existsSync('/run/systemd/system') ? ['systemctl', 'reboot'] : ['reboot'];
      const result = await run({ argv, timeoutMs: limits.systemToolMs });
      // The shutdown may end the very command that began it, so a signal is no refusal.
      return result.status ? describeFailure(`"${argv.join(' ')}"`, result) : undefined;
    },
  };
}

// Does the system say that it needs a reboot? Three signs are read, and none needs the network or a package manager's lock:
// the flag file that packages leave in /run, a kernel that was installed since the boot, and on rpm systems the rule of
// `dnf needs-restarting -r`. Each sign ends with a reboot, so whoever reboots on it can't get into a loop.
import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { release } from 'node:os';
import path from 'node:path';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type VersionOrder, versionOrders } from '@trueup/shared/package-versions';
import type { Host } from './files/managed-paths.ts';
import { findPackageDatabase } from './package-databases.ts';
import { describeFailure } from './process/command.ts';
import { cannot } from './system-error.ts';

/** `reason` is a sentence for people: why a reboot is required, or why that could not be found out. */
export type RebootRequired = { status: 'yes' | 'unknown'; reason: string } | { status: 'no' };

export interface Boot {
  /** The running kernel's release, as `uname -r` prints it. */
  kernel: string;
  /** In milliseconds since the epoch. */
  startedAt: number;
}

/** Debian and Ubuntu use the first, and SUSE the second. */
const flagFiles = ['/run/reboot-required', '/run/reboot-needed'];
/** While these and the package database stay as they are, so does the answer. */
export const rebootSigns = [...flagFiles, ...flagFiles.map((file) => `${file}.pkgs`), '/boot'];
const containerMarks = ['/run/systemd/container', '/run/.containerenv', '/.dockerenv'];
/** Those of dnf's needs-restarting plugin, to which files in `coreListFolder` add. */
const corePackages = [
  ...['kernel', 'kernel-core', 'kernel-rt', 'linux-firmware', 'microcode_ctl'],
  ...['glibc', 'systemd', 'dbus', 'dbus-broker', 'dbus-daemon'],
];
const coreListFolder = '/etc/dnf/plugins/needs-restarting.d';
const mostNames = 10;

/** Undefined if nothing is at that path under the root. Any other fault is an error, since it must not pass for "no". */
async function ifPresent<T>(root: string, file: string, read: (real: string) => Promise<T>): Promise<T | undefined> {
  try {
    return await read(path.join(root, file));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw cannot(`read ${file}`, error);
  }
}

const namesIn = async (root: string, folder: string): Promise<string[]> =>
  (await ifPresent(root, folder, (real) => readdir(real))) ?? [];

const wordsIn = async (root: string, file: string): Promise<string[]> =>
  (await ifPresent(root, file, (real) => readFile(real, 'utf8')))?.match(/\S+/g) ?? [];

function listOf(names: string[]): string {
  const all = [...new Set(names)].sort();
  return all.slice(0, mostNames).join(', ') + (all.length > mostNames ? ` and ${all.length - mostNames} more` : '');
}

/** It counts from the start of process 1, because in a container the kernel's own boot is that of the host. */
async function currentBoot(): Promise<Boot> {
  const [system, init] = await Promise.all([readFile('/proc/stat', 'utf8'), readFile('/proc/1/stat', 'utf8')]);
  const seconds = Number(/^btime (\d+)$/m.exec(system)?.[1]);
  // The 22nd field is in hundredths of a second. The second field is a name, which may hold spaces.
  const ticks = Number(init.slice(init.lastIndexOf(')') + 2).split(' ')[19]);
  if (Number.isNaN(seconds + ticks)) throw new Error("/proc doesn't say when the system was booted.");
  return { kernel: release(), startedAt: seconds * 1000 + ticks * 10 };
}

async function flagSign(root: string): Promise<string | undefined> {
  for (const file of flagFiles) {
    if (!(await ifPresent(root, file, (real) => stat(real)))) continue;
    const names = await wordsIn(root, `${file}.pkgs`).catch(() => []);
    return names.length > 0 ? `${file} was left by ${listOf(names)}.` : `${file} exists.`;
  }
  return undefined;
}

/**
 * A newer kernel that was there before the boot is no sign: the boot loader has passed it over, and would do so again.
 * Debian also ships some fixes under an unchanged release, so the running kernel's own image counts too.
 */
async function kernelSign(root: string, boot: Boot, order: VersionOrder): Promise<string | undefined> {
  const compare = versionOrders[order];
  if (containerMarks.some((mark) => existsSync(path.join(root, mark)))) return undefined;
  const images = (await namesIn(root, '/boot'))
    .flatMap(
      (name) =>
        /^vmlinu[xz]-(\d.*)$/
          .exec(name)
          ?.slice(1)
          .map((kernel) => ({ name, kernel })) ?? [],
    )
    .filter(({ name, kernel }) => !/\.(dpkg-\w+|old|bak)$/.test(name) && compare(kernel, boot.kernel) >= 0)
    .sort((a, b) => compare(b.kernel, a.kernel));
  for (const { name, kernel } of images) {
    const stats = await ifPresent(root, `/boot/${name}`, (real) => stat(real));
    // The time of modification is that of the package's build.
    if (!stats || (stats.birthtimeMs || stats.ctimeMs) <= boot.startedAt) continue;
    return kernel === boot.kernel
      ? `The running kernel, ${kernel}, was replaced since the boot.`
      : `Kernel ${kernel} is installed, and ${boot.kernel} is running.`;
  }
  return undefined;
}

/** rpm is asked directly, because the plugin is often not installed, and it loads every repository before it answers. */
async function corePackageSign({ root, run }: Host, database: string, boot: Boot): Promise<string | undefined> {
  const lists = (await namesIn(root, coreListFolder)).filter((name) => name.endsWith('.conf'));
  const added = await Promise.all(lists.map((name) => wordsIn(root, `${coreListFolder}/${name}`)));
  const query = ['--query', '--whatprovides', '--queryformat', '%{INSTALLTIME} %{NAME}\\n'];
  const argv = ['rpm', '--dbpath', path.dirname(database), ...query, '--', ...corePackages, ...added.flat()];
  const result = await run({ argv, timeoutMs: limits.systemToolMs });
  // The exit status counts the names that nothing provides, and is the same when the database can't be opened.
  if (result.status === null || result.status >= 126 || /^error:/m.test(result.stderr)) {
    throw new Error(describeFailure('rpm', { ...result, stdout: '' }));
  }
  const newer = [...result.stdout.matchAll(/^(\d+) (\S+)$/gm)]
    .map(([, seconds, name = '']) => ({ name, at: Number(seconds) * 1000 }))
    .filter(({ at }) => at > boot.startedAt);
  const past = newer.filter(({ at }) => at <= Date.now());
  if (past.length > 0) return `Updated since the boot: ${listOf(past.map(({ name }) => name))}.`;
  // No reboot would end this sign.
  if (newer[0]) throw new Error(`By the clock, ${newer[0].name} was installed in the future.`);
  return undefined;
}

/** Files come from under the root. `boot` is the real machine's unless it is given. It never rejects. */
export async function readRebootRequired(host: Host, boot?: Boot): Promise<RebootRequired> {
  const { root } = host;
  const database = await findPackageDatabase(root);
  const booted = async (): Promise<Boot> => boot ?? currentBoot();
  const signs = [
    () => flagSign(root),
    async () => kernelSign(root, await booted(), database?.format ?? 'dpkg'),
    async () => (database?.format === 'rpm' ? corePackageSign(host, database.file, await booted()) : undefined),
  ];
  let doubt = database ? undefined : 'The system has the packages of neither dpkg nor rpm.';
  for (const sign of signs) {
    try {
      const reason = await sign();
      if (reason !== undefined) return { status: 'yes', reason };
    } catch (error) {
      doubt = messageOf(error);
    }
  }
  return doubt === undefined ? { status: 'no' } : { status: 'unknown', reason: doubt };
}

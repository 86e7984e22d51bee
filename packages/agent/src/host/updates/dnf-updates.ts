import path from 'node:path';
import { append } from '@trueup/shared/group-by';
import { compareRpmVersions } from '@trueup/shared/package-versions';
import type { Host } from '../files/managed-paths.ts';
import type { RunCommand } from '../process/command.ts';
import { type AvailableUpdates, type InstalledVersions, query, type Update } from './available-updates.ts';
import { ignoringLocks, isDnf5, readLocks } from './dnf-locks.ts';

/** dnf 5 writes an epoch of 0, and dnf 4 doesn't. */
export const withoutZeroEpoch = (version: string): string => version.replace(/^0:/, '');

/** The architectures of one package count as one, since dnf moves them together. */
export async function installedRpms(run: RunCommand, database?: string): Promise<InstalledVersions> {
  const place = database === undefined ? [] : ['--dbpath', path.dirname(database)];
  const format = '%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\\n';
  const lines = new Set((await query(run, ['rpm', ...place, '--query', '--all', '--queryformat', format])).split('\n'));
  const installed: InstalledVersions = new Map();
  for (const [name = '', version] of [...lines].map((line) => line.split(' '))) {
    if (version !== undefined && name !== 'gpg-pubkey') append(installed, name, withoutZeroEpoch(version));
  }
  for (const versions of installed.values()) versions.sort(compareRpmVersions);
  return installed;
}

/** A row is `NAME.ARCHITECTURE VERSION REPOSITORY`, and dnf 4 breaks a long one. Replacements follow, and are no updates. */
export function parseCheckUpdate(text: string, installed: InstalledVersions, security: boolean): Update[] {
  const [upgrades = ''] = text.split(/^Obsoleting [Pp]ackages/m);
  const updates = new Map<string, Update>();
  for (const [, name = '', version = ''] of upgrades.matchAll(/^(\S+)\.\w+\s+(\S+-\S+)\s+\S+ *$/gm)) {
    const newest = installed.get(name)?.at(-1);
    if (newest) updates.set(name, { name, installed: newest, candidate: withoutZeroEpoch(version), security });
  }
  return [...updates.values()];
}

/** Whatever dnf.conf says, output has no colours, and a repository that can't be read is an error. */
export const dnfSettings = ['--setopt=color=never', '--setopt=*.skip_if_unavailable=0'];

export const dnfQuery = ['dnf', '--quiet', '--assumeno', ignoringLocks.dnf4, ...dnfSettings];

/** Locked packages are listed too. `dnf` is the start of the command line, which says where the lists come from. */
export async function checkUpdate(
  host: Host,
  dnf: string[],
  installed: InstalledVersions,
  security: boolean,
): Promise<Update[]> {
  const ask = async (command: string[], names: string[] = []): Promise<Update[]> => {
    const argv = [...command, 'check-update', ...(security ? ['--security'] : []), ...names];
    return parseCheckUpdate(await query(host.run, argv, [0, 100]), installed, security);
  };
  const updates = await ask(dnf);
  const listed = new Set(updates.map(({ name }) => name));
  const locked = isDnf5(host.root) ? [...(await readLocks(host))] : [];
  const hidden = locked.filter((name) => installed.has(name) && !listed.has(name));
  if (hidden.length === 0) return updates;
  // The first call has fetched the lists, if it was to.
  const again = [...dnf.filter((word) => word !== '--refresh'), '--cacheonly', ignoringLocks.dnf5];
  return [...updates, ...(await ask(again, hidden))];
}

/** Some distributions, such as CentOS Stream, publish none. To dnf, nothing there is ever a security update. */
export async function hasAdvisories(run: RunCommand, dnf: string[]): Promise<boolean> {
  return /[1-9]/.test(await query(run, [...dnf, 'updateinfo', 'summary', '--all']));
}

/** It reads only dnf's cache, and leaves out the plugins that call Red Hat's servers at each start. */
export async function readDnfUpdates(host: Host, installed: InstalledVersions): Promise<AvailableUpdates> {
  const { root, run } = host;
  const dnf = [
    ...dnfQuery,
    ...['--cacheonly', '--disableplugin=subscription-manager,product-id,upload-profile'],
    ...(root === '/' ? [] : [`--installroot=${root}`]),
  ];
  const all = await checkUpdate(host, dnf, installed, false);
  if (all.length === 0) return { updates: [], knowsSecurity: true };
  const security = new Set((await checkUpdate(host, dnf, installed, true)).map(({ name }) => name));
  return {
    updates: all.map((update) => ({ ...update, security: security.has(update.name) })),
    knowsSecurity: security.size > 0 || (await hasAdvisories(run, dnf)),
  };
}

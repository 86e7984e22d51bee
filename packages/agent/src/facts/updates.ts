import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import type { Host } from '../host/files/managed-paths.ts';
import type { PackageDatabase } from '../host/package-databases.ts';
import { readRebootRequired } from '../host/reboot-required.ts';
import { installedDebs, readAptUpdates } from '../host/updates/apt-updates.ts';
import type { AvailableUpdates } from '../host/updates/available-updates.ts';
import { installedRpms, readDnfUpdates } from '../host/updates/dnf-updates.ts';
import { listsDate } from '../host/updates/package-lists.ts';

const cutWord = (text: string): string => text.slice(0, limits.updateWordChars);

/** A tool's error may quote the address of a repository, with its password. */
const asReason = (text: string): string => text.replace(/(?<=:\/\/)[^/\s]+@/g, '').slice(0, limits.updateReasonChars);

export function reportOn({ updates, knowsSecurity }: AvailableUpdates): UpdatesReport {
  const ordered = updates.toSorted((a, b) => Number(b.security) - Number(a.security) || (a.name < b.name ? -1 : 1));
  const packages = ordered.slice(0, limits.reportedUpdates).map(({ name, installed, candidate, security }) => ({
    ...{ name: cutWord(name), installed: cutWord(installed), candidate: cutWord(candidate) },
    security,
  }));
  return {
    count: updates.length,
    ...(knowsSecurity
      ? { security: updates.filter(({ security }) => security).length }
      : { updatesReason: 'No package list that the host has fetched marks security updates.' }),
    // Copies, because slices would keep the tool's whole output in memory.
    packages: structuredClone(packages),
  };
}

/** By the package lists that the host has. It fetches none, and never rejects. */
export async function readPendingUpdates(host: Host, database: PackageDatabase): Promise<UpdatesReport> {
  try {
    const available =
      database.format === 'dpkg'
        ? await readAptUpdates(host, await installedDebs(host))
        : await readDnfUpdates(host, await installedRpms(host.run, database.file));
    return { ...reportOn(available), listsDate: await listsDate(host.root, database) };
  } catch (error) {
    return { updatesReason: asReason(messageOf(error)) };
  }
}

export async function readRebootReport(host: Host): Promise<UpdatesReport> {
  const answer = await readRebootRequired(host);
  if (answer.status === 'no') return { rebootRequired: false };
  return { ...(answer.status === 'yes' && { rebootRequired: true }), rebootReason: asReason(answer.reason) };
}

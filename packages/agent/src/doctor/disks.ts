import { accessSync, constants, existsSync, type StatsFs, statfsSync, statSync } from 'node:fs';
import path from 'node:path';
import { type Finding, failed, warning } from '@trueup/shared/doctor/findings';
import { judgeDisk } from '@trueup/shared/doctor/judge';
import { codeOf } from '@trueup/shared/errors';

const nearestExisting = (folder: string): string =>
  existsSync(folder) ? folder : nearestExisting(path.dirname(folder));

function examineDisk(folder: string): Finding {
  try {
    accessSync(folder, constants.W_OK);
  } catch (error) {
    return codeOf(error) === 'EROFS'
      ? failed(
          'disk',
          `${folder} is on a read-only file system.`,
          'Look for disk errors with "dmesg", and mount it again.',
        )
      : failed('disk', `${folder} can't be written (${codeOf(error)}).`, 'Run as root.');
  }
  try {
    return judgeSpace(folder, statfsSync(folder));
  } catch (error) {
    return warning('disk', `The disk of ${folder} doesn't say how full it is (${codeOf(error)}).`);
  }
}

function judgeSpace(folder: string, { bsize, bavail, files, ffree }: StatsFs): Finding {
  // Some file systems have no fixed number of inodes, and say that they have none.
  if (files > 0 && ffree < 100)
    return failed(
      'disk',
      `The disk of ${folder} has ${ffree} inodes free.`,
      'Delete files there: "du --inodes" finds many small ones.',
    );
  return judgeDisk(folder, bsize * bavail);
}

/** Once for each file system. A folder that is still to be made counts by the one that will hold it. */
export function examineDisks(folders: string[]): Finding[] {
  const existing = folders.map(nearestExisting);
  const devices = existing.map((folder) => statSync(folder).dev);
  const all = existing.map(examineDisk);
  const isRepeat = ({ status }: Finding, at: number): boolean =>
    all.slice(0, at).some((earlier, before) => devices[before] === devices[at] && earlier.status === status);
  return all.filter((finding, at) => !isRepeat(finding, at));
}

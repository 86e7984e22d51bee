import type { MountSpec } from '@trueup/shared/resources/mount';
import { mountOptions } from '@trueup/shared/resources/system-names';
import { type Difference, Failure } from '../provider.ts';
import { differenceOf, fieldChange } from '../system/field-changes.ts';
import { decodeField, type FstabEntry } from './fstab.ts';

export interface LiveMount {
  source: string;
  fstype: string;
  /** Those of the mount point, such as `ro` and `nodev`. A file system rewords its own, so they can't be compared. */
  flags: string[];
}

export interface ObservedMount {
  listed?: FstabEntry;
  live?: LiveMount;
  /** Whether what is mounted is the spec's block device. Undefined if it names none that exists. */
  isSameDevice?: boolean;
}

/** By mount point, the topmost of each. */
export function parseMountInfo(content: Buffer): Map<string, LiveMount> {
  const mounts = new Map<string, LiveMount>();
  for (const line of content.toString('latin1').split('\n')) {
    const fields = line.split(' ').map(decodeField);
    const [target, flags = ''] = fields.slice(4);
    const [fstype = '', source = ''] = fields.slice(fields.indexOf('-', 6) + 1);
    if (target !== undefined) mounts.set(target, { source, fstype, flags: flags.split(',') });
  }
  return mounts;
}

/** A field that the spec leaves out keeps what fstab has. */
export function wantedEntry(target: string, spec: MountSpec, { listed }: ObservedMount): FstabEntry {
  const { device = '', fstype = listed?.fstype ?? 'auto', options = listed?.options ?? 'defaults' } = spec;
  return { device, target, fstype, options };
}

export const isBind = ({ options }: FstabEntry): boolean => mountOptions(options).some((each) => /^r?bind$/.test(each));

const optionText = (options: string): string => mountOptions(options).join(',') || 'defaults';

export function entryChanges(wanted: FstabEntry, listed: FstabEntry | undefined): string[] {
  return [
    ...fieldChange('device', listed?.device, wanted.device),
    ...fieldChange('fstype', listed?.fstype, wanted.fstype),
    ...fieldChange('options', listed && optionText(listed.options), optionText(wanted.options)),
  ];
}

function isOtherFileSystem(wanted: FstabEntry, live: LiveMount, found: ObservedMount): boolean {
  if (found.isSameDevice !== undefined) return !found.isSameDevice;
  if (found.listed && found.listed.device !== wanted.device) return true;
  // The kernel has names of its own for these: nfs4 for nfs, fuse.sshfs for sshfs.
  if (isBind(wanted) || /^(auto|none)$/.test(wanted.fstype) || /^(fuse|autofs)/.test(live.fstype)) return false;
  const family = (fstype: string): string => fstype.replace(/\d$/, '').replace('smb', 'cifs');
  return family(wanted.fstype) !== family(live.fstype);
}

function hasOtherFlags(wanted: FstabEntry, live: LiveMount): boolean {
  if (live.fstype === 'autofs') return false;
  const options = mountOptions(wanted.options);
  const has = (flag: string): boolean => live.flags.includes(flag);
  if (['ro', 'nosuid', 'nodev', 'noexec', 'noatime'].some((flag) => options.includes(flag) && !has(flag))) return true;
  const canWrite = !isBind(wanted) && !/^(iso9660|udf|squashfs|erofs|cramfs)$/.test(live.fstype);
  return has('ro') && !options.includes('ro') && (canWrite || options.includes('rw'));
}

export type MountStep = 'mount' | 'remount' | 'replace' | 'unmount';

export function mountStep(target: string, spec: MountSpec, found: ObservedMount): MountStep | undefined {
  const { live, listed } = found;
  if (spec.state === 'absent') return live && 'unmount';
  const wanted = wantedEntry(target, spec, found);
  if (mountOptions(wanted.options).includes('noauto')) return undefined;
  if (!live) return 'mount';
  if (isOtherFileSystem(wanted, live, found)) return 'replace';
  const hasNewOptions = optionText(listed?.options ?? '') !== optionText(wanted.options);
  return hasNewOptions || hasOtherFlags(wanted, live) ? 'remount' : undefined;
}

export function diffMount(target: string, spec: MountSpec, found: ObservedMount): Difference | Failure | undefined {
  const { live, listed } = found;
  const step = mountStep(target, spec, found);
  if (spec.state === 'absent') {
    return differenceOf('delete', [...(step ? [step] : []), ...(listed ? ['remove from fstab'] : [])]);
  }
  if (step === 'replace' && target === '/') return new Failure(`/ is ${live?.source}, and can't be replaced.`);
  const doing = step === 'replace' ? `unmount ${live?.source}, then mount` : step;
  const lines = [...entryChanges(wantedEntry(target, spec, found), listed), ...(doing ? [doing] : [])];
  return differenceOf(listed || live ? 'update' : 'create', lines);
}

/** A remount keeps the atime and read-only flags that it isn't told about. */
export function remountOptions(wanted: FstabEntry, live: LiveMount): string {
  const options = mountOptions(wanted.options);
  const atime = live.flags.includes('noatime') && !options.some((each) => /^(no|rel|strict)atime$/.test(each));
  return ['remount', 'rw', ...(atime ? ['relatime'] : []), wanted.options].join(',');
}

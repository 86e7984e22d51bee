import type { MountSpec } from '@trueup/shared/resources/mount';
import { mountOptions } from '@trueup/shared/resources/system-names';
import { isServed, type LiveMount } from '../../host/mount-table.ts';
import { differenceOf, fieldChange } from '../common/diff-lines.ts';
import { type Difference, Failure } from '../provider.ts';
import type { FstabEntry } from './fstab.ts';
import { flagsIn, type MountedWith, needsNewMount, withoutFlags } from './served-options.ts';

export interface Layer extends LiveMount {
  /** Whether it is of the spec's device. Undefined where the devices don't show that. */
  isSameDevice?: boolean;
}

export interface ObservedMount {
  /** Of several entries in fstab the last, which ends up on top. */
  listed?: FstabEntry;
  /** The entries before it, which go when fstab is written. */
  shadowed?: FstabEntry[];
  /** The topmost mount. */
  live?: Layer;
  /** What that was mounted with, where the agent has a note of it. Otherwise `listed` stands for this. */
  mountedWith?: MountedWith;
  /** The mounts that it hides, the lowest first. */
  covered?: Layer[];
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

const kernelTypes = new Set(
  `ext xfs btrfs f2fs jfs vfat iso9660 udf squashfs erofs tmpfs ramfs hugetlbfs overlay nfs cifs virtiofs 9p
  proc sysfs devpts mqueue bpf cgroup debugfs tracefs configfs gfs ocfs zfs`.split(/\s+/),
);

const familyOf = (fstype: string): string => fstype.replace(/\d$/, '').replace('smb', 'cifs');

/** For any other type, a helper may mount what it likes: the kernel shows `efs` as nfs4, and `sshfs` as fuse.sshfs. */
export const isShownAsNamed = (fstype: string): boolean => kernelTypes.has(familyOf(fstype));

/** Their source is only a word, and to replace one is to lose its files. */
const inMemory = /^(tmpfs|ramfs|hugetlbfs)$/;

const plainSource = (source: string): string => source.replace(/(?<=[^:])\/+$/, '');

/** True only with proof, or where the site has changed the device and nothing shows that it is the same. */
function isOtherFileSystem(wanted: FstabEntry, live: Layer, listed: FstabEntry | undefined): boolean {
  if (live.isSameDevice !== undefined) return !live.isSameDevice;
  if (listed && plainSource(listed.device) !== plainSource(wanted.device)) {
    const isSameKind = inMemory.test(live.fstype) && live.fstype === wanted.fstype;
    if (isBind(wanted) || isBind(listed)) return true;
    if (!isSameKind && plainSource(live.source) !== plainSource(wanted.device)) return true;
  }
  if (isBind(wanted) || !isShownAsNamed(wanted.fstype) || /^(fuse|autofs)/.test(live.fstype)) return false;
  return familyOf(wanted.fstype) !== familyOf(live.fstype);
}

function hasOtherFlags(wanted: FstabEntry, live: LiveMount): boolean {
  const options = mountOptions(wanted.options);
  const has = (flag: string): boolean => live.flags.includes(flag);
  if (['ro', 'nosuid', 'nodev', 'noexec', 'noatime'].some((flag) => options.includes(flag) && !has(flag))) return true;
  const canWrite = !isBind(wanted) && !/^(iso9660|udf|squashfs|erofs|cramfs)$/.test(live.fstype);
  return has('ro') && !options.includes('ro') && (canWrite || options.includes('rw'));
}

/** A bind mount of a server's folder has no options of its own. */
export const isServedMount = (wanted: FstabEntry, live: LiveMount): boolean => isServed(live.fstype) && !isBind(wanted);

/** `remount` changes a mount in place. `renew` unmounts it and mounts it again, and `replace` mounts something else. */
export type MountStep = 'mount' | 'remount' | 'renew' | 'replace' | 'unmount';

export function mountStep(target: string, spec: MountSpec, found: ObservedMount): MountStep | undefined {
  const { live, listed } = found;
  if (spec.state === 'absent') return live && 'unmount';
  const wanted = wantedEntry(target, spec, found);
  if (mountOptions(wanted.options).includes('noauto')) return undefined;
  if (!live) return 'mount';
  if (isOtherFileSystem(wanted, live, listed)) return 'replace';
  // Nothing is mounted yet, and the first use goes by fstab.
  if (live.fstype === 'autofs') return undefined;
  const served = isServedMount(wanted, live);
  const before = found.mountedWith ?? listed;
  // What the spec leaves out is no reason to unmount, even if someone has changed it in fstab for the next boot.
  const { fstype = (before ?? wanted).fstype, options = (before ?? wanted).options } = spec;
  if (served && needsNewMount({ fstype, options }, before, live)) return 'renew';
  const inPlace = (options = ''): string => optionText(served ? flagsIn(options).join(',') : options);
  const hasNewOptions = inPlace(listed?.options) !== inPlace(wanted.options);
  return hasNewOptions || hasOtherFlags(wanted, live) ? 'remount' : undefined;
}

/** How to bring back what was unmounted. A served mount that fstab doesn't list goes by its note, or by what it shows. */
export function formerEntry({ live, listed, mountedWith }: ObservedMount): FstabEntry | undefined {
  if (!live || !isServed(live.fstype) || (listed && !mountedWith)) return listed;
  const { device, target } = listed ?? { device: live.source, target: live.target };
  const { fstype, options } = mountedWith ?? { fstype: live.fstype, options: live.shown };
  // A remount may have changed the flags since the note.
  return { device, target, fstype, options: [...live.flags, ...withoutFlags(options)].join(',') };
}

const describeLive = ({ source, fstype, target }: LiveMount): string => `${source} (${fstype}) from ${target}`;

/** Without its options, which may hold a password. */
const describeEntry = ({ device, target, fstype }: FstabEntry): string => `${device} ${target} ${fstype}`;

const removalsOf = (layers: Layer[], entries: FstabEntry[]): string[] => [
  ...layers.map((layer) => `the mount of ${layer.source} at ${layer.target}`),
  ...entries.map((entry) => `the fstab line ${describeEntry(entry)}`),
];

/** The topmost first. */
export const layersOf = ({ live, covered = [] }: ObservedMount): Layer[] =>
  live ? [live, ...covered.toReversed()] : [];

function whyImpossible(wanted: FstabEntry, step: MountStep | undefined, found: ObservedMount): string | undefined {
  const { live, listed, covered = [] } = found;
  if (!live || (step !== 'replace' && step !== 'unmount')) return undefined;
  if (live.target === '/') return `/ is ${live.source}, and can't be ${step === 'replace' ? 'replaced' : 'unmounted'}.`;
  const isHidden = covered.some((layer) => layer.fstype !== 'autofs' && !isOtherFileSystem(wanted, layer, listed));
  if (step === 'unmount' || !isHidden) return undefined;
  return `${live.source} (${live.fstype}) is mounted on top of it. Unmount that, or declare it instead.`;
}

function describeStep(step: MountStep | undefined, live: LiveMount | undefined): string | undefined {
  if (!live || (step !== 'replace' && step !== 'renew')) return step;
  const unmount = `unmount ${describeLive(live)}, then mount`;
  if (step === 'replace') return unmount;
  const ifBusy = canBeTried(live) ? 'it stays as it is, and only fstab changes' : 'nothing changes';
  return `${unmount} it with the new options\nif it is busy, ${ifBusy}`;
}

/** The daemon of a disk, such as ntfs-3g, has that to itself, so it can't be mounted a second time. */
export const canBeTried = ({ fstype }: LiveMount): boolean => fstype !== 'fuseblk';

export function diffMount(target: string, spec: MountSpec, found: ObservedMount): Difference | Failure | undefined {
  const { live, listed, shadowed = [] } = found;
  const step = mountStep(target, spec, found);
  const wanted = wantedEntry(target, spec, found);
  const reason = whyImpossible(wanted, step, found);
  if (reason) return new Failure(reason);
  const unlisting = (entries: FstabEntry[]): string[] =>
    entries.map((each) => `remove from fstab: ${describeEntry(each)}`);
  if (spec.state === 'absent') {
    const unmounting = layersOf(found).map((layer) => `unmount ${describeLive(layer)}`);
    // One mount and one line at this very path are the resource itself.
    const others = layersOf(found).filter((layer, _index, all) => all.length > 1 || layer.target !== target);
    const lines = [...unmounting, ...unlisting(listed ? [...shadowed, listed] : [])];
    return differenceOf('delete', lines, removalsOf(others, shadowed));
  }
  const changes = entryChanges(wanted, listed);
  const dropped = changes.length > 0 ? shadowed : [];
  const replaced = step === 'replace' && live ? [live] : [];
  const doing = describeStep(step, live);
  const kept = live && changes.length > 0 && !doing && `${live.source} (${live.fstype}) stays mounted`;
  return differenceOf(
    listed || live ? 'update' : 'create',
    [...changes, ...unlisting(dropped), doing || kept || []].flat(),
    removalsOf(replaced, dropped),
  );
}

/** With the kernel's newer mount calls, a remount with `bind` keeps each of these unless it is named. */
const abilities = ['suid', 'dev', 'exec', 'diratime'];

/** A bind mount inherits flags such as `nosuid` from its source. It loses only those that its own entry gave it. */
function bindFlags(live: LiveMount, listed: FstabEntry | undefined): string[] {
  const own = mountOptions(listed?.options ?? '');
  return abilities.map((each) => (live.flags.includes(`no${each}`) && !own.includes(`no${each}`) ? `no${each}` : each));
}

/** A remount keeps the atime and read-only flags that it isn't told about. */
export function remountOptions(wanted: FstabEntry, live: LiveMount, listed: FstabEntry | undefined): string {
  const options = mountOptions(wanted.options);
  const atime = live.flags.includes('noatime') && !options.some((each) => /^(no|rel|strict)atime$/.test(each));
  const reset = ['remount', 'rw', ...(atime ? ['relatime'] : [])];
  if (isBind(wanted)) return [...reset, ...bindFlags(live, listed), wanted.options].join(',');
  if (!isServed(live.fstype)) return [...reset, wanted.options].join(',');
  // Mounts of one export share their file system, and `bind` leaves that alone.
  const mustOpen = live.isReadOnly && !options.includes('ro');
  return [...reset, ...(mustOpen ? [] : ['bind']), ...abilities, ...flagsIn(wanted.options)].join(',');
}

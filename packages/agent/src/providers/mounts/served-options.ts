// The options of a file system that has a server or a daemon behind it. NFS refuses a remount that changes one of its
// own options, FUSE ignores them, and cifs does either. So those take a new mount, and only flags are changed in place.
import { mountOptions } from '@trueup/shared/resources/system-names';
import type { LiveMount } from '../../host/mount-table.ts';
import type { FstabEntry } from './fstab.ts';

export type MountedWith = Pick<FstabEntry, 'fstype' | 'options'>;

/** These belong to the mount point. `user` and its relatives stand for some of them. */
const flag = /^(ro|rw|(no)?(suid|dev|exec|atime|diratime|relatime|strictatime|user)|nosymfollow|users|owner|group)$/;

/** These say when and how to mount, or are ignored. A mount that is there has no use for them. */
const withoutEffect = /^(auto|nofail|_netdev|bg|fg|async|(no)?intr|(retry|comment)=.*|[xX]-.*)$/;

/** The kernel keeps a login to itself. */
const neverShown = /^(guest|(cred|credentials|pass|password|user)=.*)$/;

/** In the order of the entry, since a later flag overrides an earlier one. */
export const flagsIn = (options: string): string[] => options.split(',').filter((option) => flag.test(option));

export const withoutFlags = (options: string): string[] => options.split(',').filter((option) => !flag.test(option));

function ownOptions({ fstype, options }: MountedWith): string[] {
  const own = mountOptions(options)
    .filter((option) => !flag.test(option) && !withoutEffect.test(option))
    .map((option) => option.replace(/^(nfsvers=|v(?=\d))/, 'vers=').replace(/^(tcp|udp|rdma)$/, 'proto=$1'));
  return fstype === 'nfs4' && !own.some((option) => option.startsWith('vers=')) ? [...own, 'vers=4'] : own;
}

const isShown = (option: string, { shown }: LiveMount): boolean =>
  shown.split(',').some((each) => each === option || (option.startsWith('vers=') && each.startsWith(`${option}.`)));

/**
 * It compares what was asked for then with what is asked for now. What the kernel shows can only prove that an option
 * is in force already, since it rewrites `actimeo` into four others and lets the server lower `rsize`.
 */
export function needsNewMount(wanted: MountedWith, before: MountedWith | undefined, live: LiveMount): boolean {
  const now = ownOptions(wanted);
  if (!before) {
    // Someone mounted it by hand. A helper's options never show, so their absence proves nothing.
    const isOfKernel = /^(nfs4?|cifs|smb3)$/.test(wanted.fstype);
    return isOfKernel && now.some((option) => !neverShown.test(option) && !isShown(option, live));
  }
  // A daemon that was started read-only stays so, whatever the mount point says.
  const isReadOnly = ({ options }: MountedWith): boolean => mountOptions(options).includes('ro');
  if (live.fstype.startsWith('fuse') && isReadOnly(before) && !isReadOnly(wanted)) return true;
  const then = ownOptions(before);
  // With no version given, a mount takes the newest. So `nfs` for `nfs4` changes nothing.
  const dropped = then.filter((option) => !now.includes(option) && option !== 'vers=4');
  return dropped.length > 0 || now.some((option) => !then.includes(option) && !isShown(option, live));
}

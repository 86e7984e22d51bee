// Looks for proof that what is mounted is the declared file system, or another.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { posix } from 'node:path';
import { requireAnswerAlong } from '../../host/files/remote-mounts.ts';
import type { LiveMount, MountTable } from '../../host/mount-table.ts';
import { runTool, type ToolContext } from '../common/run-tool.ts';
import type { FstabEntry } from './fstab.ts';
import { isBind, isShownAsNamed } from './mount-plan.ts';

const parseTag = (device: string): { tag: string; value: string } | undefined => {
  const [, tag, value = ''] = /^(UUID|LABEL|PARTUUID|PARTLABEL)="?([^"]*)"?$/.exec(device) ?? [];
  return tag === undefined ? undefined : { tag, value };
};

/** The number of the block device that a path or a tag such as `UUID=…` names. */
function deviceNumber(device: string): number | undefined {
  const tagged = parseTag(device);
  const path = tagged ? `/dev/disk/by-${tagged.tag.toLowerCase()}/${tagged.value}` : device;
  const stats = path.startsWith('/dev/') ? statSync(path, { throwIfNoEntry: false }) : undefined;
  return stats?.isBlockDevice() ? stats.rdev : undefined;
}

const realPathOf = (path: string): string => (existsSync(path) ? realpathSync(path) : path);

/** A bind mount shows the file system that its source lies in, and the source's path within that. */
function isBindOf(path: string, live: LiveMount, mounts: MountTable): boolean {
  return [...mounts.values()].flat().some((other) => {
    const below = posix.relative(other.target, path);
    const isHolder = other !== live && other.number === live.number && !/^\.\.(\/|$)/.test(below);
    return isHolder && posix.join(other.root, below) === live.root;
  });
}

function isImageOf(path: string, { source }: LiveMount): boolean {
  const backing = `/sys/block/${posix.basename(source)}/loop/backing_file`;
  return source.startsWith('/dev/loop') && existsSync(backing) && readFileSync(backing, 'utf8') === `${path}\n`;
}

/** Whether the mount is of the wanted device. Undefined where the devices don't show it, as with a remote one. */
export async function isSameDevice(
  wanted: FstabEntry,
  listed: FstabEntry | undefined,
  live: LiveMount,
  mounts: MountTable,
  context: ToolContext,
): Promise<boolean | undefined> {
  const isRespelt = listed?.device !== wanted.device;
  const [number, mounted] = [wanted.device, live.source].map(deviceNumber);
  if (number !== undefined && number === mounted) return true;
  const tagged = parseTag(wanted.device);
  if (tagged && mounted !== undefined && (number !== undefined || isRespelt)) {
    // Two devices can have one tag, as a disk and its snapshot do, and udev links only one of them.
    const probe = ['blkid', '--cache-file=/dev/null', '--output=value', `--match-tag=${tagged.tag}`, live.source];
    const { status, stdout } = await runTool(context, probe);
    if (status !== 0) return undefined;
    if (stdout.replace(/\n$/, '') === tagged.value) return true;
  }
  // A helper may put another device in between, as mount.crypt does.
  const isDirect = wanted.fstype === 'auto' || wanted.fstype === live.fstype || isShownAsNamed(wanted.fstype);
  // The kernel shows any one device of a btrfs.
  if (number !== undefined && mounted !== undefined) return isDirect && live.fstype !== 'btrfs' ? false : undefined;
  // A disk is neither a server's export nor a device that doesn't exist, which must not get into fstab untried.
  const isMissing = isDirect && (tagged !== undefined || wanted.device.startsWith('/dev/')) && !isBind(wanted);
  if (mounted !== undefined && isRespelt && (isMissing || /^[^/=]+:/.test(wanted.device))) return false;
  // Only after a change of the device, since the path may lie on a server that is away.
  if (!listed || !isRespelt || !wanted.device.startsWith('/') || wanted.device.startsWith('//')) return undefined;
  requireAnswerAlong(wanted.device);
  const path = realPathOf(wanted.device);
  return (isBind(wanted) ? isBindOf(path, live, mounts) : isImageOf(path, live)) || undefined;
}

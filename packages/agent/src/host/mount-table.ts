import { readFileSync } from 'node:fs';
import { append } from '@trueup/shared/group-by';

export interface LiveMount {
  /** The kernel's number for it. A remount keeps it. */
  id: string;
  /** The mount point, with no links in it. */
  target: string;
  /** The file system's `MAJOR:MINOR`, and which of its folders is mounted. */
  number: string;
  root: string;
  source: string;
  fstype: string;
  /** Those of the mount point, such as `ro` and `nodev`. */
  flags: string[];
  /** The file system itself is, whatever the mount point says. */
  isReadOnly: boolean;
  /** The file system's own options, as it rewords them. Some are left out, and others added. */
  shown: string;
}

/** By mount point, from the lowest to the topmost. */
export type MountTable = Map<string, LiveMount[]>;

/** Whether a server or a daemon stands behind this type of file system, as the kernel names it. */
export const isServed = (fstype: string): boolean => /^(nfs4?|cifs|smb3|ceph|fuse|fuseblk|fuse\..*)$/.test(fstype);

/** fstab has the same octal escapes. The field is bytes, one to a character. */
export function decodeField(field: string): string {
  if (!/[\\\x80-\xff]/.test(field)) return field;
  const bytes = field.replace(/\\([0-3][0-7]{2})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  return Buffer.from(bytes, 'latin1').toString();
}

export function parseMountInfo(content: Buffer): MountTable {
  const mounts: MountTable = new Map();
  for (const line of content.toString('latin1').split('\n')) {
    const fields = line.split(' ').map(decodeField);
    const [id = '', , number = '', root = '', target, flags = ''] = fields;
    if (target === undefined) continue;
    const [fstype = '', source = '', options = ''] = fields.slice(fields.indexOf('-', 6) + 1);
    const own = { isReadOnly: /^ro(,|$)/.test(options), shown: options.replace(/^r[ow](,|$)/, '') };
    append(mounts, target, { id, target, source, fstype, number, root, flags: flags.split(','), ...own });
  }
  return mounts;
}

export const readMountInfo = (): Buffer => readFileSync('/proc/self/mountinfo');

export const readMountTable = (): MountTable => parseMountInfo(readMountInfo());

/** The mount points that are in only one of the tables, or have other file systems there. A remount hides nothing. */
export function changedMountPoints(before: MountTable, after: MountTable): string[] {
  const layersAt = (table: MountTable, point: string): string | undefined =>
    table
      .get(point)
      ?.map(({ id, number, root }) => `${id} ${number} ${root}`)
      .join();
  const points = new Set([...before.keys(), ...after.keys()]);
  return [...points].filter((point) => layersAt(before, point) !== layersAt(after, point));
}

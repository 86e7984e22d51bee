import Type, { type Static } from 'typebox';
import { fieldClaims } from './claims.ts';
import { absolutePath, fields, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';
import { mountOptions } from './system-names.ts';

const mountFields = fields({
  state: presence,
  device: Type.Optional(
    Type.String({
      pattern: '^[^\\0\\n\\r#-][^\\0\\n\\r]*$',
      description: 'What to mount, as in fstab: a path, `UUID=…`, `LABEL=…`, `HOST:/export` or `tmpfs`.',
      'x-expected': 'a device, as in fstab',
    }),
  ),
  fstype: Type.Optional(
    Type.String({
      pattern: '^[A-Za-z0-9][A-Za-z0-9._+-]*$',
      description: 'The type of file system. A new mount has `auto` by default.',
      'x-expected': 'a type of file system such as ext4',
    }),
  ),
  options: Type.Optional(
    Type.String({
      pattern: '^[^\\0\\n\\r]+$',
      description:
        'Options with commas between them, in any order. A change remounts it, or for NFS, cifs and FUSE mounts it ' +
        'again. With `noauto`, it is only written to fstab.',
      'x-expected': 'mount options such as noatime,nodev',
    }),
  ),
});

export type MountSpec = Static<typeof mountFields>;

export const mount = defineResourceType({
  type: 'mount',
  summary:
    'A file system, mounted now and listed in /etc/fstab. It is listed only once it has mounted. A missing mount ' +
    'point is made. `state: absent` unmounts it, and fails while it is busy.',
  name: absolutePath('The mount point.'),
  fields: mountFields,
  problems(name, { state, device, fstype }) {
    if (state === 'absent') return name === '/' ? ["can't be unmounted."] : [];
    if (fstype === 'swap') return ['is swap, which has no mount point. Use a `line` in /etc/fstab.'];
    return device === undefined ? ['needs "device".'] : [];
  },
  claims(name, { state = 'present', device, fstype, options }) {
    const wanted = { state, device, fstype, options: options && mountOptions(options).join(',') };
    return fieldClaims(`the mount at ${name}`, state === 'absent' ? { state } : wanted);
  },
});

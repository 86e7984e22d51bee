import { expect, test } from 'vitest';
import { parseMountInfo } from '../../host/mount-table.ts';
import { Failure } from '../provider.ts';
import { mountedWith } from './mount-notes.ts';
import { diffMount, formerEntry, mountStep, remountOptions } from './mount-plan.ts';

const listed = { device: 'nas:/data', target: '/data', fstype: 'nfs', options: 'nodev,rw' };
const shown = 'vers=4.2,rsize=262144,acregmin=0,hard,proto=tcp,timeo=600,sec=sys';
const live = { source: 'nas:/data', fstype: 'nfs4', flags: ['rw', 'nodev', 'relatime'], shown };
const spec = { device: 'nas:/data', fstype: 'nfs', options: 'rw,nodev' };

test.each([
  ['as declared, under the name that the kernel gives its type', spec, { listed, live }, undefined],
  ['options that are left out', { device: spec.device }, { listed, live }, undefined],
  ['an option that a later one overrides', { ...spec, options: 'ro,nodev,rw' }, { listed, live }, undefined],
  ['not mounted', spec, { listed }, 'mount'],
  ['noauto', { ...spec, options: 'noauto' }, { listed }, undefined],
  ['a flag that was taken away', spec, { listed, live: { ...live, flags: ['rw'] } }, 'remount'],
  ['made read-only', spec, { listed, live: { ...live, flags: ['ro', 'nodev'] } }, 'remount'],
  ['waiting for an automount', spec, { listed, live: { ...live, fstype: 'autofs', flags: [] } }, undefined],
  ['read-only by its nature', { device: 'a.iso' }, { live: { ...live, fstype: 'iso9660', flags: ['ro'] } }, undefined],
  ['another export', { ...spec, device: 'nas:/other' }, { listed, live }, 'replace'],
  ['another type', spec, { listed, live: { ...live, fstype: 'tmpfs' } }, 'replace'],
  ['another disk', spec, { listed, live: { ...live, isSameDevice: false } }, 'replace'],
  [
    'another name for the same disk',
    { ...spec, device: 'UUID=1' },
    { listed, live: { ...live, isSameDevice: true } },
    undefined,
  ],
  ['a type that a helper mounts', { ...spec, fstype: 'efs' }, { listed, live }, undefined],
  ['an export with a final slash', { ...spec, device: 'nas:/data/' }, { listed, live }, undefined],
  ['mounted, while fstab has the old export', spec, { listed: { ...listed, device: 'old:/' }, live }, undefined],
  ['absent', { state: 'absent' }, { live }, 'unmount'],
])('%s', (_title, wanted, found, step) => {
  expect(mountStep('/data', wanted, found)).toBe(step);
});

const withOptions = (options: string, fstype = 'nfs') => ({ ...listed, fstype, options });
const fuse = { ...live, fstype: 'fuse.sshfs', shown: 'user_id=0' };

test.each([
  ['an option of its own', 'hard', 'soft', 'renew'],
  ['one that is dropped', 'actimeo=0', 'defaults', 'renew'],
  ['ones that the kernel rewrites', 'actimeo=0,rsize=1048576', 'rsize=1048576,actimeo=0', undefined],
  ['ones that are in force already', 'defaults', 'hard,tcp,nfsvers=4', undefined],
  ['another spelling', 'nfsvers=4.2', 'vers=4.2', undefined],
  ['another version', 'defaults', 'vers=4.1', 'renew'],
  ['ones that only say when to mount', 'bg', 'nofail,_netdev,x-systemd.mount-timeout=9,intr', undefined],
  ['a flag', 'timeo=9', 'timeo=9,noexec', 'remount'],
  ['by hand, as declared', undefined, 'hard,vers=4', undefined],
  ['by hand, otherwise', undefined, 'soft', 'renew'],
])('NFS: %s', (_title, before, options, step) => {
  const found = { listed: before === undefined ? undefined : withOptions(before), live };
  expect(mountStep('/data', { ...spec, options }, found)).toBe(step);
});

test.each([
  ['nfs4 for nfs', withOptions('rw', 'nfs4'), { listed: withOptions('rw'), live }, undefined],
  ['nfs for nfs4', withOptions('rw'), { listed: withOptions('rw', 'nfs4'), live }, undefined],
  [
    'nfs4 for a mount of version 3',
    withOptions('rw', 'nfs4'),
    { listed: withOptions('rw'), live: { ...live, fstype: 'nfs', shown: 'vers=3' } },
    'renew',
  ],
  ['fstab is ahead', withOptions('soft'), { listed: withOptions('soft'), live, mountedWith: listed }, 'renew'],
  ['fstab was edited', withOptions('rw'), { listed: withOptions('rw,soft'), live, mountedWith: listed }, undefined],
  [
    'fstab was edited, and the spec leaves the options out',
    { device: spec.device },
    { listed: withOptions('nodev,rw,soft'), live, mountedWith: listed },
    undefined,
  ],
  ['an idle automount', withOptions('soft'), { listed, live: { ...live, fstype: 'autofs' } }, undefined],
  ["a helper's options, mounted by hand", withOptions('tls', 'efs'), { live }, undefined],
  ['a daemon that was read-only', withOptions('rw', 'sshfs'), { listed: withOptions('ro'), live: fuse }, 'renew'],
  ['a disk', withOptions('commit=9', 'ext4'), { listed, live: { ...live, fstype: 'ext4' } }, 'remount'],
])('%s', (_title, wanted, found, step) => {
  expect(mountStep('/data', wanted, found)).toBe(step);
});

test('to undo an edit of fstab unmounts nothing, though the mount is from the boot', () => {
  const booted = { ...live, target: '/data', number: '0:50' };
  const stepWith = (entry, mount = booted) =>
    mountStep('/data', spec, { listed: entry, live: mount, mountedWith: mountedWith('/data', mount, entry, {}) });
  const edited = withOptions('nodev,rw,soft');

  expect([stepWith(listed), stepWith(edited)]).toEqual([undefined, undefined]);

  // It is unmounted, and then mounted from the edited line.
  mountedWith('/data', undefined, edited, {});
  expect(stepWith(edited)).toBe('renew');
});

test("a served mount that fstab doesn't list can be brought back", () => {
  const byHand = { ...live, target: '/data' };

  expect(formerEntry({ live: byHand })).toEqual(withOptions(`rw,nodev,relatime,${shown}`, 'nfs4'));
});

test.each([undefined, listed])('a served mount comes back with the flags that it has now', (entry) => {
  const found = { listed: entry, live: { ...live, target: '/data', flags: ['ro', 'noexec'] } };

  expect(formerEntry({ ...found, mountedWith: withOptions('rw,nodev,soft') })).toEqual(withOptions('ro,noexec,soft'));
});

test('a bind mount loses the flags that its entry loses, and keeps those of its source', () => {
  const bound = { ...live, flags: ['rw', 'nosuid', 'nodev'] };

  expect(remountOptions(withOptions('bind,noexec'), bound, withOptions('bind,nodev'))).toBe(
    'remount,rw,nosuid,dev,exec,diratime,bind,noexec',
  );
});

test('the root file system is never replaced', () => {
  expect(diffMount('/', { device: '/dev/b' }, { live: { ...live, target: '/', isSameDevice: false } })).toBeInstanceOf(
    Failure,
  );
});

test('stacked mounts are listed from the lowest, whatever optional fields they have', () => {
  const info =
    '1 0 0:1 / /a\\040b rw - ext4 /dev/a rw\n2 1 0:2 /c /a\\040b ro,nodev shared:1 master:2 - tmpfs none rw\n';

  expect(parseMountInfo(Buffer.from(info)).get('/a b')).toMatchObject([
    { target: '/a b', number: '0:1', root: '/', source: '/dev/a', fstype: 'ext4', flags: ['rw'] },
    { target: '/a b', number: '0:2', root: '/c', source: 'none', fstype: 'tmpfs', flags: ['ro', 'nodev'] },
  ]);
});

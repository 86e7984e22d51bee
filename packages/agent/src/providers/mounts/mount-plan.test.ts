import { expect, test } from 'vitest';
import { Failure } from '../provider.ts';
import { parseMountInfo } from './live-mounts.ts';
import { diffMount, mountStep } from './mount-plan.ts';

const listed = { device: 'nas:/data', target: '/data', fstype: 'nfs', options: 'nodev,rw' };
const live = { source: 'nas:/data', fstype: 'nfs4', flags: ['rw', 'nodev', 'relatime'] };
const spec = { device: 'nas:/data', fstype: 'nfs', options: 'rw,nodev' };

test.each([
  ['as declared, under the name that the kernel gives its type', spec, { listed, live }, undefined],
  ['options that are left out', { device: spec.device }, { listed, live }, undefined],
  ['an option that a later one overrides', { ...spec, options: 'ro,nodev,rw' }, { listed, live }, undefined],
  ['not mounted', spec, { listed }, 'mount'],
  ['noauto', { ...spec, options: 'noauto' }, { listed }, undefined],
  ['a new option', { ...spec, options: 'rw,nodev,soft' }, { listed, live }, 'remount'],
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

test('the root file system is never replaced', () => {
  expect(diffMount('/', { device: '/dev/b' }, { live: { ...live, target: '/', isSameDevice: false } })).toBeInstanceOf(
    Failure,
  );
});

test('stacked mounts are listed from the lowest, whatever optional fields they have', () => {
  const info =
    '1 0 0:1 / /a\\040b rw - ext4 /dev/a rw\n2 1 0:2 /c /a\\040b ro,nodev shared:1 master:2 - tmpfs none rw\n';

  expect(parseMountInfo(Buffer.from(info)).get('/a b')).toEqual([
    { target: '/a b', number: '0:1', root: '/', source: '/dev/a', fstype: 'ext4', flags: ['rw'] },
    { target: '/a b', number: '0:2', root: '/c', source: 'none', fstype: 'tmpfs', flags: ['ro', 'nodev'] },
  ]);
});

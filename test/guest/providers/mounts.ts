import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

const tmpfs = (options: string) => ({ device: 'tmpfs', fstype: 'tmpfs', options });

export function mountTests(machine: GuestMachine): void {
  const errorsOf = async (batch: Parameters<GuestMachine['enforce']>[1]) =>
    (await machine.enforce('mount', batch)).map(({ error }) => error);

  describe('mounts', () => {
    testContract(() => machine, {
      mount: {
        type: 'mount',
        name: '/mnt/my data',
        spec: tmpfs('size=10m,nodev,noatime'),
        inspect: "findmnt -no OPTIONS '/mnt/my data' || true; tail -n +2 /etc/fstab",
        expected: /^rw,nodev,noatime,size=10240k.*\ntmpfs \/mnt\/my\\040data tmpfs size=10m,nodev,noatime 0 0$/,
        drift: "mount -o remount,ro,dev '/mnt/my data'",
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: '/mnt/bad', spec: { device: '/dev/nothing', fstype: 'ext4' }, error: /does not exist/ },
      },
    });

    test('options in another order cause no remount, and new ones keep the files', async () => {
      expect(await machine.enforce('mount', { '/mnt/my data': tmpfs('noatime,defaults,nodev,size=10m') })).toEqual([
        {},
      ]);
      await machine.shell("touch '/mnt/my data/kept'");

      expect(await errorsOf({ '/mnt/my data': tmpfs('size=20m') })).toEqual([undefined]);

      expect(await machine.shell("findmnt -no OPTIONS '/mnt/my data'; ls '/mnt/my data'")).toMatch(
        /^rw,relatime,size=20480k.*\nkept$/,
      );
      expect(await machine.shell("findmnt --fstab -no OPTIONS '/mnt/my data'")).toBe('size=20m');
    });

    test('a disk replaces what is mounted, under a read-only bind mount that is written first', async () => {
      await machine.shell('mkdir /mnt/disk; mount -t tmpfs tmpfs /mnt/disk; mkfs.ext2 -q /srv/disk.img 2m');
      const batch = {
        '/mnt/disk/view': { device: '/etc/apt', options: 'bind,ro' },
        '/mnt/disk': { device: '/srv/disk.img', fstype: 'ext2', options: 'loop,nofail' },
      };

      expect(await errorsOf(batch)).toEqual([undefined, undefined]);

      expect(await machine.shell('findmnt -rnRo TARGET,VFS-OPTIONS /mnt/disk')).toBe(
        '/mnt/disk rw,relatime\n/mnt/disk/view ro,relatime',
      );
      expect(await machine.enforce('mount', batch)).toEqual([{}, {}]);
      const absent = { state: 'absent' };
      expect(await errorsOf({ '/mnt/disk': absent, '/mnt/disk/view': absent })).toEqual([undefined, undefined]);
    });
  });
}

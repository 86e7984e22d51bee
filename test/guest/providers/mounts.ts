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
        bad: {
          name: '/mnt/bad',
          spec: { device: '/dev/nothing', fstype: 'ext4' },
          error: /does not exist|Can't lookup blockdev/,
        },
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

    test('a bind mount loses a flag that is no longer declared', async () => {
      for (const options of ['bind,nodev', 'bind']) {
        expect(await errorsOf({ '/mnt/flagged': { device: '/etc/apt', options } })).toEqual([undefined]);
      }

      expect(await machine.shell('findmnt -no VFS-OPTIONS /mnt/flagged')).toBe('rw,relatime');
      expect(await errorsOf({ '/mnt/flagged': { state: 'absent' } })).toEqual([undefined]);
    });

    test('what a helper mounts under another type and source is left alone', async () => {
      await machine.guest.write('/sbin/mount.efs', '#!/bin/sh\nexec mount -i -t tmpfs 127.0.0.1:/ "$2"\n', '755');
      const batch = { '/mnt/efs': { device: 'fs-1:/', fstype: 'efs' } };
      expect(await errorsOf(batch)).toEqual([undefined]);
      await machine.shell('touch /mnt/efs/kept');

      expect(await machine.enforce('mount', batch)).toEqual([{}]);

      expect(await machine.shell('ls /mnt/efs')).toBe('kept');
      expect(await errorsOf({ '/mnt/efs': { state: 'absent' } })).toEqual([undefined]);
    });

    test('another spelling of the device unmounts nothing, nor does a device that fails to mount', async () => {
      const loop = await machine.shell(`
        mkdir /mnt/memory /mnt/bound /mnt/tagged /dev/disk/by-label -p; ln -s /etc/apt /srv/apt
        mkfs.ext2 -q -L data /srv/tagged.img 2m >&2; cp /srv/tagged.img /srv/snapshot.img
        loop=$(losetup --find --show /srv/tagged.img); snapshot=$(losetup --find --show /srv/snapshot.img)
        printf '%s\\n' 'none /mnt/memory tmpfs defaults' '/etc/apt /mnt/bound none bind' "$loop /mnt/tagged ext2 defaults" >>/etc/fstab
        for each in memory bound tagged; do mount /mnt/$each 2>/dev/null; done
        udevadm settle; ln -sfn $snapshot /dev/disk/by-label/data; echo $loop`);
      const batch = {
        '/mnt/memory': { device: 'tmpfs' },
        '/mnt/bound': { device: '/srv/apt' },
        '/mnt/tagged': { device: 'LABEL=data' },
      };

      const outcomes = await machine.enforce('mount', batch);
      expect(outcomes.map(({ error, diff }) => error ?? diff)).toEqual(
        Array(3).fill(expect.stringMatching(/stays mounted$/)),
      );
      expect(machine.commands.filter((each) => /^u?mount/.test(each))).toEqual([]);
      expect(await machine.enforce('mount', batch)).toEqual([{}, {}, {}]);

      await machine.shell('touch /mnt/memory/kept');
      const [failed] = await machine.enforce('mount', {
        '/mnt/memory': { device: 'UUID=0-0', fstype: 'ext2', options: 'nofail' },
      });
      expect(failed).toMatchObject({
        removes: ['the mount of none at /mnt/memory'],
        error: expect.stringMatching(/UUID=0-0/),
      });
      expect(await machine.shell('ls /mnt/memory; findmnt -no SOURCE /mnt/tagged')).toBe(`kept\n${loop}`);
    });

    test("a device that doesn't exist stays out of fstab, though a disk is mounted there", async () => {
      await machine.shell(
        'mkfs.ext2 -q /srv/unlisted.img 2m; mkdir /mnt/unlisted; mount /srv/unlisted.img /mnt/unlisted',
      );

      for (const device of ['UUID=0-0', '/dev/nothing']) {
        const [error] = await errorsOf({ '/mnt/unlisted': { device, fstype: 'ext2' } });
        expect(error).toContain(device);
      }

      expect(await machine.shell('grep -c unlisted /etc/fstab || true; umount /mnt/unlisted')).toBe('0');
    });

    test('a mount on top of the declared one stays, and an absent one names each mount and line that goes', async () => {
      await machine.shell("mount -t ramfs cover /mnt/memory; echo 'cover /mnt/memory ramfs password=x' >>/etc/fstab");
      const [hidden] = await errorsOf({ '/mnt/memory': { device: 'tmpfs', fstype: 'tmpfs' } });
      expect(hidden).toMatch(/^cover \(ramfs\) is mounted on top of it/);

      const absent = { state: 'absent' };
      const [outcome] = await machine.enforce('mount', {
        '/mnt/memory': absent,
        '/mnt/bound': absent,
        '/mnt/tagged': absent,
      });

      expect(outcome.error).toBeUndefined();
      expect(outcome.diff?.split('\n')).toEqual([
        'unmount cover (ramfs) from /mnt/memory',
        'unmount none (tmpfs) from /mnt/memory',
        'remove from fstab: tmpfs /mnt/memory tmpfs',
        'remove from fstab: cover /mnt/memory ramfs',
      ]);
      expect(outcome.removes).toEqual([
        'the mount of cover at /mnt/memory',
        'the mount of none at /mnt/memory',
        'the fstab line tmpfs /mnt/memory tmpfs',
      ]);
    });
  });
}

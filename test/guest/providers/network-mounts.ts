// The guest is its own NFS and SMB server.
import { catalogSource, file, policy, resource } from '@trueup/agent/engine/engine.fixture';
import type { PolicyReport } from '@trueup/shared/protocol/report';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';

const servers = `
  mkdir -p /srv/export; echo served >/srv/export/note
  echo '/srv/export 127.0.0.1(rw,no_root_squash,no_subtree_check,fsid=0)' >/etc/exports
  printf '[nfsd]\\nvers3=n\\ngrace-time=10\\nlease-time=10\\n' >/etc/nfs.conf.d/guest.conf
  printf '[global]\\nmap to guest = bad user\\n[share]\\npath = /srv/export\\nguest ok = yes\\n' >/etc/samba/smb.conf
  systemctl start nfs-server smbd`;

const dropNfs =
  "nft 'add table ip away; add chain ip away in { type filter hook input priority 0; }; add rule ip away in tcp dport 2049 drop'";

const patiently = { timeout: 300_000, interval: 1000 };

export function networkMountTests(machine: GuestMachine): void {
  const nfs = (options: string, fstype = 'nfs') => ({ '/mnt/nfs': { device: '127.0.0.1:/', fstype, options } });
  const enforce = async (batch: Parameters<GuestMachine['enforce']>[1]) => (await machine.enforce('mount', batch))[0];
  const live = (target = '/mnt/nfs') => machine.shell(`findmnt -no OPTIONS ${target}`);
  const listed = () => machine.shell("awk '/mnt.nfs/ { print $4 }' /etc/fstab");
  const unmounts = () => machine.commands.filter((each) => each.startsWith('umount'));
  const occupy = (target: string) =>
    machine.shell(`systemd-run --quiet --unit=user -p Type=exec --working-directory=${target} sleep infinity`);
  const vacate = () => machine.shell('systemctl stop user');

  describe('network mounts', () => {
    beforeAll(() => machine.shell(servers));
    afterAll(() => machine.shell('systemctl stop nfs-server smbd'));

    test('NFS options that the kernel rewrites are no drift, and nfs4 for nfs unmounts nothing', async () => {
      const options = 'actimeo=0,rsize=5000,nfsvers=4,timeo=100';
      expect(await enforce(nfs(options))).toMatchObject({ action: 'create' });
      expect(await live()).toMatch(/vers=4\.2,rsize=4096,.*acregmin=0/);
      expect(await enforce(nfs(options))).toEqual({});

      const renamed = await enforce(nfs(`${options},hard,nofail`, 'nfs4'));

      expect([renamed.error, renamed.diff]).toEqual([undefined, expect.stringMatching(/stays mounted$/)]);
      expect(unmounts()).toEqual([]);
    });

    test('an option that a remount refuses takes a new mount, as the plan says', async () => {
      const [planned] = await machine.preview('mount', nfs('timeo=200'));
      expect(planned.diff).toMatch(
        /unmount 127\S+ \(nfs4\) from \/mnt\/nfs, then mount it with the new options\nif it is busy/,
      );

      expect(await enforce(nfs('timeo=200'))).toEqual(planned);

      expect([await live(), await listed()]).toEqual([expect.stringContaining('timeo=200'), 'timeo=200']);
    });

    test('an option that NFS lacks changes nothing', async () => {
      expect((await enforce(nfs('timeo=200,tiemo=3'))).error).toMatch(/^mount exited/);

      expect([await live(), await listed()]).toEqual([expect.stringContaining('timeo=200'), 'timeo=200']);
    });

    test('a busy mount takes flags in place', async () => {
      await occupy('/mnt/nfs');

      for (const flags of ['ro,nodev', 'rw']) {
        const { error, diff } = await enforce(nfs(`timeo=200,${flags}`));
        expect([error, diff]).toEqual([undefined, expect.stringMatching(/\nremount$/)]);
        expect(await live()).toMatch(new RegExp(`^${flags},relatime`));
      }
    });

    test('a busy mount stays, fstab is written, and it fails until it is mounted again', async () => {
      const busy = /^\/mnt\/nfs is busy, so it still has its old options\. fstab has the new ones\./;
      expect((await enforce(nfs('timeo=300'))).error).toMatch(busy);
      expect([await live(), await listed()]).toEqual([expect.stringContaining('timeo=200'), 'timeo=300']);
      expect((await enforce(nfs('timeo=300'))).error).toMatch(busy);
      // To go back takes no new mount.
      expect((await machine.preview('mount', nfs('timeo=200')))[0].diff).toMatch(/stays mounted$/);

      await vacate();

      expect((await enforce(nfs('timeo=300'))).error).toBeUndefined();
      expect(await live()).toContain('timeo=300');
      expect(await enforce(nfs('timeo=300'))).toEqual({});
    });

    test('a mount that was read-only from the start is made writable in place', async () => {
      await enforce(nfs('timeo=400,ro'));

      expect((await enforce(nfs('timeo=400'))).error).toBeUndefined();

      expect(unmounts()).toEqual([]);
      await machine.shell('touch /mnt/nfs/written');
    });

    test.for([
      ['cifs', '//127.0.0.1/share', 'guest,file_mode=0600', 'guest,file_mode=0640'],
      ['fuse.bindfs', '/srv/export', 'perms=0600', 'perms=0640'],
    ])('%s gets its own options by a new mount, and flags in place', async ([fstype, device, before, after]) => {
      const errorWith = async (options: string) => (await enforce({ '/mnt/other': { device, fstype, options } })).error;
      const errors = [await errorWith(before), await errorWith(after), await errorWith(`${after},noexec`)];

      expect([errors, unmounts()]).toEqual([[undefined, undefined, undefined], []]);
      expect(await machine.shell('stat -c %a /mnt/other/note')).toBe('640');
      expect(await live('/mnt/other')).toMatch(/^[^\n]*noexec[^\n]*$/);
      expect((await enforce({ '/mnt/other': { state: 'absent' } })).error).toBeUndefined();
    });

    test('while the server is away, only the resources on it fail, and they recover by themselves', async () => {
      const statuses = async () => {
        const { policies } = await machine.call<{ policies: PolicyReport[] }>('report');
        return policies.map(({ status, resources }) => `${status} ${JSON.stringify(resources)}`);
      };
      const site = [
        policy('local', [resource('mount', '/mnt/nfs', nfs('timeo=400')['/mnt/nfs']), file('/srv/local', 'kept')]),
        policy('remote', [file('/mnt/nfs/deep/managed', 'there')]),
      ];
      await machine.shell(dropNfs);

      await machine.call('take', catalogSource()(site));

      const silent = expect.stringMatching(/^failed .*127\.0\.0\.1:\/ \(nfs4\) at \/mnt\/nfs is not answering/);
      await expect.poll(statuses, patiently).toEqual(['converged []', silent]);
      await machine.shell('rm /srv/local');
      await expect.poll(() => machine.shell('cat /srv/local || true'), patiently).toBe('kept');

      await machine.shell('nft delete table ip away');

      await expect.poll(statuses, patiently).toEqual(['converged []', 'converged []']);
      expect(await machine.shell('cat /srv/export/deep/managed')).toBe('there');
      await machine.call('stopEngine');
      expect((await enforce({ '/mnt/nfs': { state: 'absent' } })).error).toBeUndefined();
    });
  });
}

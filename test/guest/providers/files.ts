import type { ContractMachine } from '@trueup/agent/providers/contract/contract';
import { beforeAll, describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import { authorizedKeyCase, cronCase } from '../../contract/file-cases.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

const big = 'x'.repeat(400_000);

export function fileTests(machine: GuestMachine): void {
  const errorsOf = async (...batch: Parameters<GuestMachine['enforce']>) =>
    (await machine.enforce(...batch)).map(({ error }) => error);

  describe('files', () => {
    beforeAll(() => machine.shell("useradd --create-home --groups adm --password '*' ada; mkdir -p /srv/files"));

    const atRoot: ContractMachine = {
      drive: (request) => machine.drive(request),
      shell: (script) => machine.shell(`cd /; ${script}`),
    };
    testContract(() => atRoot, {
      cron: cronCase,
      authorized_key: authorizedKeyCase('true'),
    });

    test('a bind mount is written in place, longer or shorter', async () => {
      await machine.shell(
        'cd /srv/files; mkdir bound; echo old >source; : >bound/hosts; mount --bind source bound/hosts',
      );

      expect(await errorsOf('file', { '/srv/files/bound/hosts': { content: 'a\nlonger\n', mode: '0640' } })).toEqual([
        undefined,
      ]);
      expect(
        await errorsOf('line', { x: { path: '/srv/files/bound/hosts', line: 'longer', state: 'absent' } }),
      ).toEqual([undefined]);
      expect(await machine.shell('cd /srv/files; cat source; stat -c %a source; ls -A bound; umount bound/hosts')).toBe(
        'a\n640\nhosts',
      );
    });

    test('a full disk or an immutable flag leaves the old content whole, and no temporary file', async () => {
      await machine.shell(`cd /srv/files; mkdir small other; mount -t tmpfs -o size=64k tmpfs small
        echo old | tee small/plain small/source other/bound other/immutable
        mount --bind small/source other/bound; chattr +i other/immutable`);

      const names = ['small/plain', 'other/bound', 'other/immutable'];
      const batch = Object.fromEntries(names.map((name) => [`/srv/files/${name}`, { content: big }]));
      expect(await errorsOf('file', batch)).toEqual([
        "Can't write /srv/files/small/plain: no space left on device (ENOSPC).",
        "Can't write /srv/files/other/bound: no space left on device (ENOSPC).",
        "Can't write /srv/files/other/immutable: operation not permitted (EPERM).",
      ]);
      const left = await machine.shell(
        `cd /srv/files; cat ${names.join(' ')}; ls -A small other; umount other/bound small`,
      );
      expect(left).toBe('old\nold\nold\nother:\nbound\nimmutable\n\nsmall:\nplain\nsource');
    });

    test('neither a purge nor force crosses a mount, not even one of the same disk', async () => {
      await machine.shell(`cd /srv/files; mkdir -p data purged/deep/mounted; touch data/precious purged/deep/stray
        mount --bind data purged/deep/mounted`);

      expect(await machine.enforce('directory', { '/srv/files/purged': { purge: true } })).toMatchObject([
        { diff: 'remove /srv/files/purged/deep/stray' },
      ]);
      expect(await errorsOf('directory', { '/srv/files/purged': { state: 'absent', force: true } })).toEqual([
        '/srv/files/purged/deep/mounted is a mount point. Unmount it first.',
      ]);
      expect(await machine.shell('cd /srv/files; umount purged/deep/mounted; ls data purged/deep')).toBe(
        'data:\nprecious\n\npurged/deep:\nmounted',
      );
    });

    test("a command has its user's groups, and the link that it plants is refused", async () => {
      const command = 'ln -s /etc/shadow .profile.d; echo $(id -Gn) $HOME; cat /proc/self/cgroup';
      const [planted] = await machine.enforce('exec', { plant: { command, user: 'ada', cwd: '/home/ada' } });
      expect(planted.message).toMatch(/^ada adm \/home\/ada\n.*\.scope$/);

      const spec = { content: 'x', owner: 'ada' };
      const shadow = () => machine.shell('stat -c %U /etc/shadow; sha256sum /etc/shadow');
      const before = await shadow();
      expect(await errorsOf('file', { '/home/ada/.profile.d': spec })).toEqual([expect.stringMatching(/^Refused/)]);
      expect(await shadow()).toBe(before);
    });

    test('cron runs jobs as written, whatever their labels and commands hold', async () => {
      const job = (command: string) => ({
        schedule: '@reboot',
        user: 'ada',
        env: { A: ' a "b"', B: "it's" },
        command,
      });
      await machine.enforce('cron', {
        'db.backup': job(`printf '%s|%s|a\\tb\\n' "$A" "$B" > one`),
        'two lines': job(`cat > two <<'END'\n50% \\% \\\\\nEND\n`),
      });
      await machine.shell('rm /run/crond.reboot; systemctl restart cron');

      await expect
        .poll(() => machine.shell('cat /home/ada/one /home/ada/two || true'), { interval: 500 })
        .toBe(` a "b"|it's|a\tb\n50% \\% \\\\`);
      await machine.enforce('cron', { 'db.backup': { state: 'absent' }, 'two lines': { state: 'absent' } });
    });

    test('sshd lets the key in, and forces its command', async () => {
      const key = await machine.shell("ssh-keygen -q -t ed25519 -N '' -f /srv/files/key; cat /srv/files/key.pub");
      await machine.enforce('authorized_key', {
        x: { user: 'ada', key, options: ['command="echo \\"a,  b\\""', 'no-pty'] },
      });

      const login =
        'ssh -n -o BatchMode=yes -o StrictHostKeyChecking=no -o KexAlgorithms=curve25519-sha256 -i /srv/files/key';
      expect(await machine.shell(`${login} ada@127.0.0.1 id`)).toBe('a,  b');
    });
  });
}

import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { buildRpmRepository } from '../../../../test/guest/package-repositories.ts';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { type Boot, readRebootRequired } from './reboot-required.ts';
import { createRunCommand } from './run-command.ts';

const debian = { 'var/lib/dpkg/status': 'Package: dpkg\n' };
const hourAgo: Boot = { kernel: '6.1.0-9-amd64', startedAt: Date.now() - 3_600_000 };
const bootedSince: Boot = { ...hourAgo, startedAt: Date.now() + 3_600_000 };

function rootWith(files: Record<string, string>, root = temporaryFolder()): string {
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
    writeFileSync(path.join(root, file), text);
  }
  return root;
}

const ask = (root: string, boot?: Boot) => readRebootRequired({ root, run: createRunCommand({ root }) }, boot);

test('the flag file says yes, and names the packages that left it', async () => {
  const root = rootWith({ 'run/reboot-required': '' });
  expect(await ask(root)).toEqual({ status: 'yes', reason: '/run/reboot-required exists.' });

  rootWith({ 'run/reboot-required.pkgs': 'libc6\ndbus\nlibc6\n' }, root);
  expect(await ask(root)).toEqual({ status: 'yes', reason: '/run/reboot-required was left by dbus, libc6.' });
});

test('a newer kernel is a sign until the next boot, and never in a container', async () => {
  const root = rootWith({ ...debian, 'boot/vmlinuz-6.1.0-8-amd64': '', 'boot/vmlinuz-0-rescue-9f': '' });
  expect(await ask(root, hourAgo)).toEqual({ status: 'no' });

  rootWith({ 'boot/vmlinuz-6.1.0-9-amd64': '' }, root);
  expect(await ask(root, hourAgo)).toEqual({ status: 'yes', reason: expect.stringContaining('was replaced') });

  rootWith({ 'boot/vmlinuz-6.1.0-18-amd64': '' }, root);
  const reason = 'Kernel 6.1.0-18-amd64 is installed, and 6.1.0-9-amd64 is running.';
  expect(await ask(root, hourAgo)).toEqual({ status: 'yes', reason });
  expect(await ask(root, bootedSince)).toEqual({ status: 'no' });

  rootWith({ 'run/systemd/container': 'lxc' }, root);
  expect(await ask(root, hourAgo)).toEqual({ status: 'no' });
});

test("on an rpm system, kernels are in rpm's order", async () => {
  const root = rootWith({ 'var/lib/rpm/Packages': 'a database', 'boot/vmlinuz-5.14.0-427.13.1.el9_4.x86_64': '' });

  expect(await ask(root, { ...hourAgo, kernel: '5.14.0-427.el9.x86_64' })).toEqual({
    status: 'yes',
    reason: 'Kernel 5.14.0-427.13.1.el9_4.x86_64 is installed, and 5.14.0-427.el9.x86_64 is running.',
  });
});

test('what could not be found out is unknown', async () => {
  expect(await ask(rootWith(debian))).toEqual({ status: 'no' });
  expect(await ask(rootWith({}))).toEqual({ status: 'unknown', reason: expect.stringContaining('neither dpkg') });
  expect(await ask(rootWith({ ...debian, boot: '' }))).toEqual({
    status: 'unknown',
    reason: "Can't read /boot: not a directory (ENOTDIR).",
  });
});

describeWith(['rpm', 'rpmbuild', 'createrepo_c'], 'a root with an rpm database', () => {
  test('a core package that was installed since the boot is a sign', async () => {
    const root = temporaryFolder();
    buildRpmRepository(`${root}/repository`, `${root}/work`, [{ name: 'app' }, { name: 'glibc' }]);
    const install = (name: string) => {
      const file = `${root}/repository/noarch/${name}-1.0-1.noarch.rpm`;
      execFileSync('rpm', ['-i', '--justdb', '--dbpath', `${root}/var/lib/rpm`, file], { stdio: 'pipe' });
    };
    install('app');
    expect(await ask(root, hourAgo)).toEqual({ status: 'no' });

    install('glibc');
    rootWith({ 'etc/dnf/plugins/needs-restarting.d/ours.conf': 'app\n' }, root);
    expect(await ask(root, hourAgo)).toEqual({ status: 'yes', reason: 'Updated since the boot: app, glibc.' });
    expect(await ask(root, bootedSince)).toEqual({ status: 'no' });
  });

  test('a database that rpm cannot read is unknown', async () => {
    const answer = await ask(rootWith({ 'var/lib/rpm/rpmdb.sqlite': 'no database'.repeat(100) }), hourAgo);
    expect(answer).toEqual({ status: 'unknown', reason: expect.stringContaining('rpm exited') });
  });
});

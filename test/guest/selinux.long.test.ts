// The packaged agent under Debian's policy, in enforcing mode. Each test starts from where the one before it ended.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { buildDeb } from '../../packaging/agent-packages.ts';
import { freePort, type Guest, guestNeeds, guestStartMs, hostAddress, startGuest } from '../support/guest.ts';
import { type Operator, operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { file, folder, policy, reverting, uploadOf } from '../support/sites.ts';
import { trueupPath } from '../support/trueup-command.ts';
import { agentRelease, packagingTools } from './offer-packages.ts';

vi.setConfig({ testTimeout: 1_200_000 });

const slowly = { timeout: 300_000, interval: 1000 };

const byHand = `
  mkdir /srv/by-hand; chcon -t public_content_t /srv/by-hand
  for name in kept reverted; do echo old >/etc/$name.conf; chcon -t net_conf_t /etc/$name.conf; done
  rm -f /etc/aliases; echo old >/etc/hosts.allow; restorecon /etc/hosts.allow
  ssh-keygen -q -t ed25519 -N '' -f /root/deploy
  mkdir -p /srv/origin/bin; cd /srv/origin; touch README bin/run; git init -q -b main; git add .
  git -c user.name=a -c user.email=a@example.test commit -qm one; git tag one
  mkdir lib; touch lib/a.so; git add .; git -c user.name=a -c user.email=a@example.test commit -qm two; git tag two`;

const unit = '[Service]\nExecStart=/usr/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n';

const resourcesWith = (key: string, ref: string) => [
  file('/etc/plain.conf', 'new'),
  file('/etc/hosts.allow', '# replaced\n'),
  file('/etc/kept.conf', 'replaced'),
  file('/etc/ssh/ssh_host_other_key', 'secret', { mode: '0600', validate: 'stat -c %C %s | grep -q sshd_key_t' }),
  file('/var/www/cgi-bin/run', 'in folders that are made for it'),
  file('/srv/by-hand/deep/page', 'inherits'),
  { type: 'line', name: 'alias', path: '/etc/aliases', line: 'root: deploy', create: true },
  { type: 'directory', name: '/srv/www', mode: '0750' },
  { type: 'symlink', name: '/opt/linked/bin', target: '/usr/bin' },
  { type: 'archive', name: '/opt/unpacked', source: 'app.tar' },
  { type: 'git', name: '/opt/cloned', repository: '/srv/origin', ref },
  { type: 'user', name: 'deploy', shell: '/bin/sh' },
  { type: 'authorized_key', name: 'deploy', user: 'deploy', key },
  { type: 'service', name: 'idler', unit, state: 'running', enabled: true, settle: '0s' },
  { type: 'cron', name: 'tidy', schedule: '0 3 * * *', command: 'true' },
  { type: 'sysctl', name: 'vm.swappiness', value: 7 },
  { type: 'mount', name: '/mnt/scratch', device: 'tmpfs', fstype: 'tmpfs' },
  { type: 'firewall', name: 'closed', ports: ['7000/tcp'], action: 'drop' },
];

const passing = reverting([file('/etc/reverted.conf', 'new'), { type: 'file', name: '/etc/hosts', state: 'absent' }]);

describeWith([...guestNeeds, ...packagingTools], 'with SELinux', () => {
  let scratch: string;
  let guest: Guest;
  let server: ReturnType<typeof spawn>;
  let operator: Operator;

  /** By path. A link's own label. */
  async function typesOf(paths: string[]): Promise<Record<string, string>> {
    const lines = (await guest.run(`stat -c '%n %C' ${paths.join(' ')}`)).split('\n');
    return Object.fromEntries(lines.map((line) => [line.split(' ')[0], line.split(':')[2]]));
  }

  const expectTypes = async (types: Record<string, string>) => expect(await typesOf(Object.keys(types))).toEqual(types);

  async function converge(ref: string, more: object) {
    const key = await guest.run('cat /root/deploy.pub');
    const [archive] = await uploadOf(folder({ 'bin/run': '', 'lib/a.so': '', README: '' }));
    const policies = { machine: policy(resourcesWith(key, ref)), ...more };
    await operator.apply(
      folder({ 'site.yaml': JSON.stringify({ policies }), 'files/app.tar': archive }),
      'host-timeout=15m',
    );
    await expect.poll(async () => (await operator.states()).confined, slowly).toMatch(/^(converged|failed)$/);
    expect(await operator.show('confined')).toMatchObject({ state: 'converged' });
  }

  beforeAll(async () => {
    scratch = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    const port = await freePort();
    const where = ['--listen', `127.0.0.1:${port}`, '--url', `https://${hostAddress}:${port}`];
    server = spawn(trueupPath, ['server', '--data-dir', `${scratch}/data`, ...where], { stdio: ['ignore', 'pipe', 2] });
    await once(server.stdout?.resume() ?? server, 'data');
    const config = JSON.parse(readFileSync(`${scratch}/data/admin.json`, 'utf8'));
    operator = operatorOf({ ...config, url: `https://127.0.0.1:${port}` });
    guest = await startGuest({ system: 'debian-13', selinux: true, forward: [port] });
    await guest.run(byHand);
  }, guestStartMs);

  afterAll(async () => {
    server?.kill('SIGKILL');
    await guest?.stop();
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  });

  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    console.error((await guest.attempt("dmesg | grep 'avc: *denied'; journalctl -u trueup-agent -o cat")).stdout);
  });

  test('while the policy forbids Node to compile, the agent names the fix, and can be removed', async () => {
    await guest.copyIn(await buildDeb(agentRelease(scratch, '0.1.0')), '/tmp');
    await guest.run('dpkg -i /tmp/trueup-agent_*.deb');

    const { status, stderr } = await guest.attempt('trueup-agent install');
    const [fix] = /setsebool -P allow_execmem on/.exec(stderr) ?? [];
    expect([status, fix]).toEqual([1, expect.any(String)]);
    // To keep the setting across boots takes minutes under emulation.
    await guest.run(`dpkg -r trueup-agent; ${fix.replace('-P', '')}`);
  });

  test('the agent installs from its .deb, and joins as a service', async () => {
    // What Debian's own programs were denied at boot is not the agent's doing.
    expect(await guest.run('dmesg --clear; getenforce')).toBe('Enforcing');
    const install = `trueup-agent install --name confined --join ${await operator.joinToken()}`;

    expect(await guest.run(`dpkg -i /tmp/trueup-agent_*.deb >/dev/null; ${install}`)).toMatch(/^confined has joined/);
  });

  test("what it makes has the policy's label for its path", async () => {
    await converge('one', { passing });

    await expectTypes({
      '/etc/plain.conf': 'etc_t',
      '/etc/aliases': 'etc_aliases_t',
      '/etc/ssh/ssh_host_other_key': 'sshd_key_t',
      '/var/www': 'httpd_sys_content_t',
      '/var/www/cgi-bin/run': 'httpd_sys_script_exec_t',
      '/srv/www': 'httpd_sys_content_t',
      '/opt/linked/bin': 'bin_t',
      '/opt/unpacked/README': 'usr_t',
      '/opt/unpacked/bin/run': 'bin_t',
      '/opt/unpacked/lib/a.so': 'lib_t',
      '/opt/cloned/README': 'usr_t',
      '/opt/cloned/bin/run': 'bin_t',
      '/home/deploy/.ssh': 'ssh_home_t',
      '/home/deploy/.ssh/authorized_keys': 'ssh_home_t',
      '/etc/systemd/system/idler.service': 'systemd_unit_t',
    });
    const others = '/etc/fstab /etc/hosts.allow /etc/cron.d /etc/sysctl.d /etc/trueup /etc/systemd/system/trueup-*';
    expect(await guest.run(`restorecon -nvR ${others} /opt/cloned /opt/unpacked /home/deploy`)).toBe('');
  });

  test('a label that was set by hand stays, and a folder hands it down', async () => {
    await expectTypes({
      '/etc/kept.conf': 'net_conf_t',
      '/srv/by-hand/deep': 'public_content_t',
      '/srv/by-hand/deep/page': 'public_content_t',
    });
  });

  test('sshd lets the key in', async () => {
    // With no PAM, as here, sshd turns away an account whose password is locked.
    const login = 'ssh -i /root/deploy -o BatchMode=yes -o StrictHostKeyChecking=no deploy@127.0.0.1 id -un';
    expect(await guest.run(`usermod --password '*' deploy; ${login}`)).toBe('deploy');
  });

  test('a revert and a new commit leave the right labels too', async () => {
    await converge('two', {});

    expect(await guest.run('cat /etc/reverted.conf')).toBe('old');
    await expectTypes({
      '/etc/reverted.conf': 'net_conf_t',
      '/etc/hosts': 'net_conf_t',
      '/opt/cloned/lib/a.so': 'lib_t',
    });
  });

  test('nothing was denied but what two tools do without', async () => {
    const denials = (await guest.run('dmesg')).matchAll(/denied +\{ (.*?) \}.* comm="(.*?)".* tclass=(\w+)/g);

    expect(new Set([...denials].map(([, access, program, kind]) => `${program} ${access} ${kind}`))).toEqual(
      new Set([
        // They ask whether their output is a terminal.
        'ip getattr unix_stream_socket',
        'ip ioctl unix_stream_socket',
        'useradd ioctl unix_stream_socket',
        // The kernel tries this capability first, and then dac_override, which the policy grants.
        'useradd dac_read_search capability',
      ]),
    );
  });
});
